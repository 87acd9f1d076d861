"""Testing connections."""

from typing import Annotated

import typer

from qjs_cli.console_client import post
from qjs_cli.printing import Json, print_stages

commands = typer.Typer(help="Test a connection.", no_args_is_help=True)


@commands.command("test")
def try_connection(
    name: str,
    machine: Annotated[str | None, typer.Option(help="Try it from this machine. By default, from any.")] = None,
    as_json: Json = False,
) -> None:
    """Sign in to its server, change nothing there, and say at which stage that failed, if it did."""
    found = post("connections", name, "test", body={"machine": machine})
    print_stages(found, as_json, f"It works from {found['tried_from']}.")
