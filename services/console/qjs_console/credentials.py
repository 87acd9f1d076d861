"""The credentials of machines, and the ticket that lets a person's own computer carry out one run."""

import secrets
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.jobs import FoundJob
from qjs_console.people import Caller, digest_of
from qjs_console.requests import Request, request_run
from qjs_console.views import Instant, Requested, View
from qjs_contracts.events import Event
from qjs_contracts.machines import ANY_MACHINE
from qjs_contracts.refusal import Forbidden, Refused, Unknown
from qjs_infra import presence
from qjs_infra.database import fetch, fetch_column, fetch_one, fetch_value
from qjs_infra.transitions import log_event


class CredentialView(View):
    id: int
    machine: str
    issued_by: str
    issued_at: Instant
    used_at: Instant | None
    revoked_at: Instant | None


class IssuedCredential(View):
    id: int
    machine: str
    token: str


class Ticket(View):
    run: Requested
    identity: int
    token: str


@dataclass(frozen=True, slots=True)
class Holder:
    credential: int
    machine: str | None
    """None for a ticket."""


async def holder_of(db: AsyncConnection, token: str) -> Holder | None:
    sql = "SELECT id, machine FROM credential WHERE digest = :digest AND revoked_at IS NULL"
    row = await fetch_one(db, sql, digest=digest_of(token))
    return Holder(*row) if row else None


async def _issue(db: AsyncConnection, caller: Caller, machine: str | None) -> tuple[int, str]:
    token = f"qjs_{'machine' if machine else 'run'}_{secrets.token_urlsafe(32)}"
    number = await fetch_value(
        db,
        """INSERT INTO credential (digest, machine, person_key, issued_by, issued_at)
           VALUES (:digest, :machine, :person, :by, qjs_now()) RETURNING id""",
        digest=digest_of(token),
        machine=machine,
        person=None if machine else caller.key,
        by=caller.name,
    )
    return number, token


async def issue_credential(db: AsyncConnection, caller: Caller, machine: str) -> IssuedCredential:
    """Earlier ones of the machine stay good, so that it can change over without a pause."""
    if machine.lower() == ANY_MACHINE:
        raise Refused(f'a machine cannot be called "{machine}".')
    machine = await fetch_value(db, "SELECT name FROM machine WHERE key = lower(:name)", name=machine) or machine
    number, token = await _issue(db, caller, machine)
    detail = f"credential {number} was issued to the machine {machine}"
    await log_event(db, Event.TOKEN_CHANGED, actor=caller.name, detail=detail)
    return IssuedCredential(id=number, machine=machine, token=token)


async def list_credentials(db: AsyncConnection) -> list[CredentialView]:
    rows = await fetch(
        db,
        """SELECT credential.*, used.at AS used_at FROM credential
           LEFT JOIN (SELECT credential_id, max(renewed_at) AS at FROM process GROUP BY 1) used ON credential_id = id
           WHERE machine IS NOT NULL ORDER BY lower(machine), id""",
    )
    return [CredentialView.model_validate(row) for row in rows]


async def revoke_credentials(db: AsyncConnection, caller: Caller, machine: str, number: int | None = None) -> str:
    """All of the machine's, or one. Its runs keep their locks until their lease ends, since they may still be alive."""
    known = await list_credentials(db)
    if not any(one.machine.lower() == machine.lower() and number in (None, one.id) for one in known):
        if number is not None:
            raise Unknown(f"credential of {machine}", str(number))
        raise Unknown("machine with credentials", machine, (one.machine for one in known))
    revoked = await fetch_column(
        db,
        """UPDATE credential SET revoked_at = qjs_now()
           WHERE lower(machine) = lower(:machine) AND id = coalesce(:number, id) AND revoked_at IS NULL RETURNING id""",
        machine=machine,
        number=number,
    )
    for one in revoked:
        detail = f"credential {one} of the machine {machine} was revoked"
        await log_event(db, Event.TOKEN_CHANGED, actor=caller.name, detail=detail)
    if not revoked:
        return "That was revoked already."
    return f"Revoked for {machine}: credential {', '.join(map(str, revoked))}. An executor that has it stops its jobs."


async def issue_ticket(
    db: AsyncConnection, caller: Caller, job: FoundJob, request: Request, host: str, pid: int, lease: timedelta
) -> Ticket:
    """Ask for a run that only the caller's own computer can claim. The caller has the turn."""
    if not job.definition.run_local_ok:
        raise Forbidden(f"{job.name} does not have run_local_ok, so it runs only on its own machine. Leave out --here.")
    name = f"{caller.name}@{host}"
    run = await request_run(db, caller, job, request, here=name)
    credential, token = await _issue(db, caller, None)
    me = presence.Presence(
        "here", name, "", lease, slots=1, host=host, pid=pid, credential_id=credential, run_id=run.id
    )
    return Ticket(run=run, identity=await presence.arrive(db, me), token=token)
