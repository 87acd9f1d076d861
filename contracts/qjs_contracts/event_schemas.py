"""What each event holds, as JSON Schema. Subscribers are promised this, so it may grow but never shrink."""

from dataclasses import dataclass
from typing import Any

from qjs_contracts.events import Event
from qjs_contracts.statuses import BatchStatus, Cause, HoldReason, WaitReason

Schema = dict[str, Any]


def _field(kind: str | list[str], description: str, **more: Any) -> Schema:
    return {"type": kind, "description": description, **more}


# Words from a list are given as examples, and not as an enum, which a new word would break.
_FIELDS = {
    "job": _field("string", "The job's name at that time."),
    "job_id": _field("integer", "The job's number, which outlasts a change of name."),
    "run": _field("integer", "The run's id."),
    "machine": _field("string", "The machine or, until one is chosen, what the job asks for."),
    "attempt": _field("integer", "From 1."),
    "due_at": _field("string", "When the run was due, or was asked for.", format="date-time"),
    "seconds": _field("number", "From the first start to the end."),
    "exit_code": _field("integer", "Of the last command."),
    "cause": _field("string", "Why the run failed or was skipped.", examples=[*map(str, Cause)]),
    "reason": _field(
        "string", "Why the run waits, or the job is held.", examples=[*map(str, [*WaitReason, *HoldReason])]
    ),
    "detail": _field("string", "For people to read. Its wording may change."),
    "service": _field("string", "The service.", examples=["dispatcher", "notifier", "mail", "qfilestep", "console"]),
    "by": _field("string", "Who did it."),
    "revision": _field("integer", "Of the job's definition, from 1."),
    "batch": _field("integer", "The batch's number."),
    "trigger": _field("string", "The trigger whose rules are applied."),
    "matches": _field("integer", "How many rows the batch found."),
    "status": _field("string", "How the batch ended.", examples=[*map(str, BatchStatus)]),
    "account": _field("string", "The account's key."),
    "name": _field("string", "The name that the `events` step gives."),
    "row": _field("object", "The query's row, by column."),
}
_OWN_FIELDS = {
    Event.ACCOUNT_TRIGGERED: {"run": _field(["integer", "null"], "The run's id; null for a batch of changed fields.")}
}

_JOB = "job job_id machine"
_RUN = f"{_JOB} run attempt due_at"
_RUN_MAYBE = "cause reason detail exit_code seconds by"
_OF_A_JOB = f"{_JOB} run"


@dataclass(frozen=True, slots=True)
class About:
    """`always` and `sometimes` name the fields of `data`."""

    summary: str
    always: str = ""
    sometimes: str = "detail by"


def _run(summary: str, also: str = "") -> About:
    return About(summary, f"{_RUN} {also}", _RUN_MAYBE)


def _audit(summary: str) -> About:
    return About(summary, "by detail")


_ABOUT = {
    Event.JOB_REQUESTED: _run("A person, a rule or a step has asked for a run.", "by"),
    Event.JOB_WAITING: _run("A run may not start yet.", "reason"),
    Event.JOB_DUE: _run("A run has its locks, and waits for a slot."),
    Event.JOB_STARTED: _run("An executor has taken an attempt."),
    Event.JOB_RAN: _run("A run's steps have succeeded, and its report is being mailed.", "seconds"),
    Event.JOB_SUCCEEDED: _run("A run has ended as SUCCESS.", "seconds"),
    Event.JOB_FAILED: _run("A run has ended as ERROR.", "cause"),
    Event.JOB_SKIPPED: _run("A run has ended without starting.", "cause"),
    Event.JOB_RETRYING: _run("An attempt has failed, and the run waits for the next."),
    Event.JOB_TERMINATING: _run("A person has asked to stop a run.", "by"),
    Event.JOB_SLOW: _run("A run is taking longer than it should."),
    Event.JOB_LATE: _run("A run should have started by now."),
    Event.JOB_HELD: About("A job was put on hold.", f"{_JOB} reason", "run detail by"),
    Event.JOB_RELEASED: About("A job's hold was lifted.", f"{_JOB} by"),
    Event.JOB_BROKEN: About("A job's definition can no longer be used.", f"{_JOB} detail"),
    Event.JOB_CREATED: About("A job was defined.", f"{_JOB} revision by"),
    Event.JOB_CHANGED: About("A job's definition was changed.", f"{_JOB} revision by"),
    Event.JOB_DELETED: About("A job was deleted.", f"{_JOB} by"),
    Event.FILE_SET_ASIDE: About("A watched file was moved out of the way.", f"{_JOB} detail"),
    Event.BATCH_REQUESTED: About("A batch is to begin, or to go on.", "batch trigger", f"{_OF_A_JOB} by"),
    Event.BATCH_OPENED: About("A batch has found its matches.", "batch trigger matches", _OF_A_JOB),
    Event.BATCH_ENDED: About("A batch has ended.", "batch trigger status", f"{_OF_A_JOB} detail"),
    Event.BATCH_STOPPING: About("A person has asked to stop a batch.", "batch by"),
    Event.BATCH_UNDONE: About("A batch's changes were put back.", "batch by"),
    Event.DOCUMENT_REVIEWED: _audit("A document has passed or failed its review."),
    Event.RULE_FAILED: About("A batch of changed fields has failed.", "batch trigger detail"),
    Event.ERRAND_ASKED: About("A service was asked for something, such as a preview, a check or an undo.", "detail"),
    Event.ACCOUNT_TRIGGERED: About("A trigger's rules were applied to an account.", "account trigger batch run", ""),
    Event.ROW_FOUND: About("An `events` step has found a new row.", f"{_JOB} run name row", ""),
    Event.MACHINE_ONLINE: About("A machine's first executor has started.", "machine"),
    Event.MACHINE_OFFLINE: About("A machine's last executor was shut down.", "machine"),
    Event.MACHINE_SILENT: About("A machine's last executor has stopped answering.", "machine"),
    Event.EXECUTOR_SWITCHED: About("An executor was paused, ended, killed, resumed or resized.", "machine by detail"),
    Event.SERVICE_SWITCHED: About("A service was disabled or enabled.", "service by detail"),
    Event.SERVICE_FAILED: About(
        "A service or a machine is in trouble, or has stopped answering.", "", "service machine detail"
    ),
    Event.SERVICE_RECOVERED: About("A service or a machine works again.", "", "service machine detail"),
    Event.SCHEDULER_PAUSED: About("The scheduler was paused.", "by"),
    Event.SCHEDULER_RESUMED: About("The scheduler's pause has ended.", "by"),
    Event.SCHEDULER_RESET: About("The scheduler was reset.", "by"),
    Event.SCHEDULER_RETURNED: About("A dispatcher is running after a time with none.", "detail"),
    Event.SCHEDULER_SILENT: About("Jobs are due, and no dispatcher is running.", "detail"),
    Event.CLOCK_JUMPED: About("The database's clock has jumped.", "detail"),
    Event.DELIVERY_FAILED: About("A mail or a webhook was given up.", "detail"),
    Event.DELIVERY_REPEATED: _audit("A person has had a delivery sent again."),
    Event.DELIVERY_CANCELLED: _audit("A person has cancelled deliveries that were waiting."),
    Event.CONFIGURATION_CHANGED: _audit("A definition other than a job's was changed."),
    Event.SECRET_CHANGED: _audit("A secret was set or deleted."),
    Event.USER_CHANGED: _audit("A user was added, changed or removed, or given a sign-in link."),
    Event.USER_SIGNED_IN: _audit("Someone signed in to the console."),
    Event.USER_SIGNED_OUT: About("Someone signed out of the console.", "by"),
    Event.SIGN_IN_REFUSED: _audit("An attempt to sign in was turned away."),
    Event.MAIL_TESTED: _audit("A person has had a mail server tested."),
    Event.BATCH_UNDOING: About("A person has asked to undo a batch.", "batch by"),
    Event.BACKUP_TAKEN: About("A backup of the installation was taken.", "by"),
    Event.SCHEDULER_RESTORED: _audit("The installation was restored from a backup, and is paused."),
    Event.TOKEN_CHANGED: _audit("A token, or a machine's credential, was issued or revoked."),
    Event.SUBSCRIBER_CHANGED: _audit("A subscriber was added or removed, or given a replay or a new password."),
}


def about(event: Event) -> About:
    return _ABOUT[event]


def event_schema(event: Event) -> Schema:
    """Of the whole message. It allows fields that it does not name, since later versions add some."""
    told, fields = about(event), _FIELDS | _OWN_FIELDS.get(event, {})
    data = {
        "type": "object",
        "required": told.always.split(),
        "properties": {name: fields[name] for name in f"{told.always} {told.sometimes}".split()},
    }
    envelope = {
        "specversion": {"type": "string", "const": "1.0"},
        "id": _field("string", "The same each time that the event is delivered."),
        "source": _field("string", "The installation."),
        "type": {"type": "string", "const": f"qjs.{event}"},
        "time": {"type": "string", "format": "date-time"},
        "datacontenttype": {"type": "string", "const": "application/json"},
        "data": data,
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": str(event),
        "description": told.summary,
        "type": "object",
        "required": list(envelope),
        "properties": envelope,
    }
