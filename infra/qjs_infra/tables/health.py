"""What services have had to complain of."""

from sqlalchemy import Column, Index, Table, Text

from qjs_infra.tables.columns import Time, id_column, metadata, required

# The latest warnings and errors of each machine and service, so that any console can show them.
complaint = Table(
    "complaint",
    metadata,
    id_column(),
    required("at", Time),
    required("about", Text),  # a service, or "machine:" and a machine's name
    Column("executor", Text),
    required("level", Text),
    required("message", Text),
    Index("complaint_about", "about", "id"),
)
