"""Changes that were made in the console and that no file has caught up with, and the names that were deleted."""

from sqlalchemy import Column, Table, Text

from qjs_infra.tables.columns import Time, metadata, required

edit = Table(
    "edit",
    metadata,
    Column("entry", Text, primary_key=True),  # such as "rules:review-idle", "jobs:12" or "gone:jobs:night"
    Column("key", Text, primary_key=True),
    required("author", Text),
    required("made_at", Time),
)
