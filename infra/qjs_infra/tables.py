"""The tables. `migrations/` builds them, and a test fails when the two differ.

Runs, locks, events and output have no foreign keys: they are written thousands a second, and the jobs and
revisions that they point to are never removed.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Computed,
    DateTime,
    Double,
    ForeignKey,
    Identity,
    Index,
    Integer,
    Interval,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    Uuid,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

metadata = MetaData()
Time = DateTime(timezone=True)


def _id() -> Column[int]:
    return Column("id", BigInteger, Identity(), primary_key=True)


def _required(name: str, *kind: Any, default: str | None = None) -> Column[Any]:
    return Column(name, *kind, nullable=False, server_default=None if default is None else text(default))


def _partial(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, postgresql_where=text(where), unique=unique)


# One row.
scheduler = Table(
    "scheduler",
    metadata,
    Column("installation", Uuid, primary_key=True, server_default=text("gen_random_uuid()")),
    _required("routines", Text),  # a digest of the routines that are installed
    _required("configuration", JSONB),
    # Parts of it that are read with every claim and every event.
    Column("machines", JSONB, Computed("configuration -> 'machines'", persisted=True)),
    Column("webhooks", JSONB, Computed("configuration -> 'webhooks'", persisted=True)),
    Column("ticked_at", Time),
    # The last gap between ticks, and the last run made before it. A clock that is put back into the gap undoes it.
    Column("gap_from", Time),
    Column("gap_to", Time),
    Column("gap_after_run", BigInteger),
)

# A row means that a person has stopped something: "scheduler", a service, or an executor such as "sched-1/2".
switch = Table(
    "switch",
    metadata,
    Column("name", Text, primary_key=True),
    _required("state", Text),
    _required("actor", Text),
    _required("since", Time),
)

machine = Table(
    "machine",
    metadata,
    Column("key", Text, primary_key=True),
    _required("name", Text),
    Column("online_since", Time),
)

# Each start of a service. It counts as alive until it ends, or the dispatcher finds that its lease has lapsed.
process = Table(
    "process",
    metadata,
    _id(),
    _required("service", Text),
    _required("name", Text),
    Column("machine", Text),
    Column("slots", Integer),
    _required("tools", ARRAY(Text), default="'{}'"),  # the outside programs that an executor found at its start
    _required("host", Text),
    _required("pid", Integer),
    _required("metrics_url", Text),
    _required("lease", Interval),
    _required("started_at", Time),
    _required("renewed_at", Time),
    Column("ended_at", Time),
    _partial("process_alive", "service", where="ended_at IS NULL"),
)

job = Table(
    "job",
    metadata,
    _id(),
    _required("name", Text),
    _required("key", Text),
    _required("revision_id", BigInteger),
    _required("run_order", SmallInteger),
    _required("active", Boolean),
    _required("active_since", Time),
    _required("at_startup", Boolean),
    _required("notable_only", Boolean),
    Column("next_run", Time),
    Column("unfired_at", Time),  # the first time that passed, unrecorded, because the job was inactive
    Column("hold_reason", Text),
    Column("hold_by", Text),
    Column("hold_since", Time),
    Column("released_at", Time),
    _required("failing", Boolean, default="false"),
    Column("deleted_at", Time),
    _partial("job_key", "key", where="deleted_at IS NULL", unique=True),
    Index("job_ever_called", "key"),
    _partial("job_next", "next_run", "run_order", "id", where="next_run IS NOT NULL"),
    _partial("job_at_startup", "id", where="at_startup"),
    _partial("job_notable_only", "id", where="notable_only"),
)

# A definition as it stood at one time. The columns after it repeat what the routines need from it.
revision = Table(
    "revision",
    metadata,
    _id(),
    _required("job_id", BigInteger, ForeignKey("job.id")),
    _required("number", Integer),
    _required("name", Text),
    _required("author", Text),
    _required("made_at", Time),
    _required("definition", JSONB),
    Column("work", JSONB),  # the steps, where run statements were expanded into others
    _required("machine", Text),
    _required("secrets", ARRAY(Text)),
    _required("retry_delays", ARRAY(Double)),
    _required("slow_after", Interval),
    _required("late_after", Interval),
    _required("notifies", Boolean),
    Index("revision_number", "job_id", "number", unique=True),
    _partial("revision_watching", "job_id", where="definition ? 'watch'"),
)

dependency = Table(
    "dependency",
    metadata,
    Column("child_id", BigInteger, ForeignKey("job.id"), primary_key=True),
    Column("parent_id", BigInteger, ForeignKey("job.id"), primary_key=True),
    _required("triggers", Boolean),  # the child has no schedule of its own
    _required("fresh", Boolean, default="false"),  # the parent has succeeded since the child was last started
    Index("dependency_parent", "parent_id"),
)

# run_if_failed
fallback = Table(
    "fallback",
    metadata,
    Column("parent_id", BigInteger, ForeignKey("job.id"), primary_key=True),
    Column("child_id", BigInteger, ForeignKey("job.id"), primary_key=True),
)

run = Table(
    "run",
    metadata,
    _id(),
    _required("job_id", BigInteger),
    _required("revision_id", BigInteger),
    _required("origin", Text),
    Column("scheduled", Boolean),  # true or NULL, so that only scheduled times must be unique
    _required("due_at", Time),
    _required("queued_at", Time),  # its place in line: the due time, unless it took another's place or had a backlog
    _required("run_order", SmallInteger),
    _required("status", Text),
    _required("attempt", SmallInteger, default="1"),
    _required("machine", Text),
    Column("asked_by", Text),
    Column("request", JSONB),
    Column("once", Text),  # a key under which the job is asked for only once
    _required("quiet", Boolean, default="false"),  # it looked for work and found none
    Column("cause", Text),
    Column("detail", Text),
    Column("wait_reason", Text),
    Column("wait_key", Text),
    Column("wants", ARRAY(Text)),  # all of its shared locks, while it waits for one of them
    Column("check_at", Time),  # when admission looks at it again, if no key wakes it sooner
    Column("retry_at", Time),
    Column("start_by", Time),
    Column("alert_at", Time),  # when it counts as late or, once started, as slow
    Column("executor_id", BigInteger),
    Column("slot", Integer),
    Column("pid", Integer),
    Column("stop_by", Text),
    Column("claimed_at", Time),
    Column("started_at", Time),
    Column("finished_at", Time),
    Column("exit_code", Integer),
    Column("error", JSONB),
    Column("steps", JSONB),
    Index("run_occurrence", "job_id", "due_at", "scheduled", unique=True),
    _partial("run_ended", "job_id", "due_at", where="status IN ('RAN', 'SUCCESS', 'ERROR')"),
    _partial("run_once", "job_id", "once", where="once IS NOT NULL", unique=True),
    _partial("run_mailing", "id", where="status = 'RAN'"),
    _partial("run_due", "machine", "queued_at", "run_order", "id", where="status = 'DUE'"),
    _partial("run_active", "executor_id", where="status IN ('SPAWNED', 'STARTED', 'RUNNING')"),
    _partial("run_waiting_job", "job_id", "wait_reason", where="status = 'WAITING'"),
    _partial("run_waiting_locks", "queued_at", where="status = 'WAITING' AND cardinality(wants) > 1"),
    _partial("run_waiting_time", "check_at", where="status = 'WAITING' AND check_at IS NOT NULL"),
    _partial(
        "run_waiting_key",
        "wait_key",
        "queued_at",
        "run_order",
        "id",
        where="status = 'WAITING' AND wait_key IS NOT NULL",
    ),
)

lock = Table(
    "lock",
    metadata,
    Column("name", Text, primary_key=True),
    _required("run_id", BigInteger),
    Index("lock_run", "run_id"),
)

# Something that runs may be waiting for has changed. Written with the change, and taken by the next tick.
wake = Table("wake", metadata, _id(), _required("key", Text))

output = Table(
    "output",
    metadata,
    Column("run_id", BigInteger, primary_key=True),
    Column("attempt", SmallInteger, primary_key=True),
    Column("start", BigInteger, primary_key=True),
    _required("size", Integer),
    _required("past_cap", Boolean),
    _required("deflated", LargeBinary),
)

file = Table(
    "file",
    metadata,
    _id(),
    _required("run_id", BigInteger),
    _required("name", Text),
    _required("size", BigInteger),
    _required("made_at", Time),
    _required("role", Text),  # attachment, html, text or private
    Column("record_type", Text),
    Column("record_id", Text),
    Index("file_run", "run_id", "name", unique=True),
    _partial("file_record", "record_type", "record_id", where="record_type IS NOT NULL"),
)

# What a job remembers from run to run.
mark = Table(
    "mark",
    metadata,
    Column("job_id", BigInteger, ForeignKey("job.id"), primary_key=True),
    Column("key", Text, primary_key=True),
    _required("value", JSONB),
)

# The last time that a file with this content came in.
arrival = Table(
    "arrival",
    metadata,
    Column("digest", Text, primary_key=True),
    _required("name", Text),
    _required("source", Text),
    Column("sender", Text),
    _required("at", Time),
)

# A file or a mail that has gone along a route, such as from a server's folder to one of ours. Never pruned.
transferred = Table(
    "transferred",
    metadata,
    Column("route", Text, primary_key=True),
    Column("item", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("draft", Text),  # the hidden name under which it was written
    _required("finished", Boolean),
    _required("job_id", BigInteger),
    _required("at", Time),
    _partial("transferred_draft", "draft", where="draft IS NOT NULL"),
    _partial("transferred_lately", "job_id", "route", "at", where="draft IS NOT NULL"),
)

refresh_token = Table("refresh_token", metadata, Column("identity", Text, primary_key=True), _required("sealed", Text))

file_piece = Table(
    "file_piece",
    metadata,
    Column("file_id", BigInteger, ForeignKey("file.id", ondelete="CASCADE"), primary_key=True),
    Column("number", Integer, primary_key=True),
    _required("deflated", LargeBinary),
)

rule = Table(
    "rule",
    metadata,
    Column("key", Text, primary_key=True),
    _required("name", Text),
    _required("trigger", Text),
    _required("active", Boolean),
    _required("definition", JSONB),
    _required("author", Text),
    _required("made_at", Time),
    Index("rule_trigger", "trigger"),
)

# One pass of a trigger's rules over accounts. Its matches and its ledger are in the firm's database, under `uid`.
batch = Table(
    "batch",
    metadata,
    _id(),
    _required("uid", Uuid, default="gen_random_uuid()"),
    _required("trigger", Text),
    _required("frozen", JSONB),  # the scan, the rules, `accounts` and the zone, as they were at `made_at`
    Column("job_id", BigInteger),  # these four are empty for a batch of changed fields
    Column("run_id", BigInteger),
    Column("attempt", SmallInteger),
    Column("step", Integer),
    _required("status", Text, default="'opening'"),
    _required("opened", Integer, default="1"),  # how often, so that work on an earlier opening cannot end this one
    _required("stop", Boolean, default="false"),
    _required("superseded", Boolean, default="false"),
    Column("matches", BigInteger),
    _required("done", BigInteger, default="0"),
    _required("failed", BigInteger, default="0"),
    Column("detail", Text),
    Column("summary", JSONB),
    _required(
        "effects_through", BigInteger, default="0"
    ),  # the last ledger entry whose mail and requests have gone out
    _required("unpublished", Boolean, default="false"),
    _required("made_at", Time),
    Column("ended_at", Time),
    _partial("batch_under_way", "id", where="status IN ('opening', 'applying', 'closing')"),
    _partial("batch_unpublished", "id", where="unpublished"),
    _partial("batch_run", "run_id", where="run_id IS NOT NULL"),
    _partial("batch_job", "job_id", where="job_id IS NOT NULL AND NOT superseded"),
)

# One batch of a task group's documents. It is never pruned, like the PDFs that it filed.
document_batch = Table(
    "document_batch",
    metadata,
    _id(),
    _required("run_id", BigInteger),  # the last run that worked on it
    _required("code", Text),
    _required("descr", Text),
    Column("leg_state", Text),
    _required("byuser", Text),
    _required("pcname", Text),
    _required("timestart", Time),
    Column("timeend", Time),
    _required("sealed", Boolean, default="false"),  # its PDFs are being sent on, so it takes no more tasks
    Column("pdffolder", Text),
    Column("to_printer", Text),
    Column("bundle", Text),
    _partial("document_batch_unfinished", "code", where="timeend IS NULL"),
)

# What became of one task in such a batch.
document = Table(
    "document",
    metadata,
    _id(),
    _required("batch_id", BigInteger, ForeignKey("document_batch.id")),
    _required("task", Text),  # a digest that finds the task in the firm's table
    _required("settled", Boolean, default="false"),  # the firm's database is known to have its side of this
    _required("ourfile", Text),
    _required("taskcode", Text),
    Column("leg_state", Text),
    Column("taskerror", Text),
    Column("error_desc", Text),
    Column("error_det", Text),
    _required("doc_codes", ARRAY(Text)),
    _required("files", ARRAY(BigInteger), default="'{}'"),
    _required("timestart", Time),
    _required("timeend", Time),
    _required("seconds", Double),
    Column("pdffile", Text),
    Column("print_job", Text),
    _required("printed", Boolean, default="false"),
    Column("qa_user", Text),
    Column("qa_date", Time),
    Column("qa_passed", Boolean),
    Column("qa_reason", Text),
    Index("document_task", "batch_id", "task", unique=True),
    Index("document_account", "ourfile"),
    _partial("document_unsettled", "taskcode", where="NOT settled"),
)

# What the console asks of another service, and its answer.
errand = Table(
    "errand",
    metadata,
    _id(),
    _required("kind", Text),
    _required("request", JSONB),
    _required("asked_at", Time),
    Column("answer", JSONB),
    _partial("errand_open", "id", where="answer IS NULL"),
)

# The outbox, the scheduler's log and, where there is an actor, the audit trail.
event = Table(
    "event",
    metadata,
    _id(),
    _required("uid", Uuid, default="gen_random_uuid()"),
    _required("type", Text),
    _required("at", Time),
    Column("job_id", BigInteger),
    Column("run_id", BigInteger),
    Column("machine", Text),
    Column("actor", Text),
    _required("data", JSONB),
    _required("urgent", Boolean, default="false"),  # a service waits for it, so it overtakes the others
    _required("unpublished", Boolean, default="true"),
    _required("unnoticed", Boolean, default="false"),
    _partial("event_unpublished", "urgent", "id", where="unpublished"),
    _partial("event_unnoticed", "id", where="unnoticed"),
    _partial("event_run", "run_id", where="run_id IS NOT NULL"),
    _partial("event_job", "job_id", "id", where="run_id IS NULL"),
    _partial("event_audit", "id", where="actor IS NOT NULL"),
)

# What people have been told about a trouble that goes on.
alert = Table(
    "alert",
    metadata,
    Column("topic", Text, primary_key=True),
    _required("since", Time),
    _required("seen", Integer),
    _required("seen_at", Time),
    _required("told", Integer),
    _required("told_at", Time),
)

delivery = Table(
    "delivery",
    metadata,
    _id(),
    _required("uid", Uuid, default="gen_random_uuid()"),
    _required("kind", Text),
    Column("run_id", BigInteger),
    _required("recipient", Text),
    _required("subject", Text),
    _required("body", Text),
    Column("html", Text),
    _required("files", ARRAY(BigInteger), default="'{}'"),
    Column("sender", Text),
    Column("reply_to", Text),
    Column("once", Text),
    _required("status", Text, default="'pending'"),
    _required("tries", Integer, default="0"),
    Column("answer", Text),
    _required("made_at", Time),
    _required("next_at", Time),
    Column("sent_at", Time),
    _partial("delivery_pending", "next_at", "id", where="status = 'pending'"),
    _partial("delivery_sent", "sent_at", where="sent_at IS NOT NULL"),
    _partial("delivery_once", "once", where="once IS NOT NULL"),
    Index("delivery_run", "run_id"),
)

lan_mail = Table(
    "lan_mail",
    metadata,
    _id(),
    _required("user_key", Text),
    Column("run_id", BigInteger),
    _required("subject", Text),
    _required("body", Text),
    _required("sent_at", Time),
    Column("read_at", Time),
    Column("archived_at", Time),
    Index("lan_mail_inbox", "user_key", "id"),
)

secret = Table(
    "secret",
    metadata,
    Column("name", Text, primary_key=True),
    _required("sealed", Text),
    _required("set_by", Text),
    _required("set_at", Time),
)

person = Table(
    "person",
    metadata,
    Column("key", Text, primary_key=True),
    _required("name", Text),
    _required("role", Text),
    _required("added_at", Time),
)

token = Table(
    "token",
    metadata,
    _id(),
    _required("person_key", Text, ForeignKey("person.key", ondelete="CASCADE")),
    _required("label", Text),
    _required("digest", LargeBinary),
    _required("issued_at", Time),
    Column("revoked_at", Time),
    Index("token_digest", "digest", unique=True),
)
