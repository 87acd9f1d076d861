"""Opening a batch: checking its rules, and writing its matches to the ledger, all of them or none."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from qjs_contracts.accounts import watched_field
from qjs_contracts.events import Event
from qjs_contracts.refusal import Refused
from qjs_contracts.statuses import BatchStatus
from qjs_infra.database import Record, as_json
from qjs_infra.logs import log_run
from qjs_infra.transitions import log_event
from qjs_qfilestep.batches.field_changes import take_field_changes
from qjs_qfilestep.batches.records import add_chunk, tally, update_batch
from qjs_qfilestep.desk import Desk
from qjs_qfilestep.firm import Connection, Firm, ensure_ledger
from qjs_qfilestep.rules.matches import Matches
from qjs_qfilestep.rules.rulebook import Rulebook
from qjs_qfilestep.rules.selection import select_matches


async def _write_matches(ledger: Connection, batch: Record, found: AsyncIterator[Matches], most: int | None) -> None:
    count = 0
    async for matches in found:
        if most is None or count + len(matches) <= most:
            await add_chunk(ledger, batch.uid, count + 1, matches)
        count += len(matches)
    if most is not None and count > most:
        raise Refused(f"{count:,} accounts match, and max_accounts is {most:,}. Nothing was changed")


async def open_batch(desk: Desk, batch: Record, firm: Firm, book: Rulebook) -> None:
    """A batch that has its matches already goes on with those that are not done."""
    async with firm.acquire() as ledger:
        await ensure_ledger(ledger)
        async with ledger.transaction():
            is_new = await ledger.fetchval(
                """INSERT INTO qjs.batch (uid, number, trigger, job) VALUES ($1, $2, $3, $4)
                   ON CONFLICT DO NOTHING RETURNING true""",
                batch.uid,
                batch.id,
                batch.trigger,
                batch.job,
            )
            if not is_new:
                await ledger.execute(
                    """UPDATE qjs.chunk SET state = 'pending', failed_rule = NULL, failure = NULL, blocked_since = NULL
                       WHERE batch = $1 AND state IN ('stopped', 'failed')""",
                    batch.uid,
                )
            elif batch.matches:
                raise Refused("its ledger is not in the database that accounts.connection now leads to")
            elif watched_field(batch.trigger):
                await _write_matches(ledger, batch, take_field_changes(ledger, book, batch.uid), None)
            else:
                async with firm.acquire() as reader, aclosing(select_matches(reader, book)) as found:
                    await _write_matches(ledger, batch, found, book.frozen.max_accounts)
        counts = await tally(ledger, batch.uid)

    async with desk.engine.begin() as db:
        if await update_batch(
            db,
            batch,
            BatchStatus.OPENING,
            """status = 'applying', matches = :matches, done = :done, failed = 0, unpublished = true, detail = NULL,
               frozen = frozen || :single""",
            matches=counts.matches,
            done=counts.done,
            single=as_json({"single": book.frozen.single}),
        ):
            facts = {"batch": batch.id, "trigger": batch.trigger, "run": batch.run_id, "matches": counts.matches}
            await log_event(db, Event.BATCH_OPENED, job_id=batch.job_id, **facts)
            log_run("a batch was opened", batch.run_id, batch=batch.id, matches=counts.matches)
