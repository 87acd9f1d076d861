"""Bringing in the jobs of other schedulers."""

import sys
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qjs_cli.files import read_file
from qjs_cli.printing import tell
from qjs_contracts.refusal import Refused

if TYPE_CHECKING:
    from qjs_cli.moving_in.drafts import Move
    from qjs_contracts.configuration import Configuration

commands = typer.Typer(no_args_is_help=True, help="Print definitions for the jobs of another scheduler.")


def _known_encoding(name: str | None) -> str | None:
    try:
        "".encode(name or "ascii")
    except LookupError:
        raise Refused(f'--encoding: "{name}" is not known. Try cp1252 or utf-8.') from None
    return name


Machine = Annotated[str, typer.Option(help="The machine that the jobs will run on.")]
Zone = Annotated[str | None, typer.Option(help="The old computer's time zone. By default, the installation's.")]
Group = Annotated[str | None, typer.Option(help="The group to release the jobs by.")]
Prefix = Annotated[str, typer.Option(help="Put before each job's name.")]
Encoding = Annotated[str | None, typer.Option(callback=_known_encoding, help="Of a file not in Unicode, as in cp1252.")]


def _move(machine: str, zone: str | None, group: str, prefix: str) -> "Move":
    from tzlocal.windows_tz import win_tz

    from qjs_cli.moving_in.drafts import Move, fault_in
    from qjs_contracts.fields import parse_zone

    zone = zone if zone in (None, "UTC") else win_tz.get(zone or "", zone)
    for option, value in {"machine": machine, "zone": zone, "group": group}.items():
        if fault := fault_in({option: value}):
            raise Refused(f"--{option}: {fault}")
    return Move(machine, group, zone and parse_zone(zone), prefix)


def _print(move: "Move", source: Path) -> None:
    from qjs_console.definitions.export import as_yaml

    places = defaultdict(list)
    for place, message in dict.fromkeys(move.findings):
        places[message].append(place)
    tell(*(f"{', '.join(where)}: {message}." for message, where in places.items()))
    if move.refusals and not move.jobs:
        raise Refused(*move.refusals)
    sys.stdout.buffer.write(as_yaml({"jobs": move.jobs}).encode())
    sys.stdout.flush()
    if not move.jobs:
        tell(f"{source} has no jobs.")
        return
    groups = ", ".join(sorted({job["group"] for job in move.jobs.values()}))
    tell(
        f"{len(move.jobs)} job{'s' * (len(move.jobs) > 1)}, on hold, in: {groups}. "
        "Apply the output, stop the old scheduler, and then: qjs release --group GROUP"
    )
    if any("report" in job or job.get("notify", {}).keys() - {"lan"} for job in move.jobs.values()):
        tell("Some of them send mail, which needs a connection called mail. `qjs doctor` says if there is none.")
    if move.refusals:
        raise Refused("These files were refused, and their tasks are not in the output:\n" + "\n".join(move.refusals))


@commands.command()
def crontab(
    file: Annotated[Path, typer.Argument(help="A crontab, or - for standard input.")],
    machine: Machine,
    zone: Zone = None,
    system: Annotated[bool, typer.Option("--system", help="It has a user column, as /etc/crontab has.")] = False,
    group: Group = None,
    prefix: Prefix = "",
    encoding: Encoding = None,
) -> None:
    """One job for each line of a crontab."""
    from qjs_cli.moving_in.crontab import import_crontab

    move = _move(machine, zone, group or "crontab", prefix)
    import_crontab(move, *read_file(file, encoding).values(), system=system)
    _print(move, file)


@commands.command()
def taskxml(
    file: Annotated[Path, typer.Argument(help="An exported task, a folder of them, or - for standard input.")],
    machine: Machine,
    zone: Zone = None,
    group: Group = None,
    prefix: Prefix = "",
    encoding: Encoding = None,
) -> None:
    """One job for each task of Windows Task Scheduler."""
    from qjs_cli.moving_in.taskxml import import_tasks

    move = _move(machine, zone, group or "taskxml", prefix)
    paths = sorted(path for path in file.rglob("*") if path.is_file()) if file.is_dir() else [file]
    for path in paths:
        inside = path.name if path == file else str(path.relative_to(file))
        is_xml = path.suffix.lower() == ".xml"
        title = (inside[:-4] if is_xml else inside).encode(errors="replace").decode()
        try:
            name, text = read_file(path, encoding).values()
            import_tasks(move, name, text, title)
        except Refused as refusal:
            # Windows keeps tasks in files with no ending, whose names may have dots, so every file is tried.
            if is_xml or path == file or not path.suffix:
                move.refusals.append(str(refusal))
            else:
                move.findings.append((title, f"the file is passed over ({str(refusal).rstrip('.')})"))
    _print(move, file)


def _defined(files: list[Path]) -> "Configuration":
    from qjs_contracts.configuration import NAMED_SECTIONS, Configuration
    from qjs_contracts.definition_files import read_definition_files

    defined = Configuration()
    for one in read_definition_files([(file["name"], file["text"]) for file in map(read_file, files)]):
        defined.accounts = one.definitions.accounts or defined.accounts
        for section in NAMED_SECTIONS:
            getattr(defined, section).update(getattr(one.definitions, section))
    return defined


@commands.command()
def qlawe(
    file: Annotated[Path, typer.Argument(help="The table ts_jobs, as DBF, CSV or XLSX.")],
    machine: Machine,
    zone: Zone = None,
    mapping: Annotated[
        list[str] | None, typer.Option("--map", metavar="FIELD=COLUMN", help="Which column holds a field.")
    ] = None,
    defined: Annotated[
        list[Path] | None, typer.Option(help="Definitions that are applied, so that jobs may use their programs.")
    ] = None,
    keep_machines: Annotated[bool, typer.Option("--keep-machines", help="Use each job's own Run on PC.")] = False,
    day_first: Annotated[bool, typer.Option("--day-first", help="01/02/2027 is the first of February.")] = False,
    group: Group = None,
    prefix: Prefix = "",
    encoding: Encoding = None,
) -> None:
    """One job for each row of Q-LawE's table of jobs."""
    from qjs_cli.moving_in.qlawe import Choices, import_rows
    from qjs_cli.moving_in.ts_jobs import read_rows

    move = _move(machine, zone, group or "qlawe", prefix)
    choices = Choices(_defined(defined or []), group is None, keep_machines, day_first)
    import_rows(move, read_rows(move, file, mapping or [], encoding), choices)
    _print(move, file)
