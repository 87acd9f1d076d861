"""What services have had to complain of, and the indexes by which a machine's or a service's events are found."""

from sqlalchemy import Column, Index, Table, Text, text

from qjs_infra.tables.columns import Time, id_column, metadata, required
from qjs_infra.tables.notices import event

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

_OF_NO_JOB = text("run_id IS NULL AND job_id IS NULL")
Index("event_of_machine", event.c.machine, event.c.id, postgresql_where=_OF_NO_JOB)
Index("event_of_installation", event.c.type, event.c.id, postgresql_where=_OF_NO_JOB)
