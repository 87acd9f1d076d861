"""The command that finds files by their business record."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from qjs_cli.console_client import download, get
from qjs_cli.printing import Columns, Json, Limit, print_listing, time_of
from qjs_contracts.refusal import Refused

commands = typer.Typer()


@commands.command()
def filed(
    kind: Annotated[str, typer.Argument(metavar="TYPE", help="Such as account or client.")],
    identity: Annotated[str, typer.Argument(metavar="ID")],
    to: Annotated[Path | None, typer.Option(metavar="DIR", help="Save them in this folder.")] = None,
    limit: Limit = 100,
    as_json: Json = False,
) -> None:
    """List, or save, the files that are attached to a business record, newest first."""
    found = get("filed", type=kind, id=identity, limit=limit)
    if to:
        names = Counter(file["name"].casefold() for file in found)
        try:
            to.mkdir(parents=True, exist_ok=True)
            for file in found:
                path = to / Path(file["name"]).name
                if names[file["name"].casefold()] > 1:
                    path = path.with_stem(f"{path.stem} ({file['id']})")
                download(path, "filed", file["id"])
                file["path"] = str(path)
        except OSError as error:
            raise Refused(f"{to}: {error.strerror}.") from None
    columns: Columns = {"FILE": "path" if to else "name", "BYTES": "size", "MADE": time_of("made_at"), "RUN": "run"}
    print_listing(found, as_json, columns, f"Nothing is filed under {kind} {identity}.")
