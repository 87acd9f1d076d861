"""The first format."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "alert",
        sa.Column("topic", sa.Text(), nullable=False),
        sa.Column("since", sa.DateTime(timezone=True), nullable=False),
        sa.Column("seen", sa.Integer(), nullable=False),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("told", sa.Integer(), nullable=False),
        sa.Column("told_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("topic"),
    )
    op.create_table(
        "arrival",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("sender", sa.Text(), nullable=True),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_index("arrival_time", "arrival", ["at", "digest"])
    op.create_table(
        "batch",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("uid", sa.Uuid(), server_default=sa.text("gen_random_uuid()"), nullable=False),
        sa.Column("trigger", sa.Text(), nullable=False),
        sa.Column("frozen", postgresql.JSONB(), nullable=False),
        sa.Column("job_id", sa.BigInteger(), nullable=True),
        sa.Column("run_id", sa.BigInteger(), nullable=True),
        sa.Column("attempt", sa.SmallInteger(), nullable=True),
        sa.Column("step", sa.Integer(), nullable=True),
        sa.Column("load", sa.Text(), nullable=True),
        sa.Column("status", sa.Text(), server_default=sa.text("'opening'"), nullable=False),
        sa.Column("opened", sa.Integer(), server_default=sa.text("1"), nullable=False),
        sa.Column("stop", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("superseded", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("matches", sa.BigInteger(), nullable=True),
        sa.Column("done", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("failed", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.Column("summary", postgresql.JSONB(), nullable=True),
        sa.Column("effects_through", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("unpublished", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("made_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ended_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("batch_history", "batch", ["job_id", "id"])
    op.create_index("batch_job", "batch", ["job_id"], postgresql_where=sa.text("job_id IS NOT NULL AND NOT superseded"))
    op.create_index("batch_run", "batch", ["run_id", "id"], postgresql_where=sa.text("run_id IS NOT NULL"))
    op.create_index(
        "batch_under_way", "batch", ["id"], postgresql_where=sa.text("status IN ('opening', 'applying', 'closing')")
    )
    op.create_index("batch_unpublished", "batch", ["id"], postgresql_where=sa.text("unpublished"))
    op.create_table(
        "complaint",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("about", sa.Text(), nullable=False),
        sa.Column("executor", sa.Text(), nullable=True),
        sa.Column("level", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("complaint_about", "complaint", ["about", "id"])
    op.create_table(
        "delivery",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("uid", sa.Uuid(), server_default=sa.text("gen_random_uuid()"), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=True),
        sa.Column("recipient", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("html", sa.Text(), nullable=True),
        sa.Column("files", postgresql.ARRAY(sa.BigInteger()), server_default=sa.text("'{}'"), nullable=False),
        sa.Column("sender", sa.Text(), nullable=True),
        sa.Column("reply_to", sa.Text(), nullable=True),
        sa.Column("once", sa.Text(), nullable=True),
        sa.Column("status", sa.Text(), server_default=sa.text("'pending'"), nullable=False),
        sa.Column("tries", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("answer", sa.Text(), nullable=True),
        sa.Column("made_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("next_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("sent_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("delivery_once", "delivery", ["once"], postgresql_where=sa.text("once IS NOT NULL"))
    op.create_index("delivery_pending", "delivery", ["next_at", "id"], postgresql_where=sa.text("status = 'pending'"))
    op.create_index("delivery_run", "delivery", ["run_id", "id"])
    op.create_index("delivery_sent", "delivery", ["sent_at"], postgresql_where=sa.text("sent_at IS NOT NULL"))
    op.create_index("delivery_unsent", "delivery", ["status", "id"], postgresql_where=sa.text("status <> 'sent'"))
    op.create_table(
        "document_batch",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("descr", sa.Text(), nullable=False),
        sa.Column("leg_state", sa.Text(), nullable=True),
        sa.Column("byuser", sa.Text(), nullable=False),
        sa.Column("pcname", sa.Text(), nullable=False),
        sa.Column("timestart", sa.DateTime(timezone=True), nullable=False),
        sa.Column("timeend", sa.DateTime(timezone=True), nullable=True),
        sa.Column("sealed", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("pdffolder", sa.Text(), nullable=True),
        sa.Column("to_printer", sa.Text(), nullable=True),
        sa.Column("bundle", sa.Text(), nullable=True),
        sa.Column("totals", postgresql.JSONB(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "document_batch_unfinished", "document_batch", ["code"], postgresql_where=sa.text("timeend IS NULL")
    )
    op.create_table(
        "edit",
        sa.Column("entry", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("made_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("entry", "key"),
    )
    op.create_table(
        "errand",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("request", postgresql.JSONB(), nullable=False),
        sa.Column("asked_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("answer", postgresql.JSONB(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("errand_open", "errand", ["id"], postgresql_where=sa.text("answer IS NULL"))
    op.create_table(
        "event",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("uid", sa.Uuid(), server_default=sa.text("gen_random_uuid()"), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("job_id", sa.BigInteger(), nullable=True),
        sa.Column("run_id", sa.BigInteger(), nullable=True),
        sa.Column("machine", sa.Text(), nullable=True),
        sa.Column("actor", sa.Text(), nullable=True),
        sa.Column("data", postgresql.JSONB(), nullable=False),
        sa.Column("urgent", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("unpublished", sa.Boolean(), server_default=sa.text("true"), nullable=False),
        sa.Column("unnoticed", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("event_about_job", "event", ["job_id", "id"], postgresql_where=sa.text("job_id IS NOT NULL"))
    op.create_index("event_actor", "event", ["actor", "id"], postgresql_where=sa.text("actor IS NOT NULL"))
    op.create_index("event_audit", "event", ["id"], postgresql_where=sa.text("actor IS NOT NULL"))
    op.create_index("event_job", "event", ["job_id", "id"], postgresql_where=sa.text("run_id IS NULL"))
    op.create_index(
        "event_notable",
        "event",
        ["job_id", "id"],
        postgresql_where=sa.text(
            "actor IS NOT NULL OR type ~ 'Failed|Silent|Retrying|Slow|Late$|Broken|SetAside|Jumped|Refused'"
        ),
    )
    op.create_index(
        "event_of_installation", "event", ["type", "id"], postgresql_where=sa.text("run_id IS NULL AND job_id IS NULL")
    )
    op.create_index(
        "event_of_machine", "event", ["machine", "id"], postgresql_where=sa.text("run_id IS NULL AND job_id IS NULL")
    )
    op.create_index("event_run", "event", ["run_id"], postgresql_where=sa.text("run_id IS NOT NULL"))
    op.create_index(
        "event_trouble",
        "event",
        ["id"],
        postgresql_where=sa.text("type ~ 'Failed|Silent|Retrying|Slow|Late$|Broken|SetAside|Jumped|Refused'"),
    )
    op.create_index("event_unnoticed", "event", ["unnoticed", "id"], postgresql_where=sa.text("unnoticed"))
    op.create_index("event_unpublished", "event", ["urgent", "id"], postgresql_where=sa.text("unpublished"))
    op.create_table(
        "file",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("made_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("record_type", sa.Text(), nullable=True),
        sa.Column("record_id", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "file_record", "file", ["record_type", "record_id"], postgresql_where=sa.text("record_type IS NOT NULL")
    )
    op.create_index("file_run", "file", ["run_id", "name"], unique=True)
    op.create_table(
        "guess",
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("wrong", sa.Integer(), nullable=False),
        sa.Column("next_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_index("guess_age", "guess", ["next_at"])
    op.create_table(
        "incoming_file",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("uploaded_by", sa.Text(), nullable=True),
        sa.Column("step", sa.Integer(), nullable=True),
        sa.Column("digest", sa.Text(), nullable=True),
        sa.Column("outcome", sa.Text(), nullable=True),
        sa.Column("counts", postgresql.JSONB(), nullable=True),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.Column("sheet", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("incoming_file_run", "incoming_file", ["run_id", "step", "name", "digest"], unique=True)
    op.create_index(
        "incoming_file_upload",
        "incoming_file",
        ["uploaded_by", "id"],
        postgresql_where=sa.text("uploaded_by IS NOT NULL"),
    )
    op.create_table(
        "job",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("revision_id", sa.BigInteger(), nullable=False),
        sa.Column("run_order", sa.SmallInteger(), nullable=False),
        sa.Column("active", sa.Boolean(), nullable=False),
        sa.Column("active_since", sa.DateTime(timezone=True), nullable=False),
        sa.Column("at_startup", sa.Boolean(), nullable=False),
        sa.Column("notable_only", sa.Boolean(), nullable=False),
        sa.Column("next_run", sa.DateTime(timezone=True), nullable=True),
        sa.Column("unfired_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("hold_reason", sa.Text(), nullable=True),
        sa.Column("hold_by", sa.Text(), nullable=True),
        sa.Column("hold_since", sa.DateTime(timezone=True), nullable=True),
        sa.Column("released_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("failing", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("deleted_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("job_at_startup", "job", ["id"], postgresql_where=sa.text("at_startup"))
    op.create_index("job_ever_called", "job", ["key"])
    op.create_index("job_key", "job", ["key"], unique=True, postgresql_where=sa.text("deleted_at IS NULL"))
    op.create_index(
        "job_next", "job", ["next_run", "run_order", "id"], postgresql_where=sa.text("next_run IS NOT NULL")
    )
    op.create_index("job_notable_only", "job", ["id"], postgresql_where=sa.text("notable_only"))
    op.create_index(
        "job_stopped",
        "job",
        ["failing", "hold_since"],
        postgresql_where=sa.text("active AND (failing OR hold_reason <> 'ONE-TIME')"),
    )
    op.create_table(
        "lan_mail",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("user_key", sa.Text(), nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=True),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("sent_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("read_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("archived_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "lan_mail_archived", "lan_mail", ["user_key", "id"], postgresql_where=sa.text("archived_at IS NOT NULL")
    )
    op.create_index("lan_mail_inbox", "lan_mail", ["user_key", "id"])
    op.create_index("lan_mail_unread", "lan_mail", ["user_key", "id"], postgresql_where=sa.text("read_at IS NULL"))
    op.create_table(
        "lock",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_index("lock_run", "lock", ["run_id"])
    op.create_table(
        "machine",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("online_since", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "output",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("attempt", sa.SmallInteger(), nullable=False),
        sa.Column("start", sa.BigInteger(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("past_cap", sa.Boolean(), nullable=False),
        sa.Column("deflated", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "attempt", "start"),
    )
    op.create_table(
        "person",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("added_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("signed_in_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("password", sa.Text(), nullable=True),
        sa.Column("provider", sa.Text(), nullable=True),
        sa.Column("subject", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("person_subject", "person", ["subject"], unique=True)
    op.create_table(
        "process",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("service", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("machine", sa.Text(), nullable=True),
        sa.Column("slots", sa.Integer(), nullable=True),
        sa.Column("credential_id", sa.BigInteger(), nullable=True),
        sa.Column("run_id", sa.BigInteger(), nullable=True),
        sa.Column("tools", postgresql.ARRAY(sa.Text()), server_default=sa.text("'{}'"), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("pid", sa.Integer(), nullable=False),
        sa.Column("metrics_url", sa.Text(), nullable=False),
        sa.Column("lease", sa.Interval(), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("renewed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ended_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("clock_ahead", sa.Double(), nullable=True),
        sa.Column("troubles", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("process_alive", "process", ["service"], postgresql_where=sa.text("ended_at IS NULL"))
    op.create_table(
        "refresh_token",
        sa.Column("identity", sa.Text(), nullable=False),
        sa.Column("sealed", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("identity"),
    )
    op.create_table(
        "rule",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("trigger", sa.Text(), nullable=False),
        sa.Column("active", sa.Boolean(), nullable=False),
        sa.Column("definition", postgresql.JSONB(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("made_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("rule_trigger", "rule", ["trigger"])
    op.create_table(
        "run",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("job_id", sa.BigInteger(), nullable=False),
        sa.Column("revision_id", sa.BigInteger(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("scheduled", sa.Boolean(), nullable=True),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("queued_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("run_order", sa.SmallInteger(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("attempt", sa.SmallInteger(), server_default=sa.text("1"), nullable=False),
        sa.Column("machine", sa.Text(), nullable=False),
        sa.Column("asked_by", sa.Text(), nullable=True),
        sa.Column("request", postgresql.JSONB(), nullable=True),
        sa.Column("once", sa.Text(), nullable=True),
        sa.Column("quiet", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("cause", sa.Text(), nullable=True),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.Column("wait_reason", sa.Text(), nullable=True),
        sa.Column("wait_key", sa.Text(), nullable=True),
        sa.Column("wants", postgresql.ARRAY(sa.Text()), nullable=True),
        sa.Column("check_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("retry_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("start_by", sa.DateTime(timezone=True), nullable=True),
        sa.Column("alert_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("executor_id", sa.BigInteger(), nullable=True),
        sa.Column("slot", sa.Integer(), nullable=True),
        sa.Column("pid", sa.Integer(), nullable=True),
        sa.Column("stop_by", sa.Text(), nullable=True),
        sa.Column("report_cancelled_by", sa.Text(), nullable=True),
        sa.Column("claimed_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("exit_code", sa.Integer(), nullable=True),
        sa.Column("error", postgresql.JSONB(), nullable=True),
        sa.Column("steps", postgresql.JSONB(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "run_active", "run", ["executor_id"], postgresql_where=sa.text("status IN ('SPAWNED', 'STARTED', 'RUNNING')")
    )
    op.create_index(
        "run_due", "run", ["machine", "queued_at", "run_order", "id"], postgresql_where=sa.text("status = 'DUE'")
    )
    op.create_index(
        "run_ended",
        "run",
        ["job_id", "due_at"],
        postgresql_where=sa.text("status IN ('RAN', 'SUCCESS', 'ERROR')"),
        postgresql_include=["id", "status"],
    )
    op.create_index("run_failed", "run", ["id"], postgresql_where=sa.text("status = 'ERROR'"))
    op.create_index("run_mailing", "run", ["id"], postgresql_where=sa.text("status = 'RAN'"))
    op.create_index("run_occurrence", "run", ["job_id", "due_at", "scheduled"], unique=True)
    op.create_index("run_on_machine", "run", ["machine", "id"], postgresql_where=sa.text("finished_at IS NOT NULL"))
    op.create_index("run_once", "run", ["job_id", "once"], unique=True, postgresql_where=sa.text("once IS NOT NULL"))
    op.create_index("run_skipped", "run", ["id"], postgresql_where=sa.text("status = 'SKIPPED'"))
    op.create_index(
        "run_succeeded",
        "run",
        ["job_id", "finished_at"],
        postgresql_where=sa.text("status = 'SUCCESS' AND (request IS NULL OR NOT request ? 'steps')"),
    )
    op.create_index("run_waiting_job", "run", ["job_id", "wait_reason"], postgresql_where=sa.text("status = 'WAITING'"))
    op.create_index(
        "run_waiting_key",
        "run",
        ["wait_key", "queued_at", "run_order", "id"],
        postgresql_where=sa.text("status = 'WAITING' AND wait_key IS NOT NULL"),
    )
    op.create_index(
        "run_waiting_locks",
        "run",
        ["queued_at"],
        postgresql_where=sa.text("status = 'WAITING' AND cardinality(wants) > 1"),
    )
    op.create_index(
        "run_waiting_time", "run", ["check_at"], postgresql_where=sa.text("status = 'WAITING' AND check_at IS NOT NULL")
    )
    op.create_table(
        "scheduler",
        sa.Column("installation", sa.Uuid(), server_default=sa.text("gen_random_uuid()"), nullable=False),
        sa.Column("routines", sa.Text(), nullable=False),
        sa.Column("configuration", postgresql.JSONB(), nullable=False),
        sa.Column(
            "machines", postgresql.JSONB(), sa.Computed("configuration -> 'machines'", persisted=True), nullable=True
        ),
        sa.Column(
            "webhooks", postgresql.JSONB(), sa.Computed("configuration -> 'webhooks'", persisted=True), nullable=True
        ),
        sa.Column("ticked_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("gap_from", sa.DateTime(timezone=True), nullable=True),
        sa.Column("gap_to", sa.DateTime(timezone=True), nullable=True),
        sa.Column("gap_after_run", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("installation"),
    )
    op.create_table(
        "secret",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("sealed", sa.Text(), nullable=False),
        sa.Column("set_by", sa.Text(), nullable=False),
        sa.Column("set_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "slot_count",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("slots", sa.Integer(), nullable=False),
        sa.Column("started_with", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "subscriber",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("login", sa.Text(), nullable=False),
        sa.Column("password_hash", sa.Text(), nullable=False),
        sa.Column("patterns", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.Column("max_messages", sa.Integer(), nullable=False),
        sa.Column("added_by", sa.Text(), nullable=False),
        sa.Column("added_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("on_broker", sa.Boolean(), server_default=sa.text("true"), nullable=False),
        sa.Column("read_up_to", sa.DateTime(timezone=True), nullable=False),
        sa.Column("waiting", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("consumers", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("dropped_since", sa.DateTime(timezone=True), nullable=True),
        sa.Column("trouble", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "switch",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("since", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "transferred",
        sa.Column("route", sa.Text(), nullable=False),
        sa.Column("item", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("draft", sa.Text(), nullable=True),
        sa.Column("finished", sa.Boolean(), nullable=False),
        sa.Column("job_id", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("route", "item", "digest"),
    )
    op.create_index("transferred_draft", "transferred", ["draft"], postgresql_where=sa.text("draft IS NOT NULL"))
    op.create_index(
        "transferred_lately", "transferred", ["job_id", "route", "at"], postgresql_where=sa.text("draft IS NOT NULL")
    )
    op.create_table(
        "wake",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "credential",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("machine", sa.Text(), nullable=True),
        sa.Column("person_key", sa.Text(), nullable=True),
        sa.Column("issued_by", sa.Text(), nullable=False),
        sa.Column("issued_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("revoked_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["person_key"], ["person.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("credential_digest", "credential", ["digest"], unique=True)
    op.create_table(
        "dependency",
        sa.Column("child_id", sa.BigInteger(), nullable=False),
        sa.Column("parent_id", sa.BigInteger(), nullable=False),
        sa.Column("triggers", sa.Boolean(), nullable=False),
        sa.Column("fresh", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.ForeignKeyConstraint(
            ["child_id"],
            ["job.id"],
        ),
        sa.ForeignKeyConstraint(
            ["parent_id"],
            ["job.id"],
        ),
        sa.PrimaryKeyConstraint("child_id", "parent_id"),
    )
    op.create_index("dependency_parent", "dependency", ["parent_id"])
    op.create_table(
        "document",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("batch_id", sa.BigInteger(), nullable=False),
        sa.Column("task", sa.Text(), nullable=False),
        sa.Column("settled", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("ourfile", sa.Text(), nullable=False),
        sa.Column("taskcode", sa.Text(), nullable=False),
        sa.Column("leg_state", sa.Text(), nullable=True),
        sa.Column("taskerror", sa.Text(), nullable=True),
        sa.Column("error_desc", sa.Text(), nullable=True),
        sa.Column("error_det", sa.Text(), nullable=True),
        sa.Column("doc_codes", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.Column("files", postgresql.ARRAY(sa.BigInteger()), server_default=sa.text("'{}'"), nullable=False),
        sa.Column("timestart", sa.DateTime(timezone=True), nullable=False),
        sa.Column("timeend", sa.DateTime(timezone=True), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("pdffile", sa.Text(), nullable=True),
        sa.Column("print_job", sa.Text(), nullable=True),
        sa.Column("printed", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("qa_user", sa.Text(), nullable=True),
        sa.Column("qa_date", sa.DateTime(timezone=True), nullable=True),
        sa.Column("qa_passed", sa.Boolean(), nullable=True),
        sa.Column("qa_reason", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["batch_id"],
            ["document_batch.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("document_account", "document", ["ourfile"])
    op.create_index(
        "document_error", "document", ["batch_id", "id"], postgresql_where=sa.text("error_desc IS NOT NULL")
    )
    op.create_index("document_failed_qa", "document", ["batch_id", "id"], postgresql_where=sa.text("NOT qa_passed"))
    op.create_index(
        "document_for_qa",
        "document",
        ["batch_id", "id"],
        postgresql_where=sa.text("qa_passed IS NULL AND cardinality(files) > 0"),
    )
    op.create_index("document_order", "document", ["batch_id", "id"])
    op.create_index("document_passed_qa", "document", ["batch_id", "id"], postgresql_where=sa.text("qa_passed"))
    op.create_index("document_task", "document", ["batch_id", "task"], unique=True)
    op.create_index("document_unsettled", "document", ["taskcode"], postgresql_where=sa.text("NOT settled"))
    op.create_table(
        "fallback",
        sa.Column("parent_id", sa.BigInteger(), nullable=False),
        sa.Column("child_id", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["child_id"],
            ["job.id"],
        ),
        sa.ForeignKeyConstraint(
            ["parent_id"],
            ["job.id"],
        ),
        sa.PrimaryKeyConstraint("parent_id", "child_id"),
    )
    op.create_index("fallback_child", "fallback", ["child_id"])
    op.create_table(
        "file_piece",
        sa.Column("file_id", sa.BigInteger(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("deflated", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["file_id"], ["file.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("file_id", "number"),
    )
    op.create_table(
        "listing",
        sa.Column("job_id", sa.BigInteger(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("group_name", sa.Text(), nullable=True),
        sa.Column("machine", sa.Text(), nullable=False),
        sa.Column("schedule", sa.Text(), nullable=False),
        sa.Column("daily", sa.Boolean(), nullable=False),
        sa.Column("frequent", sa.Boolean(), nullable=False),
        sa.Column("description_key", sa.Text(collation="C"), nullable=False),
        sa.Column("group_key", sa.Text(collation="C"), nullable=True),
        sa.Column("machine_key", sa.Text(collation="C"), nullable=False),
        sa.Column("users", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.Column("words", sa.Text(collation="C"), nullable=False),
        sa.ForeignKeyConstraint(
            ["job_id"],
            ["job.id"],
        ),
        sa.PrimaryKeyConstraint("job_id"),
    )
    op.create_index("listing_description", "listing", ["description_key", "job_id"])
    op.create_index("listing_frequent", "listing", ["job_id"], postgresql_where=sa.text("frequent"))
    op.create_index("listing_group", "listing", ["group_key", "job_id"])
    op.create_index("listing_machine", "listing", ["machine_key", "job_id"])
    op.create_index(
        "listing_users", "listing", ["users"], postgresql_using="gin", postgresql_with={"fastupdate": "off"}
    )
    op.create_table(
        "mark",
        sa.Column("job_id", sa.BigInteger(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("value", postgresql.JSONB(), nullable=False),
        sa.ForeignKeyConstraint(
            ["job_id"],
            ["job.id"],
        ),
        sa.PrimaryKeyConstraint("job_id", "key"),
    )
    op.create_index("mark_work", "mark", ["job_id"], postgresql_where=sa.text("value ? 'work'"))
    op.create_table(
        "replay",
        sa.Column("subscriber", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("since", sa.DateTime(timezone=True), nullable=False),
        sa.Column("after_id", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("after_match", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("last_id", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(["subscriber"], ["subscriber.name"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("subscriber", "source"),
    )
    op.create_table(
        "revision",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("job_id", sa.BigInteger(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("made_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("definition", postgresql.JSONB(), nullable=False),
        sa.Column("work", postgresql.JSONB(), nullable=True),
        sa.Column("machine", sa.Text(), nullable=False),
        sa.Column("secrets", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.Column("retry_delays", postgresql.ARRAY(sa.Double()), nullable=False),
        sa.Column("slow_after", sa.Interval(), nullable=False),
        sa.Column("late_after", sa.Interval(), nullable=False),
        sa.Column("notifies", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["job_id"],
            ["job.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("revision_number", "revision", ["job_id", "number"], unique=True)
    op.create_index(
        "revision_scanning",
        "revision",
        ["job_id"],
        postgresql_where=sa.text("coalesce(work, definition -> 'steps') @? '$[*].qfilestep'"),
    )
    op.create_index("revision_watching", "revision", ["job_id"], postgresql_where=sa.text("definition ? 'watch'"))
    op.create_table(
        "session",
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("person_key", sa.Text(), nullable=False),
        sa.Column("is_link", sa.Boolean(), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["person_key"], ["person.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_table(
        "token",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("person_key", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("issued_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("scope", sa.Text(), server_default=sa.text("'full'"), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("revoked_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["person_key"], ["person.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("token_digest", "token", ["digest"], unique=True)
    op.create_index("token_person", "token", ["person_key"])
