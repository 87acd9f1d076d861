"""How waiting runs give way to one another. The dispatcher acts on these rules, and the forecast foresees by them."""

from collections.abc import Iterable
from datetime import timedelta

from qjs_contracts.admission import IN_LINE, Admit, Skip, Wait, job_lock
from qjs_contracts.statuses import Cause, WaitReason

HANDOVER = timedelta(seconds=1)
"""A time just before a dispatcher's first tick may simply have been its turn."""

_CAUSE_WHEN_REPLACED: dict[str | None, Cause] = {
    WaitReason.PARENT: Cause.DEPENDENCY,
    WaitReason.OVERLAP: Cause.OVERLAP,
    WaitReason.LOCK: Cause.OVERLAP,
}


def is_replaced(reason: str | None, keeps_backlog: bool) -> bool:
    """Whether a run that waits for this gives its place to its job's next one."""
    return not keeps_backlog or reason == WaitReason.PARENT


def cause_when_replaced(reason: str | None) -> Cause:
    return _CAUSE_WHEN_REPLACED.get(reason, Cause.MISSED)


def lines_left(
    job_id: int, reason: str | None, key: str | None, wants: Iterable[str] | None, verdict: Admit | Wait | Skip
) -> set[str]:
    """The locks whose next in line moves up, when a run that waited for `reason` and `key` gets this verdict."""
    left, new_key = set(), verdict.key if isinstance(verdict, Wait) else None
    if isinstance(verdict, Wait) and reason in IN_LINE and verdict.reason not in IN_LINE:
        left.add(job_lock(job_id))
    if reason == WaitReason.LOCK and new_key != key:
        left.update(lock for lock in wants or () if lock != new_key)
    return left
