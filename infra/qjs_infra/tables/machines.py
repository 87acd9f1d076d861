"""The credentials of executors that go through the console, and the slots that people have given to executors."""

from sqlalchemy import Column, ForeignKey, Index, Integer, LargeBinary, Table, Text

from qjs_infra.tables.columns import Time, id_column, metadata, required

# A machine's, or a ticket for one run on a person's own computer. A ticket goes when that computer leaves.
credential = Table(
    "credential",
    metadata,
    id_column(),
    required("digest", LargeBinary),
    Column("machine", Text),
    Column("person_key", Text, ForeignKey("person.key", ondelete="CASCADE")),
    required("issued_by", Text),
    required("issued_at", Time),
    Column("revoked_at", Time),
    Index("credential_digest", "digest", unique=True),
)

# By the executor's name in lower case. It holds until the executor is started with another --slots.
slot_count = Table(
    "slot_count",
    metadata,
    Column("name", Text, primary_key=True),
    required("slots", Integer),
    required("started_with", Integer),
)
