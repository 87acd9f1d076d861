"""Routes for rules, batches and accounts."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body

from qjs_console import accounts, rules
from qjs_console.account_views import BatchView, FirmColumn, LedgerEntry, Preview, RuleView, Undone, Value, WatchedField
from qjs_console.api.access import Admin, Db, Editing, Engine, Id, Limit, MaybeId, Operator, Secrets, Turn, Viewer
from qjs_console.errands import wait_for_errand
from qjs_console.fields import PlainText
from qjs_console.jobs import find_job, release_jobs
from qjs_console.requests import Request, request_run, terminate
from qjs_console.runs import jobs_ever_called
from qjs_console.views import Done
from qjs_contracts.accounts import Trigger
from qjs_contracts.events import Event
from qjs_contracts.refusal import Forbidden, Refused
from qjs_contracts.statuses import BATCH_UNDER_WAY, BatchStatus, Role
from qjs_infra.database import execute, turn
from qjs_infra.transitions import log_event

router = APIRouter(tags=["accounts"])


@router.post("/eval")
async def evaluate(
    caller: Operator,
    engine: Engine,
    expression: Annotated[PlainText, Body()],
    exact: Annotated[bool | None, Body(description="By default, as under `accounts`.")] = None,
    account: Annotated[PlainText | None, Body()] = None,
) -> Value:
    """The value of a FoxPro expression, by itself or for an account."""
    return await accounts.evaluate(engine, expression, exact, account)


@router.get("/rules")
async def list_rules(
    caller: Viewer, db: Db, trigger: Trigger | None = None, group: str | None = None
) -> list[RuleView]:
    return await rules.list_rules(db, trigger, group)


@router.post("/rules/{name}/{state}")
async def switch_rule(caller: Admin, db: Editing, vault: Secrets, name: str, state: Literal["on", "off"]) -> Done:
    """A batch that has begun keeps its rules."""
    return Done(messages=await rules.switch_rule(db, vault, caller, name, active=state == "on"))


@router.post("/rule-trials")
async def try_rule(caller: Operator, engine: Engine, asked: rules.RuleTrial) -> list[Preview]:
    """What a rule that need not be saved would do now. Nothing is changed."""
    async with engine.connect() as db:
        requests = await rules.trial_requests(db, caller, asked)
    return await accounts.previews(engine, requests)


@router.get("/columns")
async def columns(caller: Operator, engine: Engine) -> list[FirmColumn]:
    """Those of the firm's tables that a rule can name."""
    return await accounts.read_columns(engine)


@router.post("/previews")
async def preview(caller: Operator, engine: Engine, asked: accounts.PreviewRequest) -> list[Preview]:
    """What each QFileStep of a job, or a statement, would do if it ran now. Nothing is changed."""
    if (asked.job is None) == (asked.statement is None):
        raise Refused("give either a job or a statement.")
    if asked.statement and not caller.role.covers(Role.ADMIN):
        raise Forbidden("only an administrator may preview a statement, since it can hold any SELECT.")
    async with engine.connect() as db:
        requests = await accounts.preview_requests(
            db, await find_job(db, caller, asked.job) if asked.job else None, asked
        )
    return await accounts.previews(engine, requests)


@router.get("/batches")
async def batches(
    caller: Viewer, db: Db, job: str | None = None, limit: Limit = 50, before: MaybeId = None
) -> list[BatchView]:
    jobs = None if job is None else await jobs_ever_called(db, caller, job)
    return await accounts.list_batches(db, jobs, limit, before)


@router.get("/batches/{number}")
async def batch(caller: Viewer, db: Db, number: Id) -> BatchView:
    return await accounts.find_batch(db, number)


@router.post("/batches/{number}/stop")
async def stop(caller: Operator, db: Turn, number: Id) -> Done:
    """What is done stays done. A job's batch is stopped by terminating its run."""
    found = await accounts.find_batch(db, number)
    if found.status not in BATCH_UNDER_WAY:
        raise Refused(f"batch {number} has already ended ({found.status}).")
    if found.run:
        return Done(messages=[await terminate(db, caller, found.run)])
    await accounts.stop_field_batch(db, caller.name, found)
    return Done(messages=[f"Batch {number} is being stopped."])


@router.post("/batches/{number}/resume")
async def resume(caller: Operator, db: Turn, number: Id) -> Done:
    """Go on with the accounts that are not done, and lift the hold that the failure has put on its job."""
    found = await accounts.find_batch(db, number)
    if found.status not in (BatchStatus.FAILED, BatchStatus.STOPPED) or found.matches is None:
        raise Refused(f"batch {number} is {found.status}, and has nothing to go on with.")
    if found.job is None:
        await execute(db, "SELECT qjs_reopen_batch(:id, :actor)", id=number, actor=caller.name)
        return Done(messages=[f"Batch {number} goes on."])
    job, released = await find_job(db, caller, found.job), []
    if job.hold and job.hold.is_for_a_failure:
        released = await release_jobs(db, caller, [job])
    run = await request_run(db, caller, await find_job(db, caller, found.job), Request(resume=True), of_run=found.run)
    return Done(messages=[f"Batch {number} goes on in run {run.id}.", *released, *run.messages])


@router.post("/batches/{number}/undo")
async def undo(caller: Operator, engine: Engine, number: Id) -> Undone:
    """Put back what nobody has changed since, and list the rest."""
    async with turn(engine) as db:
        errand = await accounts.begin_undo(db, caller.name, number)
    return Undone.model_validate(await wait_for_errand(engine, errand))


@router.get("/ledger")
async def ledger(caller: Viewer, engine: Engine, account: str, limit: Limit = 100) -> list[LedgerEntry]:
    """Which rule changed an account, when, and from what. Newest first."""
    return await accounts.read_ledger(engine, account, limit)


@router.get("/triggers")
async def triggers(caller: Viewer, engine: Engine) -> list[WatchedField]:
    """The fields that rules watch, and whether the firm's database reports their changes."""
    return await accounts.watch_fields(engine, "list")


@router.post("/triggers/{change}")
async def change_triggers(
    caller: Admin,
    engine: Engine,
    change: Literal["install", "remove"],
    connection: Annotated[PlainText | None, Body(embed=True, description="One as the tables' owner.")] = None,
) -> list[WatchedField]:
    """Make the triggers in the firm's database match the active rules, or remove them all."""
    found = await accounts.watch_fields(engine, change, connection)
    async with engine.begin() as db:
        await log_event(db, Event.CONFIGURATION_CHANGED, actor=caller.name, detail=f"database triggers: {change}")
    return found
