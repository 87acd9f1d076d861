"""Jobs on their way in, and the list of what could not come with them."""

import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any
from unicodedata import normalize
from zoneinfo import ZoneInfo

from pydantic import ValidationError
from tzlocal import get_localzone_name

from qjs_contracts.definition_files import MOST_CHARACTERS
from qjs_contracts.fields import format_time, keys_of
from qjs_contracts.jobs import Job
from qjs_contracts.placeholders import placeholders
from qjs_contracts.refusal import Refused
from qjs_contracts.wall_clock import instant_of

MOST_JOBS = 10_000
UNSCHEDULED = "so it is left out of the job's schedule"
_SOME_JOB = {"machine": "any", "steps": [{"command": ["true"]}]}
_TIME_TO_APPLY = timedelta(days=7)
_CREDENTIAL = re.compile(
    r"""(pass(word|wd|phrase)|[\W_]pass|_pwd|secret|token|(api|access|private|secret)[_-]?key)['"]?\s*[=:]\s*['"]*[^\s'"$`]
    | [\s'"](--?|/)(pass(word|wd|phrase)?|secret|token|api-?key)['",]*\s+['"]*[^\s'"$`-]
    | ://[^\s/:@]+:[^\s/@$]+@
    | \bbearer\s+[\w-]
    | \b(mysql|mariadb|sshpass)[^;|&\n]{0,200}\s-p\s?[^\s$-]
    | \bcurl\b[^;|&\n]{0,200}\s(-u|--user)\s*[^\s:]{1,100}:[^\s$]""",
    re.IGNORECASE | re.VERBOSE,
)

Stored = dict[str, Any]


def slug(text: str, longest: int = 70) -> str:
    return "-".join(re.findall(r"[^\W_]+", normalize("NFC", text).lower()))[:longest].strip("-")


def has_placeholders(part: Any) -> bool:
    return bool(placeholders(part, "param") or placeholders(part, "secret"))


def quoted(*words: str) -> str:
    """For a shell step. What looks like a placeholder is cut in two, so that it stays the text that it was."""
    return re.sub(r"\$(?=\{(param|secret):)", "$''", shlex.join(words))


def command_step(words: Sequence[str], given: str = "", env: Mapping[str, str] | None = None) -> Stored:
    """Runs exactly these words, with `given` as standard input."""
    if not (given or env or has_placeholders(list(words))):
        return {"command": list(words)}
    feed = f"printf %s {quoted(given)} | " if given else ""
    variables = "".join(f"{name}={quoted(value)} " for name, value in (env or {}).items())
    return {"shell": f"{feed}{variables}{quoted(*words)}", "strict": False}


def fault_in(keys: Stored) -> str | None:
    """Why `qjs apply` would refuse a job with these keys."""
    try:
        Job.model_validate(_SOME_JOB | keys, context={"variables": frozenset()})
    except ValidationError as invalid:
        return invalid.errors()[0]["msg"].removeprefix("Value error, ").splitlines()[0]
    return None


@dataclass
class Draft:
    """One job. `place` is where it stands in its file."""

    name: str
    place: str
    original: str
    keys: Stored = field(default_factory=dict)
    findings: list[tuple[str, str]] = field(default_factory=list)

    def note(self, message: str, place: str | None = None) -> None:
        self.findings.append((place or self.place, message))

    def take(self, label: str, key: str, value: Any, place: str | None = None) -> bool:
        """Set a key, or add to one that is a mapping. A value that would be refused is listed instead."""
        if isinstance(value, dict):
            value = self.keys.get(key, {}) | value
        if fault := fault_in({key: value}):
            self.note(f"{label} is left out: {fault}", place)
        else:
            self.keys[key] = value
        return not fault

    def add_schedule(self, schedule: Stored, place: str | None = None) -> bool:
        if fault := fault_in({"schedule": schedule}):
            self.note(f"{fault}, {UNSCHEDULED}", place)
        else:
            self.keys.setdefault("schedule", []).append(schedule)
        return not fault

    def add_step(self, step: Stored) -> None:
        self.keys.setdefault("steps", []).append(step)

    def add_failing_step(self, what: str, why: str, place: str | None = None) -> None:
        """Stands where work cannot be done yet, so that no run is a success without it."""
        message = f"{what} cannot run yet: {why}"
        self.note(f"{message.rstrip('.')}. A step that fails stands in its place", place)
        self.add_step({"shell": f"printf '%s\\n' {quoted(message[:15_000])} >&2; exit 1"})


def _note_credentials(draft: Draft) -> None:
    """Only its owner could read the old file, while every viewer can read a job."""
    variables = {f"the variable {name}": f" {name}={value}" for name, value in (draft.keys.get("env") or {}).items()}
    for what, text in {"the command": draft.original, **variables}.items():
        if _CREDENTIAL.search(text):
            draft.note(
                f"{what} seems to hold a password or key, which all who may see the job can read. Before applying, "
                "take it out of the job and its notes, and keep it with `qjs secret set`"
            )


@dataclass
class Move:
    """Everything that one `qjs import` brings in."""

    machine: str
    group: str
    zone: str | None = None
    prefix: str = ""
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    jobs: dict[str, Stored] = field(default_factory=dict)
    findings: list[tuple[str, str]] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    """Of single files in a folder, which do not keep the others out."""
    _taken: Counter[str] = field(default_factory=Counter)
    _characters: int = 0

    @property
    def clock(self) -> ZoneInfo:
        return ZoneInfo(self.zone or get_localzone_name() or "UTC")

    def draft(self, title: str, place: str, original: str) -> Draft:
        if len(self._taken) >= MOST_JOBS:
            raise Refused(f"{place}: there are more than {MOST_JOBS:,} jobs. Import them in parts.")
        name = wanted = slug(f"{slug(self.prefix, 20)} {slug(title) or 'job'}", 92)
        while name.casefold() in self._taken:
            self._taken[wanted.casefold()] += 1
            name = f"{wanted}-{self._taken[wanted.casefold()]}"
        self._taken[name.casefold()] = 1
        return Draft(name, place, original)

    def once(self, moment: datetime, zone: ZoneInfo) -> Stored | None:
        """The schedule for a single time on the clocks of `zone`, unless it has passed."""
        wait = instant_of(moment, zone) - self.now
        if wait <= timedelta():
            return None
        if wait > _TIME_TO_APPLY:
            return {"at": moment.isoformat()}
        # An `at` that passed before the file was applied would have the whole file refused.
        return {"daily": format_time(moment.time()), "not_before": str(moment.date()), "expires": str(moment.date())}

    def add(self, draft: Draft) -> None:
        _note_credentials(draft)
        job: Stored = {"group": self.group, "machine": self.machine, "hold": "INIT-SETUP", "zone": self.zone}
        job |= draft.keys
        job["description"] = " ".join(job.get("description", "").split())[:1000]
        if len(job.get("schedule", [])) == 1:
            job["schedule"] = job["schedule"][0]
        to_check = (f"To check: {message}." for message in dict.fromkeys(message for _, message in draft.findings))
        job["notes"] = "\n".join(filter(None, [draft.original, job.get("notes"), *to_check]))[:100_000]
        order = ["description", "group", "machine", "hold", "schedule", *keys_of(Job)]
        job = {
            key: job[key]
            for key in [*(key for key in order if key != "notes"), "notes"]
            if job.get(key) not in (None, "")
        }
        if fault := fault_in({"steps": []} | job):
            raise Refused(f"{draft.place}: this cannot become a job: {fault}")
        self._characters += len(str(job))
        if self._characters > MOST_CHARACTERS // 2:
            raise Refused(f"{draft.place}: the jobs so far hold more than 32 MB. Import them in parts.")
        self.jobs[draft.name] = job
        self.findings += draft.findings
