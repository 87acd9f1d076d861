"""Pausing, disabling and resetting."""

from typing import Annotated, Literal

import typer

from qjs_cli.console_client import get, post, send
from qjs_cli.printing import Columns, Json, Yes, confirm, print_done, print_listing
from qjs_contracts.refusal import Refused

commands = typer.Typer()
Service = Literal["mail", "webhooks", "notifier", "qfilestep", "dispatcher"]


@commands.command()
def pause() -> None:
    """Start no scheduled run. Running jobs go on, and requests still run."""
    print_done(post("scheduler", "pause"))


@commands.command()
def resume() -> None:
    """End a pause. What fell due meanwhile follows each job's `missed` policy."""
    print_done(post("scheduler", "resume"))


@commands.command()
def disable(service: Service) -> None:
    """Make a service's work wait: mail, webhooks, all notices, batches of accounts, or every start of a run."""
    print_done(post("services", service, "disable"))


@commands.command()
def enable(service: Service) -> None:
    """Let a disabled service work again."""
    print_done(post("services", service, "enable"))


@commands.command()
def executor(
    action: Literal["pause", "resume", "end", "kill", "slots"],
    target: Annotated[
        str, typer.Argument(help="An executor, such as SCHED-1/2, or a machine for all of its executors.")
    ],
    number: Annotated[int | None, typer.Argument(metavar="[N]", help="For `slots`: how many it is to have.")] = None,
) -> None:
    """Pause an executor between steps, end it after its current jobs, kill those jobs, resume it, or set its slots."""
    if (action == "slots") != (number is not None):
        raise Refused(f"write it as: qjs executor {action} TARGET{' N' if action == 'slots' else ''}")
    if number is None:
        print_done(post("executors", action, body={"target": target}))
    else:
        print_done(send("PUT", "executors", "slots", body={"target": target, "slots": number}).json())


@commands.command()
def machines(as_json: Json = False) -> None:
    """List the machines that have connected."""
    columns: Columns = {
        "MACHINE": "name",
        "STATE": lambda one: "online" if one["online"] else "offline",
        "SLOTS": "slots",
        "CAP": "cap",
    }
    print_listing(get("machines"), as_json, columns, "No machine has connected.")


@commands.command()
def reset(yes: Yes = False) -> None:
    """After a crash: terminate every running job, resume every executor, and look at all waiting runs again."""
    confirm("Terminate every running job?", yes)
    print_done(post("scheduler", "reset"))
