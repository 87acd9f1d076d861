"""Routes for the scheduler's log, and for LAN mail."""

from typing import Annotated

from fastapi import APIRouter, Query

from qjs_console import journal
from qjs_console.api.access import Anyone, Db, Id, Limit, MaybeId, Viewer
from qjs_console.people import find_person
from qjs_console.runs import jobs_ever_called
from qjs_console.views import Done, EventView, LanMail
from qjs_contracts.refusal import Forbidden, Unknown
from qjs_contracts.statuses import Role

router = APIRouter(tags=["journal"])


@router.get("/events")
async def events(
    caller: Viewer,
    db: Db,
    job: str | None = None,
    run: MaybeId = None,
    audit: Annotated[bool, Query(description="Only what people did.")] = False,
    troubles: Annotated[bool, Query(description="Only what went wrong.")] = False,
    by: Annotated[str | None, Query(description="Only what this person did.")] = None,
    after: MaybeId = None,
    before: MaybeId = None,
    limit: Limit = 100,
) -> list[EventView]:
    """The scheduler's log, oldest first.

    To follow it, give the last id as `after`. None is skipped: while a change is being written, later events wait for it.
    """
    jobs = None if job is None else await jobs_ever_called(db, caller, job)
    return await journal.list_events(
        db, jobs=jobs, run=run, audit=audit, troubles=troubles, by=by, after=after, before=before, limit=limit
    )


@router.get("/inbox")
async def inbox(
    caller: Anyone, db: Db, user: str | None = None, unread: bool = False, archived: bool = False, limit: Limit = 50
) -> list[LanMail]:
    """The caller's LAN mail, newest first. An administrator may look at another's."""
    if user is not None and user.casefold() != caller.key and not caller.role.covers(Role.ADMIN):
        raise Forbidden("only an administrator may read another user's LAN mail.")
    owner = await find_person(db, user or caller.name)
    return await journal.list_inbox(db, owner, unread=unread, archived=archived, limit=limit)


@router.post("/inbox/read")
async def read_all(caller: Anyone, db: Db) -> Done:
    return Done(messages=[f"{await journal.mark_all_read(db, caller.key)} marked as read."])


@router.post("/inbox/{mail_id}/archive")
async def archive(caller: Anyone, db: Db, mail_id: Id) -> Done:
    await journal.archive_lan_mail(db, caller.key, mail_id)
    return Done(messages=["It is in the archive."])


@router.post("/inbox/{mail_id}/read")
async def read(caller: Anyone, db: Db, mail_id: Id) -> LanMail:
    if (mail := await journal.read_lan_mail(db, caller.key, mail_id)) is None:
        raise Unknown("LAN mail of yours", str(mail_id))
    return mail
