"""The command that finds files by their business record."""

from pathlib import Path
from typing import Annotated

import typer

from qjs_cli.console_client import get
from qjs_cli.files import save_files
from qjs_cli.printing import Columns, Json, Limit, print_listing, time_of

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
        save_files(found, to, "filed")
    columns: Columns = {"FILE": "path" if to else "name", "BYTES": "size", "MADE": time_of("made_at"), "RUN": "run"}
    print_listing(found, as_json, columns, f"Nothing is filed under {kind} {identity}.")
