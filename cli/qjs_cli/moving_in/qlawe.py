"""Q-LawE's jobs: one for each row of ts_jobs."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from qjs_cli.moving_in.drafts import UNSCHEDULED, Draft, Move, Stored, fault_in, has_placeholders, slug
from qjs_cli.moving_in.ts_jobs import Row
from qjs_contracts.built_in_programs import BUILT_IN
from qjs_contracts.configuration import Configuration
from qjs_contracts.fields import WEEKDAYS, format_time, parse_time, parse_weekday
from qjs_contracts.paths import is_expression, place
from qjs_contracts.programs import expand
from qjs_contracts.refusal import Refused
from qjs_contracts.run_statements import parse_statement
from qjs_contracts.steps.kinds import step_of
from qjs_contracts.steps.processes import RunStep

_YES = ("t", "true", "y", "yes", "1", "-1", "x", "on", "checked", "\N{CHECK MARK}")
_NO = ("f", "false", "n", "no", "0", "", "off", "unchecked", "null")
_DATE = re.compile(r"([34][0-9]{4}|\d{4}-?\d\d-?\d\d|\d+[/.-]\w+[/.-]\d+|\w+ \w+,? \d{4})(?:[ T]+(.+))?")
_NEED_ACCOUNTS = ("qfilestep", "autodocs", "docimport", "qbackup", "qpack")
_SPREADSHEET_DAY_0 = date(1899, 12, 30)
_DATE_PATTERNS = ("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%b %d, %Y", "%B %d, %Y")


@dataclass(frozen=True)
class Choices:
    defined: Configuration
    """What the installation is known to have."""
    keep_groups: bool = True
    keep_machines: bool = False
    day_first: bool = False


def _flag(row: Row, field: str) -> bool:
    word = row[field].lower().strip(".")
    if word not in _YES + _NO:
        raise Refused(f'{row.place}: {field} is "{row[field][:100]}". Write true or false.')
    return word in _YES


def _id(text: str) -> str:
    """A spreadsheet writes 7 as 007 or 7.0, and FoxPro writes no number as 0."""
    return re.sub(r"^0+|\.0+$", "", text.casefold())


def _number(text: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
        raise ValueError("the point may part thousands")
    number = float(re.sub(r"[,\s](?=\d{3}\b)", "", text).replace(",", ".") or 0)
    return int(number) if number.is_integer() else number


def _is_blank(text: str) -> bool:
    return not text.strip(" /:-.")


def _day(text: str, draft: Draft, day_first: bool) -> date:
    if numbers := re.fullmatch(r"(\d\d?)[/.-](\d\d?)[/.-](\d\d|\d{4})", text):
        first, second, year = map(int, numbers.groups())
        month, day = (second, first) if day_first else (first, second)
        if month > 12 >= day:
            fix = "Leave out" if day_first else "If the day comes first, give"
            raise Refused(f'{draft.place}: "{text}" has no month {month}. {fix} --day-first.')
        if not day_first and month != day <= 12:
            draft.note("the date is read with its month first. If the day comes first, give --day-first")
        return date(year + 2000 * (year < 100), month, day)
    if len(text) == 5 and text.isdecimal():
        return _SPREADSHEET_DAY_0 + timedelta(days=int(text))
    for pattern in _DATE_PATTERNS:
        with suppress(ValueError):
            return datetime.strptime(text, pattern).date()  # noqa: DTZ007
    raise ValueError


def _time(text: str) -> time:
    if re.fullmatch(r"0?\.\d{3,}|0?\.[257]?5", text):  # a spreadsheet's fraction of a day
        return parse_time(timedelta(seconds=round(float(text) * 86400)))
    text = re.sub(r"^\d{4}-\d\d-\d\d[ T]|(?<=:\d\d)\.\d+$", "", text)
    return parse_time(re.sub(r"^(\d\d?)(\d\d)$", r"\1:\2", text))


def _next_run(row: Row, draft: Draft, day_first: bool) -> tuple[date | None, time]:
    day, clock = None, row["runtime"]
    if not _is_blank(row["rundate"]):
        try:
            if not (found := _DATE.fullmatch(row["rundate"])):
                raise ValueError
            day, clock = _day(found[1], draft, day_first), found[2] or "" if _is_blank(clock) else clock
        except (ValueError, OverflowError):
            raise ValueError(f'the run date "{row["rundate"]}" is not a date such as 2027-03-01') from None
    if _is_blank(clock):
        raise ValueError("the run time is empty")
    return day, _time(clock)


def _monthly(day: str, clock: time, draft: Draft) -> Stored:
    if not (re.fullmatch("[0-9]{1,2}", day) and int(day) <= 31):
        raise ValueError(f'"{day}" is not a day of the month')
    if int(day) > 28:
        draft.note(f"it runs on day {day}, or the last day of a shorter month. For each month's end, write last")
    return {"monthly": int(day), "time": format_time(clock)}


def _schedule(row: Row, draft: Draft, move: Move, day_first: bool) -> Stored:
    frequency = row["frequency"].upper()
    if frequency not in ("DAILY", "WEEKLY", "MONTHLY") and (frequency or not _flag(row, "onetime")):
        raise ValueError(f'the frequency "{row["frequency"]}" is not DAILY, WEEKLY or MONTHLY')
    day, clock = _next_run(row, draft, day_first)
    start = {"not_before": day.isoformat()} if day and day.year >= 1970 else {}
    if frequency == "DAILY":
        excluded = [weekday for weekday in ("sat", "sun") if _flag(row, f"excl{weekday}")]
        return {"daily": format_time(clock)} | ({"except": excluded} if excluded else {}) | start
    # The field On names the day. Where it is empty, the run date stands in.
    on = _id(row["on"]) if frequency else ""
    if on and frequency == "WEEKLY":
        return {"weekly": parse_weekday(row["on"]), "time": format_time(clock)} | start
    if on:
        return _monthly(on, clock, draft) | start
    if not day or not start:
        raise ValueError("the run date is empty")
    if frequency == "WEEKLY":
        return {"weekly": WEEKDAYS[day.weekday()], "time": format_time(clock)} | start
    if frequency == "MONTHLY":
        return _monthly(str(day.day), clock, draft) | start
    if once := move.once(datetime.combine(day, clock), move.clock):
        return once
    raise ValueError("its single time has passed")


def _obstacle(statement: str, defined: Configuration) -> str | None:
    """Why `qjs apply` would refuse this run statement."""
    try:
        program = parse_statement(statement).program
        if program not in BUILT_IN and program not in defined.programs:
            return f"{program} is not built in. Define it under programs, and import again with --defined"
        if has_placeholders(statement):
            return "it has text that reads as a placeholder"
        steps = map(step_of, expand(RunStep(run=statement), defined.programs))
        for section, name in (use for step in steps for use in step.uses()):
            if lack := f'it needs the job "{name}".' if section == "jobs" else defined.lacks(section, name):
                return f"{lack} Import again with --defined, once it is there"
    except (ValueError, Refused) as error:
        return str(error).splitlines()[0]
    return None


def _add_program(statement: str, draft: Draft, defined: Configuration) -> None:
    if obstacle := _obstacle(statement, defined):
        draft.add_failing_step(f"`{statement}`", obstacle)
        return
    draft.keys["run"] = statement
    program = parse_statement(statement).program
    if not defined.accounts and program in _NEED_ACCOUNTS and program not in defined.programs:
        draft.note(f"{program} fails until `accounts`, and the rules or whatever else it uses, are defined")


def _add_report(row: Row, draft: Draft, defined: Configuration) -> None:
    mailed = bool(row["reportemail"]) and draft.take("the report's mail", "report", {"to": row["reportemail"]})
    if not (file := row["reportfile"]):
        return
    draft.original += f"\nIt mailed: {file}"
    # A spreadsheet hides the quote that a cell begins with.
    file = file if is_expression(file) else f"'{file}" if file.count("'") % 2 else f"'{file}'"
    if not mailed:
        draft.note(f"the file {file} has nobody to go to, and is left out")
    elif has_placeholders(file) or not draft.take(f"the file {file}", "report", {"file": file}):
        if statement := draft.keys.pop("run", None):
            draft.add_step({"run": statement})
        draft.add_failing_step(f"mailing {file}", "its name cannot be read")
    else:
        try:
            place(re.split("['\"\u2018\u2019]", file)[1], {key: one.stored() for key, one in defined.folders.items()})
        except (Refused, IndexError):
            draft.note(f"mailing {file} fails until one of `folders` names its Windows folder under `also`")


def _add_people(row: Row, draft: Draft) -> None:
    def names(field: str) -> list[str]:
        return re.findall(r"[^\s,;'\"]+", row[field])

    if names("userlist"):
        draft.take("the user list", "users", names("userlist"))
    if names("lannotify"):
        draft.take("LAN mail", "notify", {"lan": names("lannotify")})
    for field, key, label in (("notifyemail", "on_run", "mail of each run"), ("erroremail", "on_error", "error mail")):
        if row[field]:
            draft.take(label, "notify", {key: row[field]})
    if _flag(row, "runlocal"):
        draft.take("running it on a user's own PC", "run_local_ok", True)


def _add_placement(row: Row, draft: Draft, move: Move, choices: Choices) -> None:
    if (pc := row["runonpc"]) and choices.keep_machines:
        # Q-LawE knows a machine as "COMPUTER # user".
        draft.take(f'the PC "{pc}"', "machine", pc.partition("#")[0].strip())
    elif pc and pc.partition("#")[0].strip().lower() != move.machine.lower():
        draft.note(f"it ran on {pc}, and will run on {move.machine}. To keep the PCs, give --keep-machines")
    group = row["jobgroup"] if choices.keep_groups else ""
    draft.keys["group"] = group = (slug(group) if fault_in({"group": group}) else group) or move.group
    if _flag(row, "hold"):
        draft.keys["group"] = held = f"{group[:90]}-held"
        draft.note(f'it was on hold, so it is in the group "{held}", and releasing "{group}" does not start it')
    for field, key, label in (("runorder", "run_order", "the run order"), ("maxmin", "max_minutes", "the time limit")):
        try:
            if number := _number(row[field]):
                draft.take(f'{label} "{row[field]}"', key, number)
        except ValueError:
            draft.note(f'{label} "{row[field]}" is left out: write it as a plain number, such as 1200')
    if "WORDMERGE" in row["proctype"].upper():
        draft.keys["exclusive"] = ["WORDMERGE"]
    elif row["proctype"]:
        draft.note(f'the processing type "{row["proctype"]}" is left out: only WORDMERGE kept jobs apart')


def _draft_of(row: Row, move: Move, choices: Choices) -> Draft:
    statement = row["runprog"]
    original = f"From Q-LawE, task {_id(row['taskid']) or 'with no ID'}: {statement or 'no program'}"
    draft = move.draft(f"{_id(row['taskid'])} {row['descr'] or statement}", row.place, original)
    draft.keys |= {"description": row["descr"], "notes": row["notes"], "one_time": _flag(row, "onetime") or None}
    if "active" in row.cells and not _flag(row, "active"):
        draft.keys["active"] = False
    try:
        draft.add_schedule(_schedule(row, draft, move, choices.day_first))
    except ValueError as cause:
        draft.note(f"{cause}, {UNSCHEDULED}")
    if statement:
        _add_program(statement, draft, choices.defined)
    _add_report(row, draft, choices.defined)
    if not (statement or "steps" in draft.keys or "file" in draft.keys.get("report", {})):
        draft.add_failing_step("the job", "it has no program, and no file to mail")
    _add_people(row, draft)
    _add_placement(row, draft, move, choices)
    return draft


def _deactivate(draft: Draft, cause: str) -> None:
    draft.keys["active"] = False
    draft.note(f"{cause}, so it is imported as inactive")


def _link(rows: list[Row], drafts: list[Draft]) -> None:
    """A job that has lost its parent must not run without it."""
    names = defaultdict(list)
    for row, draft in zip(rows, drafts, strict=True):
        names[_id(row["taskid"])].append(draft.name)
    for row, draft in zip(rows, drafts, strict=True):
        if not (parent := _id(row["runifdone"])):
            continue
        if len(names[parent]) != 1:
            _deactivate(draft, f"it waits for task {parent}, which is {'not unique' if names[parent] else 'missing'}")
            continue
        draft.keys["run_if_done"] = names[parent]
        if "schedule" not in draft.keys:
            _deactivate(draft, f"with no schedule it would start after each success of task {parent}")


def _break_cycles(drafts: list[Draft]) -> None:
    by_name = {draft.name: draft for draft in drafts}
    reached_from: dict[str, str] = {}
    for start in drafts:
        draft = start
        while draft.name not in reached_from and "run_if_done" in draft.keys:
            reached_from[draft.name] = start.name
            draft = by_name[draft.keys["run_if_done"][0]]
        if reached_from.get(draft.name) == start.name:
            _deactivate(draft, f"it waits for {draft.keys.pop('run_if_done')[0]}, which comes round to waiting for it")


def import_rows(move: Move, rows: list[Row], choices: Choices) -> None:
    drafts = [_draft_of(row, move, choices) for row in rows]
    _link(rows, drafts)
    _break_cycles(drafts)
    for draft in drafts:
        move.add(draft)
