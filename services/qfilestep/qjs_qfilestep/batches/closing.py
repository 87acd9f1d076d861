"""Closing a batch: no more changes, then its mail and requests, its workbook, and its verdict."""

from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.events import Event
from qjs_contracts.statuses import BatchStatus
from qjs_infra.database import Record, as_json, fetch_value
from qjs_infra.files import keep_file
from qjs_infra.logs import log_run
from qjs_infra.scratch import scratch_folder
from qjs_infra.transitions import log_event
from qjs_qfilestep.batches.effects import carry_out_effects
from qjs_qfilestep.batches.log_book import write_log_book
from qjs_qfilestep.batches.records import Tally, tally, update_batch
from qjs_qfilestep.desk import Desk
from qjs_qfilestep.firm import Connection, Firm
from qjs_qfilestep.rules.rulebook import Frozen

MOST_LISTED = 20
_MOST_KEPT = 1000

_FIRED = """
SELECT fired.key, sum(fired.value::bigint)::bigint FROM qjs.chunk, jsonb_each_text(chunk.fired) fired
WHERE batch = $1 GROUP BY 1
"""

_FAILURES = """
SELECT accounts[1] AS account, failed_rule AS rule, failure AS cause FROM qjs.chunk
WHERE batch = $1 AND state = 'failed' ORDER BY first_match LIMIT $2
"""


async def end_batch(
    db: AsyncConnection, batch: Record, was: str, status: BatchStatus, detail: str | None, summary: Any = None
) -> bool:
    changes = "status = :status, detail = :detail, summary = :summary, ended_at = qjs_now()"
    if not await update_batch(db, batch, was, changes, status=status, detail=detail, summary=as_json(summary or {})):
        return False
    facts = {"batch": batch.id, "trigger": batch.trigger, "run": batch.run_id}
    await log_event(db, Event.BATCH_ENDED, job_id=batch.job_id, status=status, detail=detail, **facts)
    log_run("a batch ended", batch.run_id, batch=batch.id, status=status)
    if batch.run_id is None and status in (BatchStatus.FAILED, BatchStatus.REFUSED):
        way_out = (
            f"qjs batch resume {batch.id}" if status == BatchStatus.FAILED else "the changes wait until it is mended"
        )
        await log_event(
            db, Event.RULE_FAILED, notice=True, detail=f"batch {batch.id}: {detail}. Then: {way_out}", **facts
        )
    return True


async def _stop_chunks(firm: Connection, batch: Record) -> Tally:
    """It waits for the chunks that are in hand, which may leave new ones."""
    while (counts := await tally(firm, batch.uid)).pending:
        await firm.execute("UPDATE qjs.chunk SET state = 'stopped' WHERE batch = $1 AND state = 'pending'", batch.uid)
    return counts


def describe_failure(failure: Any) -> str:
    return f'account {failure["account"]}, rule "{failure["rule"]}": {failure["cause"]}'


async def _summary(firm: Connection, batch: Record, frozen: Frozen, counts: Tally, notes: list[str]) -> dict[str, Any]:
    own = [
        name
        for name, rule in sorted(frozen.rules.items(), key=lambda item: item[1].order)
        if rule.trigger == batch.trigger
    ]
    fired = dict.fromkeys(own, 0) | {row[0]: row[1] for row in await firm.fetch(_FIRED, batch.uid)}
    failures = [dict(row) for row in await firm.fetch(_FAILURES, batch.uid, _MOST_KEPT)]
    parts = {"done": counts.done, "failed": counts.failed, "not done": counts.stopped}
    told = ", ".join(f"{count:,} {word}" for word, count in parts.items() if count or word == "done")
    lines = [f"Batch {batch.id}, trigger {batch.trigger}: {counts.matches:,} matched, {told}."]
    if not own:
        lines.append(f"No active rule has the trigger {batch.trigger}, so no account was changed.")
    lines += [f"  {rule}: {count:,}" for rule, count in list(fired.items())[:MOST_LISTED]]
    lines += [f"Failed: {describe_failure(failure)}" for failure in failures[:MOST_LISTED]]
    if len(fired) > MOST_LISTED or len(failures) > MOST_LISTED:
        lines.append(f"There is more in: qjs batch show {batch.id}")
    return {"lines": lines + notes[:MOST_LISTED], "rules": list(fired.items()), "failures": failures}


def _verdict(
    batch: Record, counts: Tally, summary: dict[str, Any], problems: list[str]
) -> tuple[BatchStatus, str | None]:
    of_all = f"of {counts.matches:,} accounts"
    if counts.stopped and batch.detail:
        return BatchStatus.FAILED, f"{batch.detail} ({counts.done:,} {of_all} are done)"
    if counts.stopped:
        return BatchStatus.STOPPED, f"its batch was stopped with {counts.done:,} {of_all} done"
    if counts.failed:
        return (
            BatchStatus.FAILED,
            f"{counts.failed:,} {of_all} failed; first {describe_failure(summary['failures'][0])}",
        )
    return (BatchStatus.FAILED, problems[0]) if problems else (BatchStatus.DONE, None)


async def _workbook_name(desk: Desk, batch: Record, frozen: Frozen) -> str:
    """A run may begin several batches of one trigger within a second."""
    stem = f"QFILESTEP{batch.trigger.partition('.')[2]}{frozen.wall_clock:%Y%m%d%H%M%S}"
    async with desk.engine.connect() as db:
        sql = "SELECT true FROM file WHERE run_id = :run AND name = :name"
        is_taken = await fetch_value(db, sql, run=batch.run_id, name=f"{stem}.xlsx")
    return f"{stem}-{batch.id}.xlsx" if is_taken else f"{stem}.xlsx"


async def close_batch(desk: Desk, batch: Record, firm: Firm, frozen: Frozen, notes: list[str]) -> None:
    async with firm.acquire() as ledger:
        counts = await _stop_chunks(ledger, batch)
        async with desk.engine.begin() as db:
            if batch.status != BatchStatus.CLOSING:
                through, problems = await carry_out_effects(db, ledger, batch)
                changes = "status = 'closing', done = :done, failed = :failed, effects_through = :through, summary = :problems"
                values = {"done": counts.done, "failed": counts.failed, "through": through}
                if not await update_batch(
                    db, batch, batch.status, changes, problems=as_json({"problems": problems}), **values
                ):
                    await db.rollback()
                    return
            problems = (
                await fetch_value(db, "SELECT summary -> 'problems' FROM batch WHERE id = :id", id=batch.id) or []
            )

        summary = await _summary(ledger, batch, frozen, counts, problems + notes)
        with scratch_folder() as folder:
            name = await _workbook_name(desk, batch, frozen)
            if batch.run_id:
                await write_log_book(ledger, batch.uid, frozen.mapping().key, folder / name)
                summary["lines"].append(f"The workbook {name} lists every match: qjs files {batch.run_id} --to .")
            async with desk.engine.begin() as db:
                ended = await end_batch(
                    db, batch, BatchStatus.CLOSING, *_verdict(batch, counts, summary, problems), summary
                )
                if ended and batch.run_id:
                    await keep_file(db, batch.run_id, name, folder / name, "attachment")
