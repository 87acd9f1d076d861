"""Looking at jobs, and holding them."""

import sys
from typing import Annotated, Any, Literal

import typer

from qjs_cli.commands.definitions import print_changes
from qjs_cli.console_client import get, post, send
from qjs_cli.printing import Columns, Json, local_time, plain, print_done, print_json, print_listing, tell, time_of
from qjs_contracts.refusal import Refused

commands = typer.Typer()
Jobs = Annotated[list[str] | None, typer.Argument(metavar="JOB...")]
Group = Annotated[str | None, typer.Option(help="Every job of this group.")]
Named = Annotated[list[str], typer.Argument(metavar="JOB...")]
Order = Literal["name", "id", "description", "group", "machine", "next", "order"]


def _state(job: dict[str, Any]) -> str:
    return "inactive" if not job["active"] else f"held ({job['hold']['reason']})" if job["hold"] else "active"


@commands.command()
def jobs(
    group: Group = None,
    machine: Annotated[str | None, typer.Option(help="Only the jobs of this machine.")] = None,
    held: Annotated[bool, typer.Option("--held", help="Only active jobs that are on hold.")] = False,
    active: Annotated[bool, typer.Option("--active", help="Only active jobs.")] = False,
    daily: Annotated[bool, typer.Option("--daily", help="Only active jobs that fall due daily or more often.")] = False,
    find: Annotated[
        str | None, typer.Option(help="Words in the name, description, group or run statement; or #ID.")
    ] = None,
    sort: Annotated[Order, typer.Option(help="`order` is the run order.")] = "name",
    as_json: Json = False,
) -> None:
    """List the jobs."""
    if held and daily:
        raise Refused("give either --held or --daily.")
    columns: Columns = {
        "JOB": "name",
        "MACHINE": "machine",
        "STATE": _state,
        "LAST": "last_status",
        "DUE": time_of("last_due_at"),
        "NEXT": lambda job: None if job["hold"] else local_time(job["next_run"]),
        "RUNS": "schedule",
    }
    wanted: dict[str, Any] = {"group": group, "machine": machine, "find": find}
    wanted["show"] = "held" if held else "daily" if daily else "active" if active else None
    found = send("GET", "jobs", sort=sort, limit=1_000_000, **wanted)
    if as_json and not sys.stdout.isatty():
        print(found.text)  # as it came, which saves reading and writing it
    else:
        none = "No job fits." if any(wanted.values()) else "No jobs. Add some with: qjs apply FILE"
        print_listing(found.json(), as_json, columns, none)


def _each(action: str, names: list[str] | None, group: str | None, body: Any = None) -> None:
    if not (names or group):
        raise Refused(f"name the job to {action}, or give --group.")
    for path in [("jobs", name) for name in names or []] + ([("groups", group)] if group else []):
        print_done(post(*path, action, body=body))


@commands.command()
def hold(
    names: Jobs = None,
    group: Group = None,
    because: Annotated[str | None, typer.Option(help="A note for the log.")] = None,
) -> None:
    """Put a job on hold. Its times are skipped until it is released."""
    _each("hold", names, group, {"because": because})


@commands.command()
def release(names: Jobs = None, group: Group = None) -> None:
    """Lift a hold. The job resumes at its next time."""
    _each("release", names, group)


@commands.command()
def activate(names: Named) -> None:
    """Let inactive jobs fall due again, from their next time. A hold stays."""
    print_done(post("selection", "activate", body={"jobs": names}))


@commands.command()
def deactivate(names: Named) -> None:
    """Switch jobs off for good: they never fall due, and need nobody's attention."""
    print_done(post("selection", "deactivate", body={"jobs": names}))


@commands.command()
def expire(names: Named) -> None:
    """End the schedules of jobs now. They can still be asked for."""
    print_done(post("selection", "expire", body={"jobs": names}))


def _setting(given: str) -> tuple[str, Any]:
    from qjs_contracts.yaml_tree import read_yaml

    key, sign, value = given.partition("=")
    if not sign:
        raise Refused(f'a change is KEY=VALUE, not "{given}".')
    return key, read_yaml(key, value)[0] if value.startswith(("[", "{")) else value or None


@commands.command()
def change(
    job: str,
    settings: Annotated[
        list[str],
        typer.Argument(metavar="KEY=VALUE...", help="A list or a mapping is YAML, and no value takes the key out."),
    ],
) -> None:
    """Change some keys of a job, such as machine=SCHED-2. An operator may change when and where it runs."""
    applied = send("PATCH", "jobs", body={"jobs": {job: {"set": dict(map(_setting, settings))}}}).json()
    tell(*(f"warning: {warning}" for warning in applied["warnings"]))
    print_changes(applied["changes"])
    if not applied["changes"]:
        print("No change.")


@commands.command()
def why(job: str, as_json: Json = False) -> None:
    """Say why a job is, or is not, running, and what would change that."""
    answer = get("jobs", job, "why")
    if as_json:
        print_json(answer)
    else:
        print(plain(answer["sentence"] + (f"\n  {answer['fix']}" if answer["fix"] else "")))


def _cron_times(expression: str, zone_name: str | None, after: str | None, count: int) -> tuple[str, list[str]]:
    from datetime import UTC, datetime
    from zoneinfo import ZoneInfo

    from tzlocal import get_localzone_name

    from qjs_contracts.cron import check_cron, cron_in_words, next_cron_time
    from qjs_contracts.fields import parse_moment, parse_zone
    from qjs_contracts.wall_clock import instant_of

    try:
        expression, zone = check_cron(expression), ZoneInfo(parse_zone(zone_name or get_localzone_name() or "UTC"))
        due: datetime | None = instant_of(parse_moment(after), zone) if after else datetime.now(UTC)
    except ValueError as error:
        raise Refused(str(error)) from None
    times: list[str] = []
    while len(times) < count and due and due.year < 9900 and (due := next_cron_time(expression, due, zone)):
        times.append(due.astimezone(zone).isoformat(timespec="microseconds"))
    return f"{cron_in_words(expression)} ({zone.key})", times


@commands.command("next")
def next_times(
    job: Annotated[str | None, typer.Argument()] = None,
    cron: Annotated[
        str | None, typer.Option(help="A cron expression in place of a job. Needs no running system.")
    ] = None,
    zone: Annotated[str | None, typer.Option(help="The zone for --cron. By default, this computer's.")] = None,
    after: Annotated[str | None, typer.Option(help="Begin after this time, such as 2027-03-01T02:00.")] = None,
    count: Annotated[int, typer.Option("-n", min=1, max=10_000, help="How many.")] = 5,
    as_json: Json = False,
) -> None:
    """List the next times of a job or a cron expression."""
    from datetime import datetime

    if cron is not None and job is None:
        words, times = _cron_times(cron, zone, after, count)
    elif job and cron is None and zone is None:
        words, times = "", get("jobs", job, "next", after=after, n=count)
    else:
        raise Refused("give either a job, or --cron with its --zone.")
    if as_json:
        print_json(times)
        return
    if words or not times:
        tell(words or f"{job} has no times ahead.")
    for time in map(datetime.fromisoformat, times):
        print(f"{time:%a} {time.isoformat(' ', 'seconds')}")
