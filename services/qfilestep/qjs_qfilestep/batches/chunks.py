"""Applying chunks. A chunk's changes, its ledger entries and its mark commit together, so each is applied once."""

from contextlib import suppress
from dataclasses import dataclass
from uuid import UUID

from prometheus_client import Counter

from qjs_infra.database import as_json, describe, is_contention
from qjs_qfilestep.batches.pace import IDLE_LIMIT, IMPATIENT, MOST_BLOCKED_MINUTES, Pace, TooSlow
from qjs_qfilestep.batches.records import add_chunk, chunk_values
from qjs_qfilestep.firm import Connection, Firm
from qjs_qfilestep.rules.matches import Matches
from qjs_qfilestep.rules.rulebook import Rulebook
from qjs_qfilestep.rules.selection import CHUNK
from qjs_qfilestep.rules.stepper import Stepper, is_account_fault, session_for

_ACCOUNTS = Counter("qjs_accounts_total", "Matches that this service has applied, or found at fault.", ["outcome"])
_ACCOUNTS.labels("done"), _ACCOUNTS.labels("failed")  # from 0, so that the first shows as an increase

_MOST_BLOCKED = f"{MOST_BLOCKED_MINUTES} minutes"

# A snapshot, and no locks ahead of the writes: if a clerk changes a row that we go on to write, our transaction fails
# and is made again, on the clerk's values.
_BEGIN = f"BEGIN ISOLATION LEVEL REPEATABLE READ; {IMPATIENT}"

# Those that have not been tried come before those that have failed or been put off.
_CLAIM = """
SELECT first_match, accounts, rows, (SELECT chain FROM qjs.batch WHERE uid = $1) AS chain FROM qjs.chunk
WHERE batch = $1 AND state = 'pending' AND (not_before IS NULL OR not_before <= clock_timestamp())
ORDER BY at IS NOT NULL, first_match LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
"""

_RECORD = """
INSERT INTO qjs.change (batch, first_match, rule, kind, places, table_name, column_name, located_by, rows, before, after)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
"""

_THIS_CHUNK = "batch = $1 AND first_match = $2"


@dataclass(frozen=True, slots=True)
class _Chunk:
    first_match: int
    matches: Matches


class ChunkWorker:
    """Works on one batch, on as many connections as call it at once."""

    def __init__(self, firm: Firm, book: Rulebook, uid: UUID) -> None:
        self._firm, self._book, self._uid = firm, book, uid
        self._begin = _BEGIN + session_for(book)
        statements = sum(len(rule.statements) for rule in book.rules)
        self._pace = Pace(min(max(4 * CHUNK // max(statements, 1), 2), CHUNK))
        self._unindexed = [(book.catalog.table(name), book.read[name]) for name in book.unindexed]

    async def apply_one(self) -> bool:
        """Returns whether there was a chunk to work on. What is not an account's own fault is raised."""
        async with self._firm.acquire() as firm:
            await firm.execute(self._begin)
            try:
                claimed = await firm.fetchrow(_CLAIM, self._uid)
            except Exception as error:
                await self._roll_back(firm)
                if is_contention(error):
                    return True
                raise
            if claimed is None:
                await firm.execute("ROLLBACK")
                return False
            chunk = _Chunk(claimed["first_match"], Matches.of(claimed["accounts"], claimed["rows"]))
            taken = chunk.matches.part(0, self._pace.count(chunk.matches))
            # Not for each account that the pace takes by itself, which would slow it until it never took two again.
            stepper = Stepper(firm, self._book, taken, claimed["chain"], blames=chunk.matches.is_one_account)
            try:
                await self._pace.allow_for_scans(firm, self._unindexed, taken)
                async with self._pace.limit(firm, taken, lambda: stepper.actions):
                    await stepper.run()
                    await self._record(firm, chunk, taken, stepper)
                await firm.execute("COMMIT")
            except TooSlow:
                await self._roll_back(firm)
                return True
            except Exception as error:
                await self._roll_back(firm)
                if is_account_fault(error) or is_contention(error):
                    await self._isolate(firm, chunk, taken, stepper.rule, error)
                else:
                    error.add_note(f'rule "{stepper.rule}"')
                    raise
                return True
        _ACCOUNTS.labels("done").inc(len(taken))
        return True

    @staticmethod
    async def _roll_back(firm: Connection) -> None:
        with suppress(Exception):
            await firm.execute("ROLLBACK")

    async def _split(self, firm: Connection, chunk: _Chunk, count: int) -> None:
        """The first `count` matches stay, and the others become a chunk of their own."""
        if count < len(chunk.matches):
            await firm.execute(
                f"""UPDATE qjs.chunk SET size = $3, least_account = $4, greatest_account = $5, accounts = $6, rows = $7
                    WHERE {_THIS_CHUNK}""",
                self._uid,
                chunk.first_match,
                *chunk_values(chunk.matches.part(0, count)),
            )
            await add_chunk(firm, self._uid, chunk.first_match + count, chunk.matches.part(count, len(chunk.matches)))

    async def _record(self, firm: Connection, chunk: _Chunk, taken: Matches, stepper: Stepper) -> None:
        await self._split(firm, chunk, len(taken))
        entries = [
            (self._uid, chunk.first_match, *(getattr(change, name) for name in change.__slots__))
            for change in stepper.changes
        ]
        await firm.executemany(_RECORD, entries)
        await firm.execute(
            f"UPDATE qjs.chunk SET state = 'done', fired = $3, at = clock_timestamp(), unpublished = true WHERE {_THIS_CHUNK}",
            self._uid,
            chunk.first_match,
            as_json(stepper.fired),
        )

    async def _isolate(
        self, firm: Connection, chunk: _Chunk, taken: Matches, rule: str | None, error: Exception
    ) -> None:
        """Halve what failed. An account that stands alone has failed or, if someone else has it, is put off."""
        async with firm.transaction():
            await firm.execute(IDLE_LIMIT)
            unchanged = f"SELECT true FROM qjs.chunk WHERE {_THIS_CHUNK} AND state = 'pending' AND size = $3"
            # Another worker may have claimed it since the rollback, and will meet the same fault.
            if not await firm.fetchval(
                f"{unchanged} FOR NO KEY UPDATE SKIP LOCKED", self._uid, chunk.first_match, len(chunk.matches)
            ):
                return
            await self._split(firm, chunk, len(taken))
            if not chunk.matches.is_one_account:
                await self._split(firm, _Chunk(chunk.first_match, taken), taken.boundary(len(taken) // 2))
                return
            blocked = is_contention(error)
            await firm.execute(
                f"""UPDATE qjs.chunk
                    SET state = CASE WHEN $5 AND coalesce(blocked_since, now()) > now() - interval '{_MOST_BLOCKED}'
                                     THEN 'pending' ELSE 'failed' END,
                        not_before = CASE WHEN $5 THEN now() + least(now() - blocked_since, interval '2 seconds') END,
                        blocked_since = coalesce(blocked_since, now()), failed_rule = $3, failure = $4, at = now()
                    WHERE {_THIS_CHUNK}""",
                self._uid,
                chunk.first_match,
                rule,
                f"someone else kept it locked for {_MOST_BLOCKED}" if blocked else describe(error)[:500],
                blocked,
            )
            _ACCOUNTS.labels("put off" if blocked else "failed").inc(len(taken))
