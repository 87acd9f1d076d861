"""What lists of jobs show, sort and search by. The console writes it with each revision."""

from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Index, Integer, Table, Text
from sqlalchemy.dialects.postgresql import ARRAY

from qjs_infra.tables.columns import metadata, partial_index, required

_Key = Text(collation="C")

# Apart from `job`, whose every index is written each time that a job fires.
listing = Table(
    "listing",
    metadata,
    Column("job_id", BigInteger, ForeignKey("job.id"), primary_key=True),
    required("revision", Integer),
    required("description", Text),
    Column("group_name", Text),
    required("machine", Text),
    required("schedule", Text),  # in words
    required("daily", Boolean),
    required("frequent", Boolean),
    # In lower case.
    required("description_key", _Key),
    Column("group_key", _Key),
    required("machine_key", _Key),
    required("users", ARRAY(Text)),
    required("words", _Key),
    Index("listing_description", "description_key", "job_id"),
    Index("listing_group", "group_key", "job_id"),
    Index("listing_machine", "machine_key", "job_id"),
    partial_index("listing_frequent", "job_id", where="frequent"),
    Index("listing_users", "users", postgresql_using="gin", postgresql_with={"fastupdate": "off"}),
)
