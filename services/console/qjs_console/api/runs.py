"""Routes for runs and what was written down about them."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from qjs_console import journal
from qjs_console.api.access import MOST_ID, Anyone, Db, Id, Limit, MaybeId, Operator, Secrets, Turn, Viewer
from qjs_console.api.downloads import download
from qjs_console.people import find_person
from qjs_console.requests import terminate
from qjs_console.runs import find_run, jobs_ever_called, list_files, list_runs
from qjs_console.views import Done, EventView, FileView, LanMail, RunView
from qjs_contracts.masking import Masker
from qjs_contracts.refusal import Forbidden, Unknown
from qjs_contracts.statuses import Role, Status
from qjs_infra.output import Place, place_before_end, read_output, whole_output_of

router = APIRouter(tags=["runs"])


@router.get("/runs")
async def runs(
    caller: Anyone,
    db: Db,
    job: str | None = None,
    status: Status | None = None,
    machine: str | None = None,
    before: MaybeId = None,
    limit: Limit = 50,
) -> list[RunView]:
    """Newest first. For the next page, give the last one's id as `before`."""
    return await list_runs(db, caller, job, status, limit, machine=machine, before=before)


@router.get("/runs/{run_id}")
async def run(caller: Anyone, db: Db, run_id: Id) -> RunView:
    return await find_run(db, caller, run_id)


@router.post("/runs/{run_id}/terminate")
async def terminate_run(caller: Operator, db: Turn, run_id: Id) -> Done:
    """Stop a run and all that it started, or cancel one that has not started."""
    return Done(messages=[await terminate(db, caller, run_id)])


@router.get("/runs/{run_id}/output", response_class=Response)
async def output(
    caller: Anyone,
    db: Db,
    vault: Secrets,
    run_id: Id,
    attempt: Annotated[int, Query(ge=1, le=1000)] = 1,
    offset: Annotated[int, Query(ge=0, le=MOST_ID)] = 0,
    tail: Annotated[int | None, Query(ge=0, le=MOST_ID, description="Begin this many bytes before the end.")] = None,
) -> Response:
    """One page of output, as bytes. `QJS-Attempt` and `QJS-Offset` say where the next begins.

    An empty page is the last when `QJS-Status` says that the run has ended.
    """
    status = (await find_run(db, caller, run_id)).status
    place = Place(attempt, offset) if tail is None else await place_before_end(db, run_id, tail)
    page = await read_output(db, run_id, place, Masker((await vault.read_all(db)).values()))
    headers = {"QJS-Attempt": str(page.next.attempt), "QJS-Offset": str(page.next.offset), "QJS-Status": status}
    return Response(page.data, media_type="application/octet-stream", headers=headers)


@router.get("/runs/{run_id}/log", response_class=StreamingResponse)
async def whole_output(caller: Anyone, db: Db, vault: Secrets, run_id: Id) -> StreamingResponse:
    """All the output so far, as a file."""
    await find_run(db, caller, run_id)
    pages = whole_output_of(db.engine, run_id, Masker((await vault.read_all(db)).values()))
    headers = {"Content-Disposition": f"attachment; filename=run-{run_id}.log"}
    return StreamingResponse(pages, media_type="application/octet-stream", headers=headers)


@router.get("/runs/{run_id}/files")
async def files(caller: Anyone, db: Db, run_id: Id) -> list[FileView]:
    await find_run(db, caller, run_id)
    return await list_files(db, run_id)


@router.get("/runs/{run_id}/files/{file_id}", response_class=StreamingResponse)
async def file(caller: Anyone, db: Db, run_id: Id, file_id: Id) -> StreamingResponse:
    found = next((one for one in await files(caller, db, run_id) if one.id == file_id), None)
    if found is None:
        raise Unknown("file of that run", str(file_id))
    return download(db.engine, file_id, found.name, found.size)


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
    """The scheduler's log, oldest first."""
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
