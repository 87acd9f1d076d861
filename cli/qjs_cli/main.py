"""The `qjs` command. It exits with 0 when done, 1 when a job or a check failed, and 2 when the input was refused."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from qjs_cli.commands import (
    access,
    accounts,
    backups,
    connections,
    control,
    definitions,
    demo,
    doctor,
    documents,
    filed,
    jobs,
    journal,
    loads,
    machines,
    migrate,
    moving_in,
    outlook,
    reports,
    runs,
    subscribers,
    system,
)
from qjs_cli.console_client import Unavailable
from qjs_cli.printing import tell
from qjs_contracts.refusal import Refused

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None, add_completion=False)
for subject in (
    system,
    definitions,
    jobs,
    runs,
    filed,
    loads,
    reports,
    accounts,
    journal,
    control,
    outlook,
    doctor,
    access,
    backups,
    migrate,
):
    app.add_typer(subject.commands)
for name in ("secret", "user", "token"):
    app.add_typer(getattr(access, name), name=name)


app.add_typer(accounts.batch, name="batch")
app.add_typer(demo.commands, name="demo")
app.add_typer(machines.commands, name="machine")
app.add_typer(accounts.rule, name="rule")
app.add_typer(connections.commands, name="connection")
app.add_typer(moving_in.commands, name="import")
app.add_typer(documents.commands, name="documents")
app.add_typer(subscribers.commands, name="subscriber")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"qjs {version('qjs')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A job scheduler for back offices. Begin with: qjs up --demo"""


def main(command: Callable[..., object] = app) -> None:
    try:
        command(prog_name="qjs")
    except (Refused, Unavailable) as error:
        tell(str(error))
        sys.exit(2 if isinstance(error, Refused) else 1)
