"""Rules, their batches, and batch documents."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    SmallInteger,
    Table,
    Text,
    Uuid,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from qjs_infra.tables.columns import Time, id_column, metadata, partial_index, required

rule = Table(
    "rule",
    metadata,
    Column("key", Text, primary_key=True),
    required("name", Text),
    required("trigger", Text),
    required("active", Boolean),
    required("definition", JSONB),
    required("author", Text),
    required("made_at", Time),
    Index("rule_trigger", "trigger"),
)

# One pass of a trigger's rules over accounts. Its matches and its ledger are in the firm's database, under `uid`.
batch = Table(
    "batch",
    metadata,
    id_column(),
    required("uid", Uuid, default="gen_random_uuid()"),
    required("trigger", Text),
    required("frozen", JSONB),  # the scan, the rules, `accounts` and the zone, as they were at `made_at`
    Column("job_id", BigInteger),  # these four are empty for a batch of changed fields
    Column("run_id", BigInteger),
    Column("attempt", SmallInteger),
    Column("step", Integer),
    Column("load", Text),  # the key of the loaded file that it follows
    required("status", Text, default="'opening'"),
    required("opened", Integer, default="1"),  # how often, so that work on an earlier opening cannot end this one
    required("stop", Boolean, default="false"),
    required("superseded", Boolean, default="false"),
    Column("matches", BigInteger),
    required("done", BigInteger, default="0"),
    required("failed", BigInteger, default="0"),
    Column("detail", Text),
    Column("summary", JSONB),
    required("effects_through", BigInteger, default="0"),  # the last ledger entry whose mail and requests have gone out
    required("unpublished", Boolean, default="false"),
    required("made_at", Time),
    Column("ended_at", Time),
    partial_index("batch_under_way", "id", where="status IN ('opening', 'applying', 'closing')"),
    partial_index("batch_unpublished", "id", where="unpublished"),
    Index("batch_history", "job_id", "id"),
    partial_index("batch_run", "run_id", "id", where="run_id IS NOT NULL"),
    partial_index("batch_job", "job_id", where="job_id IS NOT NULL AND NOT superseded"),
)

# One batch of a task group's documents. It is never pruned, like the PDFs that it filed.
document_batch = Table(
    "document_batch",
    metadata,
    id_column(),
    required("run_id", BigInteger),  # the last run that worked on it
    required("code", Text),
    required("descr", Text),
    Column("leg_state", Text),
    required("byuser", Text),
    required("pcname", Text),
    required("timestart", Time),
    Column("timeend", Time),
    required("sealed", Boolean, default="false"),  # its PDFs are being sent on, so it takes no more tasks
    Column("pdffolder", Text),
    Column("to_printer", Text),
    Column("bundle", Text),
    Column("totals", JSONB),  # of its documents, once it has ended
    partial_index("document_batch_unfinished", "code", where="timeend IS NULL"),
)

# What became of one task in such a batch.
document = Table(
    "document",
    metadata,
    id_column(),
    required("batch_id", BigInteger, ForeignKey("document_batch.id")),
    required("task", Text),  # a digest that finds the task in the firm's table
    required("settled", Boolean, default="false"),  # the firm's database is known to have its side of this
    required("ourfile", Text),
    required("taskcode", Text),
    Column("leg_state", Text),
    Column("taskerror", Text),
    Column("error_desc", Text),
    Column("error_det", Text),
    required("doc_codes", ARRAY(Text)),
    required("files", ARRAY(BigInteger), default="'{}'"),
    required("timestart", Time),
    required("timeend", Time),
    required("seconds", Double),
    Column("pdffile", Text),
    Column("print_job", Text),
    required("printed", Boolean, default="false"),
    Column("qa_user", Text),
    Column("qa_date", Time),
    Column("qa_passed", Boolean),
    Column("qa_reason", Text),
    Index("document_task", "batch_id", "task", unique=True),
    Index("document_account", "ourfile"),
    Index("document_order", "batch_id", "id"),
    partial_index("document_for_qa", "batch_id", "id", where="qa_passed IS NULL AND cardinality(files) > 0"),
    partial_index("document_passed_qa", "batch_id", "id", where="qa_passed"),
    partial_index("document_failed_qa", "batch_id", "id", where="NOT qa_passed"),
    partial_index("document_error", "batch_id", "id", where="error_desc IS NOT NULL"),
    partial_index("document_unsettled", "taskcode", where="NOT settled"),
)

# What the console asks of another service, and its answer.
errand = Table(
    "errand",
    metadata,
    id_column(),
    required("kind", Text),
    required("request", JSONB),
    required("asked_at", Time),
    Column("answer", JSONB),
    partial_index("errand_open", "id", where="answer IS NULL"),
)
