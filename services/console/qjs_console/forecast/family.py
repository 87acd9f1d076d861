"""Parents and children, as a simulated night changes them.

The dispatcher asks these questions of the tables, in `qjs_infra.parents` and `fire_children`, and runs that are only
foreseen are in no table. Tests hold the two answers equal, over random pasts and random nights.
"""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from qjs_console.forecast.cast import Planned, Run, instant
from qjs_contracts.admission import UnmetParent
from qjs_contracts.statuses import Origin, Status, WaitReason

_NEVER = datetime.min.replace(tzinfo=UTC)
_NAMED_FIRST = {"failed": 0, "was skipped": 1, "has not finished": 1}


@dataclass(slots=True)
class _Link:
    child_id: int
    parent_id: int
    triggers: bool
    fresh: bool


@dataclass(slots=True)
class _Ended:
    due_at: datetime
    status: Status
    origin: Origin


@dataclass(slots=True)
class _Past:
    done: datetime = _NEVER
    """When its latest success was due."""
    claimed_at: datetime = _NEVER
    since: list[Run | _Ended] = field(default_factory=list)


class Family:
    def __init__(self, jobs: dict[int, Planned], links: list[dict[str, Any]], pasts: list[dict[str, Any]]) -> None:
        self._jobs = jobs
        self._up: dict[int, list[_Link]] = defaultdict(list)
        self._down: dict[int, list[_Link]] = defaultdict(list)
        for link in (_Link(one["child_id"], one["parent_id"], one["triggers"], one["fresh"]) for one in links):
            self._up[link.child_id].append(link)
            self._down[link.parent_id].append(link)
        self._pasts: dict[int, _Past] = {}
        for past in pasts:
            ended = [
                _Ended(datetime.fromisoformat(one["due_at"]), one["status"], one["origin"]) for one in past["since"]
            ]
            self._pasts[past["job_id"]] = _Past(
                instant(past["done"]) or _NEVER,
                instant(past["claimed_at"]) or _NEVER,
                [*sorted(ended, key=lambda one: one.due_at)],
            )

    def pass_on_frequency(self) -> None:
        """A job that only frequent parents start is frequent too."""
        frequent = [job.id for job in self._jobs.values() if job.frequent]
        while frequent:
            for link in self._down[frequent.pop()]:
                child = self._jobs[link.child_id]
                parents = (self._jobs[one.parent_id] for one in self._up[child.id])
                if link.triggers and not child.frequent and all(parent.frequent for parent in parents):
                    child.frequent = True
                    frequent.append(child.id)

    def note(self, run: Run) -> None:
        if self._down[run.job.id]:
            insort(self._pasts[run.job.id].since, run, key=lambda one: one.due_at)

    def ended(self, run: Run) -> bool:
        """Returns whether the run's job has children."""
        succeeded = run.status == Status.SUCCESS
        if succeeded and (past := self._pasts.get(run.job.id)):
            past.claimed_at = run.started_at or _NEVER
            if run.whole and run.due_at > past.done:
                past.done, past.since = run.due_at, [one for one in past.since if one.due_at > run.due_at]
        for link in self._down[run.job.id]:
            if link.triggers and (run.whole or not succeeded):
                link.fresh = succeeded
        return bool(self._down[run.job.id])

    def skipped(self, job: Planned) -> None:
        for link in self._down[job.id]:
            link.fresh = False

    def outdate(self, parents: Iterable[int]) -> None:
        """A child that still waits for another parent must now wait for these ones' new runs too."""
        links = [link for parent in parents for link in self._down[parent] if link.fresh]
        for link in [link for link in links if not self._all_fresh(link.child_id)]:
            link.fresh = False

    def _all_fresh(self, child: int) -> bool:
        return all(link.fresh for link in self._up[child])

    def take_ready(self, parents: Iterable[int]) -> Iterator[tuple[Planned, list[int]]]:
        """The jobs that these parents start now, each with all of its own."""
        for child in sorted({link.child_id for parent in parents for link in self._down[parent] if link.triggers}):
            if self._all_fresh(child):
                for link in self._up[child]:
                    link.fresh = False
                if self._jobs[child].active:
                    yield self._jobs[child], [link.parent_id for link in self._up[child]]

    def unmet_parent(self, run: Run) -> UnmetParent | None:
        triggered = run.origin == Origin.PARENTS
        ancestors = [link.parent_id for link in self._up[run.job.id]]
        seen, unmet = set(ancestors), []
        for job_id in ancestors:
            followed = [link.parent_id for link in self._up[job_id] if link.triggers]
            if why := self._lack(run, self._jobs[job_id], triggered, bool(followed)):
                unmet.append((_NAMED_FIRST.get(why, 2), bool(followed), job_id, why))
            if not triggered:
                ancestors += (parent for parent in followed if parent not in seen)
                seen.update(followed)
        if not unmet:
            return None
        *_, job_id, why = min(unmet)
        parent = self._jobs[job_id]
        return UnmetParent(
            job_id,
            parent.name,
            f'its parent "{parent.name}" {"is on hold" if parent.hold and why != "failed" else why}',
        )

    def _lack(self, child: Run, parent: Planned, triggered: bool, follows: bool) -> str | None:
        past = self._pasts[parent.id]
        for later in reversed(past.since):
            if later.due_at <= past.done or not (triggered or follows or later.due_at <= child.due_at):
                continue
            if isinstance(later, Run) and later.wait_reason == WaitReason.LATER and later.due_at > child.due_at:
                continue
            if later.status == Status.ERROR:
                return "failed"
            if not triggered and not (
                later.origin == Origin.REQUEST and later.status in (Status.SKIPPED, Status.SUCCESS)
            ):
                return "was skipped" if later.status == Status.SKIPPED else "has not finished"
        if past.done == _NEVER:
            return "has never succeeded"
        if triggered:
            return None
        if not parent.active and parent.unfired_at and parent.unfired_at <= child.due_at:  # noqa: SIM102
            if parent.unfired_at > past.done or self._pasts[child.job.id].claimed_at > past.done:
                return "is inactive"
        passed = any(at and past.done < at <= child.due_at for at in (parent.next_run, parent.unfired_at))
        return "has yet to start" if passed or (follows and self._all_fresh(parent.id)) else None
