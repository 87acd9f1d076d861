"""Routes for machines' credentials, executors' slots, and runs on a person's own computer."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Body

from qjs_console import credentials
from qjs_console.api.access import Admin, Anyone, Db, MaybeId, Operator, Turn
from qjs_console.credentials import CredentialView, IssuedCredential, Ticket
from qjs_console.jobs import find_job
from qjs_console.requests import Request
from qjs_console.slots import set_slots
from qjs_console.views import Done
from qjs_contracts.fields import MachineName
from qjs_infra.state import read_state

router = APIRouter(tags=["machines"])


@router.get("/credentials")
async def list_credentials(caller: Admin, db: Db) -> list[CredentialView]:
    return await credentials.list_credentials(db)


@router.get("/credentials/address")
async def address(caller: Admin, db: Db) -> dict[str, str | None]:
    """Where other computers reach the console, if `settings.public_url` says so."""
    return {"public_url": (await read_state(db)).configuration.settings.public_url}


@router.post("/machines/{name}/credentials", status_code=201)
async def issue_credential(caller: Admin, db: Db, name: MachineName) -> IssuedCredential:
    """The token is shown this once. It lets executors work as this machine, and is good for no route of this API."""
    return await credentials.issue_credential(db, caller, name)


@router.delete("/machines/{name}/credentials")
async def revoke_credentials(caller: Admin, db: Db, name: str, number: MaybeId = None) -> Done:
    """All of the machine's, or the one with this number."""
    return Done(messages=[await credentials.revoke_credentials(db, caller, name, number)])


@router.put("/executors/slots")
async def slots(
    caller: Operator,
    db: Turn,
    target: Annotated[str, Body(description="An executor such as SCHED-1/2, or a machine that has one.")],
    slots: Annotated[int, Body()],
) -> Done:
    return Done(messages=[await set_slots(db, caller.name, target, slots)])


@router.post("/jobs/{name}/here", status_code=201)
async def run_here(
    caller: Anyone,
    db: Turn,
    name: str,
    host: Annotated[MachineName, Body()],
    pid: Annotated[int, Body(ge=0, lt=2**31)],
    lease_seconds: Annotated[float, Body(ge=3, le=3600)] = 30,
    request: Request | None = None,
) -> Ticket:
    """For `qjs run --here`: ask for a run, and get the ticket with which the caller's computer carries it out."""
    job, lease = await find_job(db, caller, name), timedelta(seconds=lease_seconds)
    return await credentials.issue_ticket(db, caller, job, request or Request(), host, pid, lease)
