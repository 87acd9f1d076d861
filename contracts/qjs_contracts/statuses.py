"""The words for where a run, a job and an executor stand."""

from enum import StrEnum


class Status(StrEnum):
    WAITING = "WAITING"
    DUE = "DUE"
    SPAWNED = "SPAWNED"
    STARTED = "STARTED"
    RUNNING = "RUNNING"
    RAN = "RAN"
    SUCCESS = "SUCCESS"
    ERROR = "ERROR"
    SKIPPED = "SKIPPED"


UNSTARTED = (Status.WAITING, Status.DUE)
ACTIVE = (Status.SPAWNED, Status.STARTED, Status.RUNNING)
FINAL = (Status.SUCCESS, Status.ERROR, Status.SKIPPED)


class Cause(StrEnum):
    """Why a run is ERROR or SKIPPED."""

    EXIT = "exit"
    START = "start"
    STEP = "step"
    ACCOUNTS = "accounts"
    TIMEOUT = "timeout"
    TERMINATED = "terminated"
    LOST = "lost"
    MAIL = "mail"
    MISSED = "missed"
    HELD = "held"
    INACTIVE = "inactive"
    DELETED = "deleted"
    OVERLAP = "overlap"
    DEPENDENCY = "dependency"


class Origin(StrEnum):
    """What brought a run about."""

    SCHEDULE = "schedule"
    STARTUP = "startup"
    PARENTS = "parents"
    WATCH = "watch"
    REQUEST = "request"
    FAILURE = "failure"


class WaitReason(StrEnum):
    PAUSED = "paused"
    DISABLED = "disabled"
    QUIET = "quiet"
    PARENT = "parent"
    MACHINE = "machine"
    OVERLAP = "overlap"
    LOCK = "lock"
    RETRY = "retry"
    LATER = "later"


class HoldReason(StrEnum):
    INIT_SETUP = "INIT-SETUP"
    MAN_USER = "MAN-USER"
    ERROR = "ERROR"
    ERROR_ONRE = "ERROR-ONRE"
    ONE_TIME = "ONE-TIME"


class Switched(StrEnum):
    """What a person has done to the scheduler, a service or an executor."""

    PAUSED = "paused"
    DISABLED = "disabled"
    ENDED = "ended"
    KILLED = "killed"


class BatchStatus(StrEnum):
    OPENING = "opening"
    APPLYING = "applying"
    CLOSING = "closing"
    DONE = "done"
    FAILED = "failed"
    STOPPED = "stopped"
    REFUSED = "refused"
    UNDOING = "undoing"
    UNDONE = "undone"


BATCH_UNDER_WAY = (BatchStatus.OPENING, BatchStatus.APPLYING, BatchStatus.CLOSING)


class Role(StrEnum):
    """Each role may do all that the ones before it may."""

    USER = "user"
    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"

    def covers(self, other: "Role") -> bool:
        order = list(Role)
        return order.index(self) >= order.index(other)


NOT_FOR_LATER = "wait_reason IS DISTINCT FROM 'later'"
"""Leaves out the runs that were asked for a time still to come. Until then, they are in nobody's way."""

WHOLE_SUCCESS = "status = 'SUCCESS' AND (request IS NULL OR NOT request ? 'steps')"
"""Finds the runs that did all of their job."""
