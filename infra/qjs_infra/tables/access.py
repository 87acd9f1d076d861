"""People, tokens and secrets."""

from sqlalchemy import (
    Boolean,
    Column,
    ForeignKey,
    Index,
    LargeBinary,
    Table,
    Text,
)

from qjs_infra.tables.columns import Time, id_column, metadata, required

secret = Table(
    "secret",
    metadata,
    Column("name", Text, primary_key=True),
    required("sealed", Text),
    required("set_by", Text),
    required("set_at", Time),
)

refresh_token = Table("refresh_token", metadata, Column("identity", Text, primary_key=True), required("sealed", Text))

person = Table(
    "person",
    metadata,
    Column("key", Text, primary_key=True),
    required("name", Text),
    required("role", Text),
    required("added_at", Time),
)

token = Table(
    "token",
    metadata,
    id_column(),
    required("person_key", Text, ForeignKey("person.key", ondelete="CASCADE")),
    required("label", Text),
    required("digest", LargeBinary),
    required("issued_at", Time),
    Column("revoked_at", Time),
    Index("token_digest", "digest", unique=True),
)

# A browser that is signed in, or a one-time link that would sign one in.
session = Table(
    "session",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    required("person_key", Text, ForeignKey("person.key", ondelete="CASCADE")),
    required("is_link", Boolean),
    required("expires_at", Time),
)
