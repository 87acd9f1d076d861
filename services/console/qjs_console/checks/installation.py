"""What a check may look at, and what it gives."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.fixes import Fix
from qjs_console.views import Action, StatusView, View
from qjs_contracts.configuration import Configuration
from qjs_contracts.jobs import Job
from qjs_contracts.skew import skew_in_words
from qjs_contracts.steps.kinds import step_of
from qjs_contracts.steps.settings import Use


class Check(View):
    name: str
    ok: bool
    detail: str
    warning: bool = False
    """It is worth a look, though the set-up is sound."""
    cause: str | None = None
    """`detail` less its command, for which `action` is the button."""
    action: Action | None = None

    def mended(self, lead: str, fix: Fix) -> "Check":
        detail = f"{self.detail} {lead}: {fix.command}"
        return self.model_copy(update={"detail": detail, "cause": self.detail, "action": fix.action})


def passed(name: str, detail: str) -> Check:
    return Check(name=name, ok=True, detail=detail)


def failed(name: str, detail: str) -> Check:
    return Check(name=name, ok=False, detail=detail)


def warned(name: str, detail: str) -> Check:
    return Check(name=name, ok=True, warning=True, detail=detail)


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def clock_check(name: str, ahead: float) -> Check:
    ok, detail = skew_in_words(ahead)
    return Check(name=name, ok=ok, detail=detail)


@dataclass(frozen=True)
class ActiveJob:
    name: str
    job: Job
    steps: list[dict[str, Any]]
    """With run statements expanded."""


@dataclass(frozen=True)
class Installation:
    db: AsyncConnection
    """Checks that wait for others run side by side, and so use its engine instead."""
    broker_url: str | None
    configuration: Configuration
    status: StatusView
    jobs: list[ActiveJob]
    secrets: Mapping[str, str] | None
    """Those that the key at hand opens; None with no key."""
    is_freshly_restored: bool

    @cached_property
    def _live(self) -> set[str]:
        return {one.machine.lower() for one in self.status.processes if one.machine and one.state != "overdue"}

    def machines_of(self, job: Job) -> list[str]:
        """Those of the job's machines that have a live executor, in lower case."""
        return sorted(self._live if job.on_any_machine else self._live.intersection(map(str.lower, job.machine)))

    def uses(self, one: ActiveJob) -> Iterator[Use]:
        """What its steps and its watch name, and what those entries name in turn."""
        if watch := one.job.watch:
            yield from (("folders", watch.files), ("folders", watch.set_aside))
        for section, name in (use for step in one.steps for use in step_of(step).uses()):
            yield section, name
            if section in ("transfers", "docimports", "task_groups", "reports"):
                for key, entry in getattr(self.configuration, section).items():
                    if section == "task_groups" and not name:
                        yield from entry.uses() if entry.autoexec else ()
                    elif (name or "").casefold() in map(str.casefold, [key, *getattr(entry, "tasks", ())]):
                        yield from [("connections", entry.connection)] if section == "reports" else entry.uses()
