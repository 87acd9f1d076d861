"""The scheduler, its machines, jobs and runs."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Computed,
    Double,
    ForeignKey,
    Index,
    Integer,
    Interval,
    LargeBinary,
    SmallInteger,
    Table,
    Text,
    Uuid,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from qjs_contracts.statuses import WHOLE_SUCCESS
from qjs_infra.tables.columns import Time, id_column, metadata, partial_index, required

# One row.
scheduler = Table(
    "scheduler",
    metadata,
    Column("installation", Uuid, primary_key=True, server_default=text("gen_random_uuid()")),
    required("routines", Text),  # a digest of the routines that are installed
    required("configuration", JSONB),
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
    required("state", Text),
    required("actor", Text),
    required("since", Time),
)

machine = Table(
    "machine",
    metadata,
    Column("key", Text, primary_key=True),
    required("name", Text),
    Column("online_since", Time),
)

# Each start of a service. It counts as alive until it ends, or the dispatcher finds that its lease has lapsed.
process = Table(
    "process",
    metadata,
    id_column(),
    required("service", Text),
    required("name", Text),
    Column("machine", Text),
    Column("slots", Integer),
    Column("credential_id", BigInteger),  # of an executor that goes through the console
    Column("run_id", BigInteger),  # the one run that a person's own computer may claim
    required("tools", ARRAY(Text), default="'{}'"),  # the outside programs that an executor found at its start
    required("host", Text),
    required("pid", Integer),
    required("metrics_url", Text),
    required("lease", Interval),
    required("started_at", Time),
    required("renewed_at", Time),
    Column("ended_at", Time),
    Column("clock_ahead", Double),  # seconds by which its own clock led the database's at its last renewal
    Column("troubles", Text),  # what its /health complains of
    partial_index("process_alive", "service", where="ended_at IS NULL"),
)

job = Table(
    "job",
    metadata,
    id_column(),
    required("name", Text),
    required("key", Text),
    required("revision_id", BigInteger),
    required("run_order", SmallInteger),
    required("active", Boolean),
    required("active_since", Time),
    required("at_startup", Boolean),
    required("notable_only", Boolean),
    Column("next_run", Time),
    Column("unfired_at", Time),  # the first time that passed, unrecorded, because the job was inactive
    Column("hold_reason", Text),
    Column("hold_by", Text),
    Column("hold_since", Time),
    Column("released_at", Time),
    required("failing", Boolean, default="false"),
    Column("deleted_at", Time),
    partial_index("job_key", "key", where="deleted_at IS NULL", unique=True),
    Index("job_ever_called", "key"),
    partial_index("job_next", "next_run", "run_order", "id", where="next_run IS NOT NULL"),
    partial_index("job_stopped", "failing", "hold_since", where="active AND (failing OR hold_reason <> 'ONE-TIME')"),
    partial_index("job_at_startup", "id", where="at_startup"),
    partial_index("job_notable_only", "id", where="notable_only"),
)

# A definition as it stood at one time. The columns after it repeat what the routines need from it.
revision = Table(
    "revision",
    metadata,
    id_column(),
    required("job_id", BigInteger, ForeignKey("job.id")),
    required("number", Integer),
    required("name", Text),
    required("author", Text),
    required("made_at", Time),
    required("definition", JSONB),
    Column("work", JSONB),  # the steps, where run statements were expanded into others
    required("machine", Text),
    required("secrets", ARRAY(Text)),
    required("retry_delays", ARRAY(Double)),
    required("slow_after", Interval),
    required("late_after", Interval),
    required("notifies", Boolean),
    Index("revision_number", "job_id", "number", unique=True),
    partial_index("revision_scanning", "job_id", where="coalesce(work, definition -> 'steps') @? '$[*].qfilestep'"),
    partial_index("revision_watching", "job_id", where="definition ? 'watch'"),
)

dependency = Table(
    "dependency",
    metadata,
    Column("child_id", BigInteger, ForeignKey("job.id"), primary_key=True),
    Column("parent_id", BigInteger, ForeignKey("job.id"), primary_key=True),
    required("triggers", Boolean),  # the child has no schedule of its own
    required("fresh", Boolean, default="false"),  # the parent has succeeded since the child was last started
    Index("dependency_parent", "parent_id"),
)

# run_if_failed
fallback = Table(
    "fallback",
    metadata,
    Column("parent_id", BigInteger, ForeignKey("job.id"), primary_key=True),
    Column("child_id", BigInteger, ForeignKey("job.id"), primary_key=True),
    Index("fallback_child", "child_id"),
)

run = Table(
    "run",
    metadata,
    id_column(),
    required("job_id", BigInteger),
    required("revision_id", BigInteger),
    required("origin", Text),
    Column("scheduled", Boolean),  # true or NULL, so that only scheduled times must be unique
    required("due_at", Time),
    required("queued_at", Time),  # its place in line: the due time, unless it took another's place or had a backlog
    required("run_order", SmallInteger),
    required("status", Text),
    required("attempt", SmallInteger, default="1"),
    required("machine", Text),
    Column("asked_by", Text),
    Column("request", JSONB),
    Column("once", Text),  # a key under which the job is asked for only once
    required("quiet", Boolean, default="false"),  # it looked for work and found none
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
    Column("report_cancelled_by", Text),  # before the notifier had written it
    Column("claimed_at", Time),
    Column("started_at", Time),
    Column("finished_at", Time),
    Column("exit_code", Integer),
    Column("error", JSONB),
    Column("steps", JSONB),
    Index("run_occurrence", "job_id", "due_at", "scheduled", unique=True),
    partial_index(
        "run_ended",
        "job_id",
        "due_at",
        where="status IN ('RAN', 'SUCCESS', 'ERROR')",
        postgresql_include=["id", "status"],
    ),
    # Without it, the last success of a job that has long been failing lies behind all of its failures.
    partial_index("run_succeeded", "job_id", "finished_at", where=WHOLE_SUCCESS),
    partial_index("run_once", "job_id", "once", where="once IS NOT NULL", unique=True),
    partial_index("run_failed", "id", where="status = 'ERROR'"),
    partial_index("run_skipped", "id", where="status = 'SKIPPED'"),
    partial_index("run_on_machine", "machine", "id", where="finished_at IS NOT NULL"),
    partial_index("run_mailing", "id", where="status = 'RAN'"),
    partial_index("run_due", "machine", "queued_at", "run_order", "id", where="status = 'DUE'"),
    partial_index("run_active", "executor_id", where="status IN ('SPAWNED', 'STARTED', 'RUNNING')"),
    partial_index("run_waiting_job", "job_id", "wait_reason", where="status = 'WAITING'"),
    partial_index("run_waiting_locks", "queued_at", where="status = 'WAITING' AND cardinality(wants) > 1"),
    partial_index("run_waiting_time", "check_at", where="status = 'WAITING' AND check_at IS NOT NULL"),
    partial_index(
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
    required("run_id", BigInteger),
    Index("lock_run", "run_id"),
)

# Something that runs may be waiting for has changed. Written with the change, and taken by the next tick.
wake = Table("wake", metadata, id_column(), required("key", Text))

output = Table(
    "output",
    metadata,
    Column("run_id", BigInteger, primary_key=True),
    Column("attempt", SmallInteger, primary_key=True),
    Column("start", BigInteger, primary_key=True),
    required("size", Integer),
    required("past_cap", Boolean),
    required("deflated", LargeBinary),
)
