"""Testing a connection, where it is used: a mail server from the notifier, and any other from a machine."""

import asyncio
import time

from sqlalchemy.ext.asyncio import AsyncEngine

from qjs_console.definitions.entries import find_entry
from qjs_console.errands import Unanswered, ask
from qjs_console.one_offs import request_one_off
from qjs_console.requests import stop_runs
from qjs_console.views import MailTest
from qjs_contracts.connections import MAIL_SCHEMES, Connection
from qjs_contracts.events import Event
from qjs_contracts.masking import Masker
from qjs_contracts.statuses import FINAL, UNSTARTED, Cause, Status
from qjs_infra.database import Record, fetch_one, turn
from qjs_infra.output import output_text
from qjs_infra.transitions import log_event, skip
from qjs_infra.vault import Vault

_SECONDS_TO_START = 20
_SECONDS_TO_END = 120
_MOST_SAID = 4000


class ConnectionTest(MailTest):
    """The stages that were passed, the one that failed if any did, and the server's answer or the cause."""

    connection: str
    tried_from: str


async def _ended(engine: AsyncEngine, by: str, number: int) -> Record:
    began = time.monotonic()
    while True:
        await asyncio.sleep(min(0.05 + (waited := time.monotonic() - began) / 10, 0.5))
        async with engine.connect() as db:
            run = await fetch_one(db, "SELECT status, detail, machine, steps FROM run WHERE id = :run", run=number)
        assert run
        if run.status in FINAL:
            return run
        if waited > (_SECONDS_TO_START if run.status in UNSTARTED else _SECONDS_TO_END):
            async with turn(engine) as db:
                why = run.detail or "every slot is busy"
                if await skip(db, [number], Cause.TERMINATED, f"it did not start in time: {why}", by):
                    raise Unanswered(f"the test could not start: {why}. Try again later, or from another machine.")
                if run.status not in UNSTARTED:
                    await stop_runs(db, by, [number])
                    raise Unanswered(f"the test did not end, and is being stopped. It is run {number}.")


async def try_connection(engine: AsyncEngine, vault: Vault, by: str, name: str, machine: str | None) -> ConnectionTest:
    async with engine.connect() as db:
        entry = await find_entry(db, "connection", name)
    if Connection.model_validate(entry.definition).scheme in MAIL_SCHEMES:
        async with engine.begin() as db:
            await log_event(db, Event.MAIL_TESTED, actor=by, detail=f"the connection {entry.name}")
        found = await ask(engine, "try_mail_server", {"name": entry.name}, "notifier")
        return ConnectionTest(**found, connection=entry.name, tried_from="the notifier")
    step = {"try_connection": {"connection": entry.name, "must_work": False}}
    async with turn(engine) as db:
        number = await request_one_off(db, by, f"connection test: {entry.name}", step, machine, ignore_quiet_hours=True)
    run = await _ended(engine, by, number)
    if run.status != Status.SUCCESS:
        raise Unanswered(f"the test, run {number}, was not carried out: {run.detail}")
    async with engine.connect() as db:
        answer = await output_text(db, number, _MOST_SAID, Masker((await vault.read_all(db)).values()))
    facts = {key: run.steps[-1].get(key) for key in ("passed", "failed")}
    return ConnectionTest(**facts, answer=answer.strip(), connection=entry.name, tried_from=run.machine)
