"""The demo that `qjs up --demo` adds."""

import os
from collections import defaultdict
from typing import Annotated

import typer

from qjs_cli.local.home import Home
from qjs_cli.printing import Json, Yes, confirm, plain, print_json, tell
from qjs_contracts.refusal import Refused

commands = typer.Typer(no_args_is_help=True, help="The demo that `qjs up --demo` adds.")


@commands.command()
def remove(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would go, and what would stay.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Remove the demo's definitions, accounts and files. What you have made or changed stays, with all that it needs."""
    import asyncpg

    from qjs_cli.demo.adding import RECORD
    from qjs_cli.demo.removing import remove_demo

    home = Home()
    if os.environ.get("QJS_URL") not in (None, "", home.environment()["QJS_URL"]):
        raise Refused(f"QJS_URL is not the installation in {home.path}. Run this where the demo was added.")
    if not home.read(RECORD):
        raise Refused(f"the demo has not been added to the installation in {home.path}.")
    confirm("Remove the demo, with its generated accounts?", yes or dry_run)
    try:
        fates = remove_demo(home, dry_run=dry_run)
    except (asyncpg.PostgresError, OSError) as error:
        tell(f"The demo's database or files could not be removed: {error}")
        raise typer.Exit(1) from None
    if as_json:
        print_json(fates)
        return
    removed = defaultdict[str, list[str]](list)
    for one in (one for one in fates if not one["kept_because"]):
        removed[one["kind"].replace("_", " ").removesuffix("s")].append(one["name"])
    for kind, names in removed.items():
        what = (
            "accounts" if kind == "account" else f"{kind}{'s' * (len(names) > 1 or kind == 'file')}: {', '.join(names)}"
        )
        print(plain(f"{'Would remove' if dry_run else 'Removed'} {what}"))
    for one in (one for one in fates if one["kept_because"]):
        what = "accounts" if one["kind"] == "accounts" else f"{one['kind'].replace('_', ' ')} {one['name']}"
        print(plain(f"{'Would keep' if dry_run else 'Kept'} {what}: {one['kept_because']}."))
    if not fates:
        print("Nothing of the demo is left.")
    elif not dry_run:
        tell("Its past runs stay in the history. `qjs up --demo` and `make run` add it again; `qjs up` does not.")
