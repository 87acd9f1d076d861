"""A batch's row in the scheduler's database, and its chunks in the firm's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_infra.database import Record, execute, fetch, fetch_value
from qjs_qfilestep.firm import Connection
from qjs_qfilestep.rules.matches import Matches
from qjs_qfilestep.rules.rulebook import Frozen

# A batch may change accounts only while its run is under way, on an executor whose lease holds. While that lease is
# merely late, the batch rests.
_UNDER_WAY = """
SELECT batch.id, batch.uid, batch.trigger, batch.status, batch.opened, batch.matches, batch.done, batch.failed,
       batch.detail, batch.run_id, batch.job_id, batch.effects_through, batch.made_at, job.name AS job,
       NOT batch.stop AND NOT batch.superseded AND (batch.run_id IS NULL OR coalesce(
           run.attempt = batch.attempt AND run.stop_by IS NULL AND run.status IN ('SPAWNED', 'STARTED', 'RUNNING'), false
       )) AS wanted,
       coalesce(process.renewed_at > qjs_now() - process.lease * 0.7, true) AS leased
FROM batch
LEFT JOIN job ON job.id = batch.job_id
LEFT JOIN run ON run.id = batch.run_id
LEFT JOIN process ON process.id = run.executor_id
WHERE batch.status IN ('opening', 'applying', 'closing') ORDER BY batch.id
"""


async def batches_under_way(db: AsyncConnection) -> Sequence[Record]:
    return await fetch(db, _UNDER_WAY)


async def read_frozen(db: AsyncConnection, batch_id: int) -> Frozen:
    return Frozen.model_validate_json(
        await fetch_value(db, "SELECT frozen::text FROM batch WHERE id = :id", id=batch_id)
    )


async def update_batch(db: AsyncConnection, batch: Record, status: str, changes: str, /, **values: Any) -> bool:
    """Changes nothing unless the batch still has this status, in the opening that `batch` was read in."""
    sql = f"UPDATE batch SET {changes} WHERE id = :id AND opened = :opened AND status = :current"
    return bool(await execute(db, sql, id=batch.id, opened=batch.opened, current=status, **values))


@dataclass(frozen=True, slots=True)
class Tally:
    """Of matches."""

    pending: int = 0
    stopped: int = 0
    failed: int = 0
    done: int = 0
    undone: int = 0

    @property
    def matches(self) -> int:
        return self.pending + self.stopped + self.failed + self.done + self.undone


async def tally(firm: Connection, uid: UUID) -> Tally:
    counts = await firm.fetch("SELECT state, sum(size) FROM qjs.chunk WHERE batch = $1 GROUP BY 1", uid)
    return Tally(**{row["state"]: row["sum"] for row in counts})


def chunk_values(matches: Matches) -> tuple[Any, ...]:
    return len(matches), min(matches.accounts), max(matches.accounts), matches.accounts, matches.rows


async def add_chunk(firm: Connection, uid: UUID, first_match: int, matches: Matches) -> None:
    await firm.execute(
        """INSERT INTO qjs.chunk (batch, first_match, size, least_account, greatest_account, accounts, rows)
           VALUES ($1, $2, $3, $4, $5, $6, $7)""",
        uid,
        first_match,
        *chunk_values(matches),
    )
