"""Starting, stopping and looking at the system."""

import os
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from typing import Annotated, Any

import typer

from qjs_cli.local.home import DEFAULT_PORT, DEFAULT_SLOTS, Home, machine_name
from qjs_cli.printing import Json, local_time, print_json, print_table, tell
from qjs_contracts.machines import MOST_SLOTS
from qjs_contracts.refusal import Refused

commands = typer.Typer()
Machine = Annotated[str | None, typer.Option(help="The executor's machine. By default, this computer's name.")]
Slots = Annotated[
    int | None,
    typer.Option(min=1, max=MOST_SLOTS, help="Jobs at once for an executor (4), or chunks for qfilestep (3)."),
]
Port = Annotated[int | None, typer.Option(min=1, max=65535, help=f"The console's port. At first, {DEFAULT_PORT}.")]
Host = Annotated[str | None, typer.Option(help="The address that the console listens on. At first, 127.0.0.1.")]
TlsCert = Annotated[str | None, typer.Option(metavar="FILE", help="Serve HTTPS, with this PEM certificate and chain.")]
TlsKey = Annotated[str | None, typer.Option(metavar="FILE", help="Its private key.")]


_CHUNKS_AT_ONCE = 3


class ServiceName(StrEnum):
    DISPATCHER = "dispatcher"
    EXECUTOR = "executor"
    NOTIFIER = "notifier"
    QFILESTEP = "qfilestep"
    CONSOLE = "console"


def _add_demo(size: int | None) -> None:
    """In a process of its own, so that its libraries do not stay with the supervisor."""
    import subprocess

    if subprocess.call([sys.executable, "-P", "-m", "qjs_cli.demo", str(size or 0)]):
        tell("The demo could not be added.")


def _print_sign_in_link() -> None:
    """In a process of its own, like the demo."""
    import subprocess

    subprocess.call([sys.executable, "-P", "-m", "qjs_cli", "sign-in"], stdout=sys.stderr)


def _detach(home: Home) -> Callable[[], None]:
    """Go on in a child. This process ends when the child calls what is returned, or with the child's exit status."""
    ready, tell_ready = os.pipe()
    if child := os.fork():
        os.close(tell_ready)
        os._exit(0 if os.read(ready, 1) else os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) or 1)
    os.setsid()

    def leave_the_terminal() -> None:
        sys.stdout.flush()
        with open(os.devnull) as nothing, home.log("supervisor").open("a") as log:  # noqa: PTH123
            for source, target in ((nothing, 0), (log, 1), (log, 2)):
                os.dup2(source.fileno(), target)
        os.chdir("/")
        with suppress(OSError):
            os.write(tell_ready, b".")

    return leave_the_terminal


@commands.command()
def up(
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Return when ready, and leave it running.")] = False,
    demo: Annotated[bool, typer.Option("--demo", help="Add a generated firm, with jobs and rules.")] = False,
    demo_size: Annotated[
        int | None, typer.Option(min=1, max=20_000_000, help="Accounts in the demo firm. At first, 5,000.")
    ] = None,
    machine: Machine = None,
    slots: Slots = None,
    port: Port = None,
    host: Host = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    no_tls: Annotated[bool, typer.Option("--no-tls", help="Forget the certificate of an earlier start.")] = False,
) -> None:
    """Start everything on this computer, and keep it running.

    Uses QJS_DATABASE_URL and QJS_BROKER_URL when they are set, and otherwise runs PostgreSQL and RabbitMQ itself.
    """
    from qjs_cli.local.doors import door_options
    from qjs_cli.local.layout import lay_out, switches_in_words
    from qjs_cli.local.supervisor import Supervisor, stop_recorded, take_home

    home, demo = Home(), demo or demo_size is not None
    for variable in ("QJS_URL", "QJS_TOKEN"):
        os.environ.pop(variable, None)
    door = door_options(host, tls_cert, tls_key, no_tls)
    if (lock := take_home(home)) is None:
        kept = home.read("installation")
        asked = {"machine": machine, "slots": slots, "port": port}
        running = kept | {"port": kept.get("ports", {}).get("console")}
        moved = any(value != kept.get("door", {}).get(key) for key, value in door.items())
        if not detach or moved or any(value and value != running.get(key) for key, value in asked.items()):
            raise Refused(f"qjs is already running from {home.path}. Stop it first with: qjs down")
        if demo:
            _add_demo(demo_size)
        tell(f"qjs is already running at {home.environment()['QJS_URL']}.")
        return
    with lock:
        stop_recorded(home)
        layout = lay_out(home, machine, slots, port, door)
        leave_the_terminal = _detach(home) if detach else None

        def on_ready() -> None:
            if demo:
                _add_demo(demo_size)
            tell(f"qjs is ready at {layout.url}, as machine {layout.machine}. Its data and logs are in {home.path}.")
            _print_sign_in_link()
            tell(*layout.notes)
            if demo:
                tell("Try, in another terminal: qjs jobs, qjs runs, qjs why demo-failure, qjs preview demo-idle")
                tell("To take the demo away: qjs demo remove")
            tell(*switches_in_words(home.environment()))
            tell("Stop it with: qjs down" if detach else "Stop it with Ctrl-C.")
            if leave_the_terminal:
                leave_the_terminal()

        Supervisor(home, layout).run(on_ready)


@commands.command()
def down() -> None:
    """Stop what `up` started. Running jobs get QJS_SHUTDOWN_SECONDS (20) to finish, and are then terminated."""
    from qjs_cli.local.supervisor import SUPERVISOR, living, stop_processes, stop_recorded

    home = Home()
    supervisor = home.read("processes").get(SUPERVISOR)
    if was_running := bool(supervisor and living(supervisor)):
        assert supervisor
        stop_processes([supervisor], supervisor["patience"] * 3)
    tell("qjs has stopped." if stop_recorded(home) or was_running else f"qjs is not running from {home.path}.")


@commands.command()
def env(as_json: Json = False) -> None:
    """Print all that `qjs serve` needs to join this installation. It includes passwords."""
    environment = Home().environment()
    if as_json:
        print_json(environment)
    else:
        print("\n".join(f"export {name}={shlex.quote(value)}" for name, value in environment.items()))


def _local_processes() -> list[dict[str, Any]]:
    from qjs_cli.local.supervisor import SUPERVISOR, living

    home = Home()
    with suppress(Refused):
        if os.environ.get("QJS_URL") in (None, "", home.environment()["QJS_URL"]):
            return [
                {"name": name, "pid": entry["pid"], "metrics_url": entry["metrics_url"], "state": "active"}
                for name, entry in home.read("processes").items()
                if name != SUPERVISOR and living(entry)
            ]
    return []


@commands.command()
def status(as_json: Json = False) -> None:
    """List the services and servers that are running. Exits with 1 if the console does not answer."""
    import socket

    from qjs_cli.console_client import Unavailable, get

    local, trouble = _local_processes(), None
    try:
        found = get("status")
    except Unavailable as error:
        found, trouble = {"processes": [], "switches": []}, error
    # A process of this computer that has died keeps its lease for a while, and need not be listed that long.
    here = socket.gethostname()
    known = {one["pid"]: one for one in found["processes"] if one["host"] == here}
    others = [one for one in found["processes"] if one["host"] != here or not local]
    if local:
        import psutil

        local = [one | known.pop(one["pid"], {}) for one in local]
        others += [one for pid, one in known.items() if psutil.pid_exists(pid)]
    found["processes"] = local + others
    if as_json:
        print_json(found)
    elif found["processes"]:
        print_table(
            found["processes"],
            {
                "PROCESS": lambda one: f"{one['name']} {one.get('executor') or ''}",
                "STATE": lambda one: one["state"].title(),
                "PID": "pid",
                "SLOTS": lambda one: one.get("slots") and f"{one['running']} of {one['slots']} busy",
                "METRICS": "metrics_url",
            },
        )
        tell(*(f"{one['name']}: {one['detail']}" for one in found["processes"] if one["state"] in ("error", "overdue")))
        for switch in found["switches"]:
            print(f"{switch['name']} is {switch['state']}, by {switch['by']}, since {local_time(switch['since'])}.")
    if trouble:
        raise trouble


@commands.command()
def serve(
    service: ServiceName,
    machine: Machine = None,
    slots: Slots = None,
    port: Port = None,
    host: Host = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    local_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The console also speaks plain HTTP here, on loopback.")
    ] = None,
) -> None:
    """Run one service in the foreground. Its settings come from the environment: see `qjs env`."""
    import gc

    import uvloop

    from qjs_infra.settings import MachineEnvironment, read_environment, read_settings

    if os.environ.get("QJS_MACHINE_TOKEN"):
        from qjs_executor.main import serve_through_console

        if service != ServiceName.EXECUTOR:
            raise Refused("QJS_MACHINE_TOKEN is set, and with that only an executor can run.")
        own = read_settings(MachineEnvironment, "`qjs machine add NAME` prints a machine's settings.")
        uvloop.run(serve_through_console(own, machine, slots or DEFAULT_SLOTS))
        return
    if not os.environ.get("QJS_DATABASE_URL"):
        with suppress(Refused):
            os.environ.update(Home().environment() | os.environ)
    environment = read_environment()
    match service:
        case ServiceName.DISPATCHER:
            from qjs_dispatcher.main import serve as serve_dispatcher

            work = serve_dispatcher(environment)
        case ServiceName.EXECUTOR:
            from qjs_executor.main import serve as serve_executor

            work = serve_executor(environment, machine_name(machine), slots or DEFAULT_SLOTS)
        case ServiceName.NOTIFIER:
            from qjs_notifier.main import serve as serve_notifier

            work = serve_notifier(environment)
        case ServiceName.QFILESTEP:
            from qjs_qfilestep.main import serve as serve_qfilestep

            work = serve_qfilestep(environment, slots or _CHUNKS_AT_ONCE)
        case ServiceName.CONSOLE:
            from qjs_console.main import serve as serve_console
            from qjs_infra.listening import Door

            doors = [Door(host or "127.0.0.1", port or DEFAULT_PORT, tls_cert, tls_key)]
            work = serve_console(environment, [*doors, Door("127.0.0.1", local_port)] if local_port else doors)
    gc.freeze()  # the libraries' objects never go away, so the collector need not walk them in mid-burst
    uvloop.run(work)
