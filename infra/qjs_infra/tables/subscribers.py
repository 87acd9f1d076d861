"""Outside systems that have a queue of events, and the history that is being sent to them again."""

from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Integer, Table, Text
from sqlalchemy.dialects.postgresql import ARRAY

from qjs_infra.tables.columns import Time, metadata, required

# All that is needed to make its user and its queue again on a broker that has lost them.
subscriber = Table(
    "subscriber",
    metadata,
    Column("name", Text, primary_key=True),
    required("login", Text),
    required("password_hash", Text),
    required("patterns", ARRAY(Text)),
    required("max_messages", Integer),
    required("added_by", Text),
    required("added_at", Time),
    required("on_broker", Boolean, default="true"),
    required("read_up_to", Time),  # every earlier event has left its queue
    # As a dispatcher last found it.
    required("waiting", Integer, default="0"),
    required("consumers", Integer, default="0"),
    required("seen_at", Time),
    Column("dropped_since", Time),  # its queue has been full, so events from this time on may be missing
    Column("trouble", Text),
)

replay = Table(
    "replay",
    metadata,
    Column("subscriber", Text, ForeignKey("subscriber.name", ondelete="CASCADE"), primary_key=True),
    Column("source", Text, primary_key=True),  # the table that it goes through: event or batch
    required("since", Time),
    required("after_id", BigInteger, default="0"),
    required("after_match", BigInteger, default="0"),  # within the batch that follows after_id
    Column("last_id", BigInteger),  # set when it begins; what comes later reaches the queue by itself
)
