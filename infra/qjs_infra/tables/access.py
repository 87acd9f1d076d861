"""People, tokens and secrets."""

from sqlalchemy import (
    Boolean,
    Column,
    ForeignKey,
    Index,
    Integer,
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
    Column("signed_in_at", Time),
    Column("password", Text),  # an Argon2 hash
    Column("provider", Text),  # the identity provider that they sign in with, in place of a password
    Column("subject", LargeBinary),  # a digest of their account there, from their first sign-in
    Index("person_subject", "subject", unique=True),
)

token = Table(
    "token",
    metadata,
    id_column(),
    required("person_key", Text, ForeignKey("person.key", ondelete="CASCADE")),
    required("label", Text),
    required("digest", LargeBinary),
    required("issued_at", Time),
    required("scope", Text, default="'full'"),
    Column("expires_at", Time),
    Column("revoked_at", Time),
    Index("token_person", "person_key"),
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

# Wrong passwords, counted against a name, an address or a browser.
guess = Table(
    "guess",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    required("wrong", Integer),
    required("next_at", Time),
    Index("guess_age", "next_at"),
)
