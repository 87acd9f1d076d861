"""Batches, previews and accounts."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_console.account_views import BatchView, FirmColumn, LedgerEntry, Preview, Value, WatchedField
from qjs_console.errands import add_errand, ask
from qjs_console.fields import MOST_ID, PlainText
from qjs_console.jobs import FoundJob
from qjs_contracts.events import Event
from qjs_contracts.placeholders import fill
from qjs_contracts.programs import expand
from qjs_contracts.refusal import Refused, Unknown
from qjs_contracts.statuses import BATCH_UNDER_WAY, BatchStatus
from qjs_contracts.steps.processes import RunStep, Statement
from qjs_contracts.steps.qfilestep import Scan
from qjs_contracts.wall_clock import wall_time
from qjs_infra.database import as_json, execute, fetch, fetch_one, fetch_value
from qjs_infra.state import read_state
from qjs_infra.transitions import log_event

_BATCHES = """
SELECT batch.id, trigger, job.name AS job, run_id AS run, status, matches, done, failed, detail, made_at, ended_at,
       NOT unpublished AS published {more}
FROM batch LEFT JOIN job ON job.id = batch.job_id
"""


async def freeze(db: AsyncConnection, trigger: str = "", **request: Any) -> dict[str, Any]:
    frozen: dict[str, Any] = await fetch_value(
        db, "SELECT qjs_freeze(:trigger, :request)", trigger=trigger, request=as_json(request)
    )
    return frozen


async def freeze_accounts(db: AsyncConnection) -> dict[str, Any]:
    """With no rules."""
    return {**await freeze(db), "rules": {}}


async def list_batches(
    db: AsyncConnection, jobs: list[int] | None, limit: int, before: int | None = None
) -> list[BatchView]:
    page = f"AND batch.id < coalesce(CAST(:before AS bigint), {MOST_ID}) ORDER BY batch.id DESC LIMIT :limit"
    sql = f"{_BATCHES.format(more='')} WHERE {'true' if jobs is None else 'job_id = wanted'} {page}"
    if jobs is not None:
        sql = f"SELECT own.* FROM unnest(CAST(:jobs AS bigint[])) wanted, LATERAL ({sql}) own ORDER BY id DESC LIMIT :limit"
    return [BatchView.model_validate(row) for row in await fetch(db, sql, jobs=jobs, limit=limit, before=before)]


async def find_batch(db: AsyncConnection, number: int) -> BatchView:
    row = await fetch_one(db, f"{_BATCHES.format(more=', summary')} WHERE batch.id = :id", id=number)
    if row is None:
        raise Unknown("batch", str(number))
    summary = row.summary or {}
    rules = [{"name": name, "count": count} for name, count in summary.get("rules", [])]
    told = {"rules": rules, "failures": summary.get("failures", []), "undo": summary.get("undo")}
    return BatchView.model_validate(row._asdict() | told)


async def stop_field_batch(db: AsyncConnection, actor: str, batch: BatchView) -> None:
    await execute(db, "UPDATE batch SET stop = true WHERE id = :id", id=batch.id)
    await log_event(db, Event.BATCH_STOPPING, actor=actor, batch=batch.id, detail=f"batch {batch.id}")


async def begin_undo(db: AsyncConnection, actor: str, number: int) -> int:
    """The caller has the turn. Returns the errand."""
    batch = await find_batch(db, number)
    if batch.status in BATCH_UNDER_WAY:
        raise Refused(f"batch {number} is under way. Stop it first.")
    if batch.matches is None:
        raise Refused(f"batch {number} changed nothing.")
    if batch.status != BatchStatus.UNDONE:
        await execute(db, "UPDATE batch SET status = :status WHERE id = :id", id=number, status=BatchStatus.UNDOING)
    await log_event(db, Event.BATCH_UNDOING, actor=actor, batch=number, detail=f"batch {number}")
    return await add_errand(db, "undo", {"batch": number, "by": actor})


class PreviewRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    job: str | None = Field(None, description="The job whose QFileStep steps are tried.")
    statement: Statement | None = Field(None, description="Or a run statement.")
    params: dict[str, PlainText] = {}
    account: PlainText | None = Field(None, description="Only this account.")
    samples: int = Field(5, ge=0, le=1000, description="For how many accounts the changes are shown.")


def scans_in(steps: list[dict[str, Any]], params: dict[str, str]) -> list[dict[str, Any]]:
    """Each QFileStep among a job's expanded steps, with the parameters that it sees."""

    def value(kind: str, name: str) -> str:
        return params.get(name, "") if kind == "param" else "***"

    return [
        {
            "scan": step["qfilestep"],
            "params": params | {name: fill(text, value) for name, text in step.get("arguments", {}).items()},
        }
        for step in steps
        if "qfilestep" in step
    ]


async def preview_requests(db: AsyncConnection, job: FoundJob | None, asked: PreviewRequest) -> list[dict[str, Any]]:
    if job:
        steps, params, most = job.steps, job.definition.params | asked.params, job.definition.max_accounts
    else:
        try:
            steps = expand(RunStep(run=asked.statement or ""), (await read_state(db)).configuration.programs)
        except ValueError as error:
            raise Refused(str(error)) from None
        params, most = asked.params, None
    if not (scans := scans_in(steps, params)):
        raise Refused(f"{job.name if job else 'that statement'} has no QFileStep to preview.")
    return [
        {
            "frozen": await freeze(db, Scan.model_validate(one["scan"]).trigger, **one, max_accounts=most),
            "account": asked.account,
            "samples": asked.samples,
        }
        for one in scans
    ]


async def previews(engine: AsyncEngine, requests: list[dict[str, Any]]) -> list[Preview]:
    return [Preview.model_validate(await ask(engine, "preview", request)) for request in requests]


async def _ask_the_firm(engine: AsyncEngine, kind: str, **request: Any) -> Any:
    async with engine.connect() as db:
        frozen = await freeze_accounts(db)
    return await ask(engine, kind, {"frozen": frozen, **request})


async def read_ledger(engine: AsyncEngine, account: str, limit: int) -> list[LedgerEntry]:
    found = await _ask_the_firm(engine, "history", account=account.rstrip(), limit=limit)
    return [LedgerEntry.model_validate(entry) for entry in found]


async def read_columns(engine: AsyncEngine) -> list[FirmColumn]:
    return [FirmColumn.model_validate(one) for one in (await _ask_the_firm(engine, "columns"))["columns"]]


async def watch_fields(engine: AsyncEngine, action: str, connection: str | None = None) -> list[WatchedField]:
    async with engine.connect() as db:
        frozen = await freeze(db)
    found = await ask(engine, "watch", {"frozen": frozen, "action": action, "connection": connection})
    return [WatchedField.model_validate(one) for one in found]


async def evaluate(engine: AsyncEngine, expression: str, exact: bool | None, account: str | None) -> Value:
    """With no account, the scheduler's own database works it out."""
    from qjs_infra.expressions import value_of

    async with engine.connect() as db:
        state = await read_state(db)
        accounts, zone = state.configuration.accounts, state.configuration.zone
        if account is None:
            await execute(db, "SET LOCAL statement_timeout = '10s'")
            exact = (not accounts or accounts.exact) if exact is None else exact
            kind, value = await value_of(db, expression, wall_time(state.now, zone), {}, exact=exact)
            return Value(type=kind, value=value)
    return Value(**await _ask_the_firm(engine, "evaluate", expression=expression, exact=exact, account=account))
