"""Routes for runs, their output and their files."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from qjs_console.api.access import Anyone, Db, Id, Limit, MaybeId, Operator, Secrets, Turn
from qjs_console.api.downloads import download
from qjs_console.fields import MOST_ID
from qjs_console.requests import terminate
from qjs_console.runs import find_run, list_files, list_runs
from qjs_console.views import Done, FileView, RunView
from qjs_contracts.masking import Masker
from qjs_contracts.refusal import Unknown
from qjs_contracts.statuses import Status
from qjs_infra.output import Place, place_before_end, read_output, whole_output_of

router = APIRouter(tags=["runs"])


@router.get("/runs")
async def runs(
    caller: Anyone,
    db: Db,
    job: str | None = None,
    status: Status | None = None,
    machine: str | None = None,
    step: Annotated[str | None, Query(description="With `job`: the history of this step, by name or number.")] = None,
    before: MaybeId = None,
    limit: Limit = 50,
) -> list[RunView]:
    """Newest first. For the next page, give the last one's id as `before`."""
    return await list_runs(db, caller, job, status, limit, machine=machine, before=before, step=step)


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
