"""Crontabs: one job for each line that has a command."""

import re
from dataclasses import dataclass
from hashlib import sha256
from pathlib import PurePosixPath

from qjs_cli.moving_in.drafts import UNSCHEDULED, Draft, Move, Stored, command_step, fault_in, has_placeholders, slug
from qjs_contracts.cron import check_cron
from qjs_contracts.fields import parse_zone
from qjs_contracts.refusal import Refused

_LONGEST_LINE = 10_000
_VARIABLE = re.compile(r"""("[^"=]*"|'[^'=]*'|[^\s=]+)\s*=\s*(.*)""")
_JOB = re.compile(r"-?(@every\s+\S+|@\S+|(?:\S+\s+){4}\S+)\s+(.+)")
_USER = re.compile(r"(\w[\w.@\\-]*\$?)(?:[:/]\S+)?\s+(.+)")
_FIELD = re.compile(r"([\d*?,/#L-]+|(sun|mon|tue|wed|thu|fri|sat)([,-]\S+)?)\s", re.IGNORECASE)
_COLUMN_HEADS = re.compile(r"(m|min|minute)\W+(h|hr|hour)\W", re.IGNORECASE)
_LEAVES_PROCESSES = re.compile(r"(?<![&>|<\\])&\s*($|[);]|\s)|\b(setsid|screen|tmux|daemonize|disown)\s")
_PREPARATIONS = {"cd", ".", "source", "export", "test", "[", "sleep", "echo", "for", "if", "command", "umask"}
_WRAPPERS = re.compile(
    r"-.*|\d+\w?|\w+=.*|do|then|(\S*/)?((ba|z|da)?sh|python[\d.]*|php[\d.]*|perl|ruby|node|env|nice|sudo|nohup|timeout)"
)
_SHORTHANDS: dict[str, Stored] = {
    "@reboot": {"startup": True},
    "@every_minute": {"cron": "* * * * *"},
    "@every_second": {"every": "1s"},
}
_FOR_CRON_ITSELF = ("MAILTO", "MAILFROM", "CRON_TZ")
_WITHOUT_EFFECT = {
    "TZ": "TZ reaches the commands and does not move their times, as in Debian's cron. If it did in yours, give --zone",
    "RANDOM_DELAY": "RANDOM_DELAY is left out: the jobs start at their times",
    "CRON_WITHIN": "CRON_WITHIN is left out",
    "CONTENT_TYPE": "CONTENT_TYPE is left out of the mail",
    "CONTENT_TRANSFER_ENCODING": "CONTENT_TRANSFER_ENCODING is left out of the mail",
}


@dataclass(frozen=True)
class _Variable:
    value: str
    place: str


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _comment(line: str) -> str | None:
    """Its words, without rules and boxes. None for a job or a variable that is commented out, and for column heads."""
    words = re.sub(r"^[#\s\u2500-\u259f=-]+|[#\s\u2500-\u259f=-]+$", "", line)
    job = _JOB.fullmatch(words)
    is_job = job and (job[1][0] == "@" or all(_FIELD.match(f"{field} ") for field in job[1].split()[:3]))
    if is_job or line.startswith("#!") or _COLUMN_HEADS.match(words) or re.fullmatch(r"[A-Z_]+=.*", words):
        return None
    return words.removeprefix("Puppet Name: ").removeprefix("Ansible: ")


def _command_and_input(text: str) -> tuple[str, str]:
    """The first % that has no backslash ends the command. The rest is its input, in which each is a line break."""
    lines = [""]
    for part in re.findall(r"\\.|%|[^\\%]+|\\", text):
        if part == "%":
            lines.append("")
        else:
            lines[-1] += "%" if part == "\\%" else part
    given = "\n".join(lines[1:])
    return lines[0], given if not given or given.endswith("\n") else f"{given}\n"


def _program(command: str) -> str:
    """The words that best tell a person which command this is."""
    parts = [part.split() for part in re.split(r"&&|\|\||[;|()]", command)]
    calls = [[word for word in part if not _WRAPPERS.fullmatch(word)] for part in parts]
    program, *arguments = next(
        (call for call in calls if call and call[0] not in _PREPARATIONS), command.split() or [""]
    )
    subject = arguments[0] if arguments and re.fullmatch(r"\w[\w:.-]*", arguments[0]) else ""
    return slug(f"{PurePosixPath(program).stem} {subject}", 50)


def _is_known_elsewhere(fields: list[str]) -> bool:
    """Whether each value is in its range, so that the fault lies in a random or backward range, or in the date."""
    for index, field in enumerate(fields):
        values, _, step = field.partition("/")
        values = ",".join(re.findall(r"[^~,-]+", values)) or "*"
        try:
            check_cron(" ".join(values if other == index else "*" for other in range(5)))
        except ValueError:
            return False
        if not re.fullmatch(r"(0*[1-9].*)?", step):
            return False
    return True


def _schedule(times: str, draft: Draft) -> Stored | None:
    fields = re.sub(r"(?<![@\w])([a-z]{3})[a-z]+", r"\1", times.lower()).split()
    if fields[0] in _SHORTHANDS:
        return _SHORTHANDS[fields[0]]
    if fields[0] == "@every":
        draft.note("@every is counted from a Monday's midnight here, not from when the scheduler starts")
        return {"every": fields[-1]}
    if len(fields) == 5 and fields[4] != (
        to_sunday := re.sub(r"\b([1-6]|(?!sun)[a-z]{3})-(0|sun)\b", r"\1-7", fields[4])
    ):
        draft.note(f'"{fields[4]}" is taken to run through Sunday, which not every cron does')
        fields[4] = to_sunday
    try:
        return {"cron": check_cron(" ".join(fields))}
    except ValueError as error:
        if len(fields) < 5 or not _is_known_elsewhere(fields):
            raise Refused(f"{draft.place}: {error}.") from None
    draft.note(f'"{times}" is random, runs backwards or never comes round, {UNSCHEDULED}')
    return None


def _add_schedule(draft: Draft, times: str, command: str, zone: _Variable | None) -> None:
    schedule = _schedule(times, draft)
    if times[0] != "@" and _FIELD.match(command):
        draft.note(f"the line seems to have more than five time fields, {UNSCHEDULED}")
        return
    if zone and zone.value:
        try:
            draft.keys["zone"] = parse_zone(zone.value)
        except ValueError as error:
            draft.note(f"CRON_TZ: {error} The lines under it have no schedule", zone.place)
            return
    if schedule:
        draft.add_schedule(schedule)


def _add_mail(draft: Draft, variables: dict[str, _Variable], only_on_error: bool) -> None:
    if not (mail_to := variables.get("MAILTO")):
        return
    addresses = []
    for address in filter(None, map(str.strip, mail_to.value.split(","))):
        if fault_in({"notify": {"on_error": address}}):
            draft.note(f'MAILTO: "{address}" is not a full mail address, so it gets no mail', mail_to.place)
        else:
            addresses.append(address)
    if addresses:
        draft.keys["notify"] = {"on_error": addresses}
    if addresses and not only_on_error:
        draft.keys["report"] = {"to": addresses, "only_if_rows": True}
        if (sender := variables.get("MAILFROM")) and sender.value:
            draft.take("MAILFROM", "report", {"from": sender.value}, sender.place)


def _add_command(draft: Draft, text: str, variables: dict[str, _Variable]) -> None:
    command, given = _command_and_input(text)
    env = {name: variable.value for name, variable in variables.items() if name not in _FOR_CRON_ITSELF}
    literal = {name: env.pop(name) for name, value in list(env.items()) if has_placeholders(value)}
    draft.add_step(command_step([env.get("SHELL") or "/bin/sh", "-c", command], given, literal))
    draft.keys |= {"env": env or None, "workdir": env.get("HOME")}
    if given:
        draft.note("a % ends the command, and the rest is its input, as under cron")
    if "\\\\" in command:
        draft.note("a double backslash is kept as it is, though some crons make a single one of it")
    if _LEAVES_PROCESSES.search(command):
        draft.note("what the command leaves running in the background is ended with the job")


def _add_job(
    move: Move, place: str, line: str, description: str, variables: dict[str, _Variable], system: bool
) -> None:
    if not (found := _JOB.fullmatch(line)):
        raise Refused(f"{place}: this is neither NAME=value nor five time fields and a command.")
    times, text, user = " ".join(found[1].split()), found[2], ""
    if system:
        if not (found := _USER.fullmatch(text)):
            raise Refused(f"{place}: expected a user and a command after the time. Is --system right for this file?")
        user, text = found.groups()
    only_on_error, text = text.startswith("-n "), text.removeprefix("-n ")
    # Named by what it is and not by its line, so that crontabs can be edited, and several imported, without a clash.
    mark = sha256(repr((move.machine.lower(), move.group, user, times, text)).encode()).hexdigest()[:6]
    draft = move.draft(f"{_program(text)} {mark}", place, f"From a crontab: {line}")
    draft.keys |= {"description": description, "on_failure": "continue", "missed": "skip"}
    _add_schedule(draft, times, text, variables.get("CRON_TZ"))
    _add_command(draft, text, variables)
    _add_mail(draft, variables, only_on_error)
    if user:
        draft.note(f"it ran as {user}, and will run as the executor's user")
    elif text.split()[0] in ("root", "www-data", "nobody"):
        draft.note("the command begins with a user's name. If the file has a user column, give --system")
    move.add(draft)


def import_crontab(move: Move, file: str, text: str, *, system: bool) -> None:
    variables: dict[str, _Variable] = {}
    comments: list[str] = []
    in_comment = False
    for number, written in enumerate(re.split(r"\r\n|\r|\n", text), 1):
        place, line = f"{file}:{number}", written.strip()
        if len(line) > _LONGEST_LINE or re.search("[\0\ud800-\udfff]", line):
            raise Refused(f"{place}: a crontab's line is text of {_LONGEST_LINE:,} characters at most.")
        if not line:
            comments = []
        elif line.startswith("#"):
            words = _comment(line)
            comments = comments if in_comment and words is not None else []
            comments += [words] if words and len(comments) < 100 else []
        elif assignment := _VARIABLE.fullmatch(line):
            name, value = map(_unquoted, assignment.groups())
            if fault := fault_in({"env": {name: value}}):
                move.findings.append((place, f"the variable is left out: {fault}"))
                continue
            variables[name] = _Variable(value, place)
            if name in _WITHOUT_EFFECT:
                move.findings.append((place, _WITHOUT_EFFECT[name]))
        else:
            # A backslash at the end may be there to keep a blank.
            kept = written.lstrip() if line.endswith("\\") else line
            _add_job(move, place, kept, " ".join(comments), variables, system)
        in_comment = line.startswith("#")
