"""The files that runs keep, and what jobs remember of their work."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
)
from sqlalchemy.dialects.postgresql import JSONB

from qjs_infra.tables.columns import Time, id_column, metadata, partial_index, required

file = Table(
    "file",
    metadata,
    id_column(),
    required("run_id", BigInteger),
    required("name", Text),
    required("size", BigInteger),
    required("made_at", Time),
    required("role", Text),  # attachment, html, text or private
    Column("record_type", Text),
    Column("record_id", Text),
    Index("file_run", "run_id", "name", unique=True),
    partial_index("file_record", "record_type", "record_id", where="record_type IS NOT NULL"),
)

file_piece = Table(
    "file_piece",
    metadata,
    Column("file_id", BigInteger, ForeignKey("file.id", ondelete="CASCADE"), primary_key=True),
    Column("number", Integer, primary_key=True),
    required("deflated", LargeBinary),
)

# What a job remembers from run to run.
mark = Table(
    "mark",
    metadata,
    Column("job_id", BigInteger, ForeignKey("job.id"), primary_key=True),
    Column("key", Text, primary_key=True),
    required("value", JSONB),
    partial_index("mark_work", "job_id", where="value ? 'work'"),
)

# The last time that a file with this content came in.
arrival = Table(
    "arrival",
    metadata,
    Column("digest", Text, primary_key=True),
    required("name", Text),
    required("source", Text),
    Column("sender", Text),
    required("at", Time),
    Index("arrival_time", "at", "digest"),
)

# What became of an incoming file. It goes with its run.
incoming_file = Table(
    "incoming_file",
    metadata,
    id_column(),
    required("run_id", BigInteger),
    required("name", Text),
    Column("uploaded_by", Text),
    Column("step", Integer),  # from here on they are empty for an upload that no step has taken
    Column("digest", Text),
    Column("outcome", Text),
    Column("counts", JSONB),
    Column("detail", Text),
    Column("sheet", Text),  # the name of the run's file that lists its problems
    Index("incoming_file_run", "run_id", "step", "name", "digest", unique=True),
    partial_index("incoming_file_upload", "uploaded_by", "id", where="uploaded_by IS NOT NULL"),
)

# A file or a mail that has gone along a route, such as from a server's folder to one of ours. Never pruned.
transferred = Table(
    "transferred",
    metadata,
    Column("route", Text, primary_key=True),
    Column("item", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("draft", Text),  # the hidden name under which it was written
    required("finished", Boolean),
    required("job_id", BigInteger),
    required("at", Time),
    partial_index("transferred_draft", "draft", where="draft IS NOT NULL"),
    partial_index("transferred_lately", "job_id", "route", "at", where="draft IS NOT NULL"),
)
