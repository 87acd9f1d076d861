"""Events, and what is sent because of them."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    Table,
    Text,
    Uuid,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from qjs_contracts.events import TROUBLES
from qjs_infra.tables.columns import Time, id_column, metadata, partial_index, required

# The outbox, the scheduler's log and, where there is an actor, the audit trail.
event = Table(
    "event",
    metadata,
    id_column(),
    required("uid", Uuid, default="gen_random_uuid()"),
    required("type", Text),
    required("at", Time),
    Column("job_id", BigInteger),
    Column("run_id", BigInteger),
    Column("machine", Text),
    Column("actor", Text),
    required("data", JSONB),
    required("urgent", Boolean, default="false"),  # a service waits for it, so it overtakes the others
    required("unpublished", Boolean, default="true"),
    required("unnoticed", Boolean, default="false"),
    # Readers of these two sort by all of their columns. By id alone, PostgreSQL may walk through the whole history.
    partial_index("event_unpublished", "urgent", "id", where="unpublished"),
    partial_index("event_unnoticed", "unnoticed", "id", where="unnoticed"),
    partial_index("event_run", "run_id", where="run_id IS NOT NULL"),
    partial_index("event_job", "job_id", "id", where="run_id IS NULL"),
    partial_index("event_of_machine", "machine", "id", where="run_id IS NULL AND job_id IS NULL"),
    partial_index("event_of_installation", "type", "id", where="run_id IS NULL AND job_id IS NULL"),
    partial_index("event_audit", "id", where="actor IS NOT NULL"),
    partial_index("event_actor", "actor", "id", where="actor IS NOT NULL"),
    partial_index("event_trouble", "id", where=TROUBLES),
    partial_index("event_about_job", "job_id", "id", where="job_id IS NOT NULL"),
    partial_index("event_notable", "job_id", "id", where=f"actor IS NOT NULL OR {TROUBLES}"),
)

# What people have been told about a trouble that goes on.
alert = Table(
    "alert",
    metadata,
    Column("topic", Text, primary_key=True),
    required("since", Time),
    required("seen", Integer),
    required("seen_at", Time),
    required("told", Integer),
    required("told_at", Time),
)

delivery = Table(
    "delivery",
    metadata,
    id_column(),
    required("uid", Uuid, default="gen_random_uuid()"),
    required("kind", Text),
    Column("run_id", BigInteger),
    required("recipient", Text),
    required("subject", Text),
    required("body", Text),
    Column("html", Text),
    required("files", ARRAY(BigInteger), default="'{}'"),
    Column("sender", Text),
    Column("reply_to", Text),
    Column("once", Text),
    required("status", Text, default="'pending'"),
    required("tries", Integer, default="0"),
    Column("answer", Text),
    required("made_at", Time),
    required("next_at", Time),
    Column("sent_at", Time),
    partial_index("delivery_pending", "next_at", "id", where="status = 'pending'"),
    partial_index("delivery_sent", "sent_at", where="sent_at IS NOT NULL"),
    partial_index("delivery_once", "once", where="once IS NOT NULL"),
    partial_index("delivery_unsent", "status", "id", where="status <> 'sent'"),
    Index("delivery_run", "run_id", "id"),
)

lan_mail = Table(
    "lan_mail",
    metadata,
    id_column(),
    required("user_key", Text),
    Column("run_id", BigInteger),
    required("subject", Text),
    required("body", Text),
    required("sent_at", Time),
    Column("read_at", Time),
    Column("archived_at", Time),
    Index("lan_mail_inbox", "user_key", "id"),
    partial_index("lan_mail_unread", "user_key", "id", where="read_at IS NULL"),
    partial_index("lan_mail_archived", "user_key", "id", where="archived_at IS NOT NULL"),
)
