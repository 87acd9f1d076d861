"""The events that qjs publishes, and where on the broker they go."""

import re
from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from functools import cache
from typing import Any
from uuid import UUID

EXCHANGE = "qjs.events"
ACCOUNTS_EXCHANGE = "qjs.accounts"
CONTENT_TYPE = "application/cloudevents+json"


class Event(StrEnum):
    """A line in event_schemas.py says what each one holds."""

    JOB_REQUESTED = "JobRequested"
    JOB_WAITING = "JobWaiting"
    JOB_DUE = "JobDue"
    JOB_STARTED = "JobStarted"
    JOB_RAN = "JobRan"
    JOB_SUCCEEDED = "JobSucceeded"
    JOB_FAILED = "JobFailed"
    JOB_SKIPPED = "JobSkipped"
    JOB_RETRYING = "JobRetrying"
    JOB_TERMINATING = "JobTerminating"
    JOB_SLOW = "JobSlow"
    JOB_LATE = "JobLate"
    JOB_HELD = "JobHeld"
    JOB_RELEASED = "JobReleased"
    JOB_BROKEN = "JobBroken"
    JOB_CREATED = "JobCreated"
    JOB_CHANGED = "JobChanged"
    JOB_DELETED = "JobDeleted"
    FILE_SET_ASIDE = "FileSetAside"
    BATCH_REQUESTED = "BatchRequested"
    BATCH_OPENED = "BatchOpened"
    BATCH_ENDED = "BatchEnded"
    BATCH_STOPPING = "BatchStopping"
    BATCH_UNDOING = "BatchUndoing"
    BATCH_UNDONE = "BatchUndone"
    DOCUMENT_REVIEWED = "DocumentReviewed"
    RULE_FAILED = "RuleFailed"
    ERRAND_ASKED = "ErrandAsked"
    ACCOUNT_TRIGGERED = "AccountTriggered"
    ROW_FOUND = "RowFound"
    SUBSCRIBER_CHANGED = "SubscriberChanged"
    MACHINE_ONLINE = "MachineOnline"
    MACHINE_OFFLINE = "MachineOffline"
    MACHINE_SILENT = "MachineSilent"
    EXECUTOR_SWITCHED = "ExecutorSwitched"
    SERVICE_SWITCHED = "ServiceSwitched"
    SERVICE_FAILED = "ServiceFailed"
    SERVICE_RECOVERED = "ServiceRecovered"
    SCHEDULER_PAUSED = "SchedulerPaused"
    SCHEDULER_RESUMED = "SchedulerResumed"
    SCHEDULER_RESET = "SchedulerReset"
    SCHEDULER_RETURNED = "SchedulerReturned"
    SCHEDULER_RESTORED = "SchedulerRestored"
    BACKUP_TAKEN = "BackupTaken"
    SCHEDULER_SILENT = "SchedulerSilent"
    CLOCK_JUMPED = "ClockJumped"
    DELIVERY_FAILED = "DeliveryFailed"
    DELIVERY_REPEATED = "DeliveryRepeated"
    DELIVERY_CANCELLED = "DeliveryCancelled"
    MAIL_TESTED = "MailTested"
    CONFIGURATION_CHANGED = "ConfigurationChanged"
    SECRET_CHANGED = "SecretChanged"
    USER_CHANGED = "UserChanged"
    USER_SIGNED_IN = "UserSignedIn"
    USER_SIGNED_OUT = "UserSignedOut"
    SIGN_IN_REFUSED = "SignInRefused"
    TOKEN_CHANGED = "TokenChanged"


TROUBLE = "Failed|Silent|Retrying|Slow|Late$|Broken|SetAside|Jumped|Refused"
"""Finds the events that say that something went wrong."""
TROUBLES = f"type ~ '{TROUBLE}'"


@cache
def routing_key(event: str, name: str | None) -> str:
    """`JobDue` on the machine `SCHED.1` goes out as `job.due.sched-1`. An account's event ends in its trigger."""
    words = [word.lower() for word in re.findall("[A-Z][a-z]+", event)]
    if name:
        words.append(name.lower().replace(".", "-"))
    return ".".join(words)


def binding_key(event: str) -> str:
    """It matches every event of this type."""
    return routing_key(event, "#")


def key_field(event: str) -> str:
    """The field of `data` with which the event's routing key ends."""
    return "trigger" if event == Event.ACCOUNT_TRIGGERED else "name" if event == Event.ROW_FOUND else "machine"


def logged_event(installation: UUID, row: Mapping[Any, Any]) -> dict[str, Any]:
    """A row of the event table, as subscribers and webhooks get it."""
    about = {"job_id": row["job_id"], "run": row["run_id"], "machine": row["machine"], "by": row["actor"]}
    data = row["data"] | {name: value for name, value in about.items() if value is not None}
    return cloud_event(installation, row["uid"], row["type"], row["at"], data)


def cloud_event(installation: UUID, uid: UUID | str, event: str, at: datetime, data: dict[str, Any]) -> dict[str, Any]:
    """The CloudEvents 1.0 form of an event."""
    return {
        "specversion": "1.0",
        "id": str(uid),
        "source": f"urn:qjs:{installation}",
        "type": f"qjs.{event}",
        "time": at.isoformat(timespec="microseconds"),
        "datacontenttype": "application/json",
        "data": data,
    }
