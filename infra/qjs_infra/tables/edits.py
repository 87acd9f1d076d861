"""Changes that were made in the console, and that no file has caught up with."""

from sqlalchemy import Column, Table, Text

from qjs_infra.tables.columns import Time, metadata, required

edit = Table(
    "edit",
    metadata,
    Column("entry", Text, primary_key=True),  # such as "rules:review-idle", or "jobs:12"
    Column("key", Text, primary_key=True),
    required("author", Text),
    required("made_at", Time),
)
