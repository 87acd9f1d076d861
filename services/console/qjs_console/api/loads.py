"""Routes for loading files."""

import tempfile
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi import Request as WebRequest
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from qjs_console import uploads
from qjs_console.api.access import Anyone, Db, Engine, Id, Limit, MaybeId, Operator, Turn
from qjs_console.api.downloads import download
from qjs_console.fields import PlainText
from qjs_console.incoming import IncomingFile, list_incoming
from qjs_console.jobs import find_job
from qjs_console.requests import Request, request_run
from qjs_console.views import Requested
from qjs_contracts.refusal import Refused, Unknown
from qjs_infra.database import as_json, execute, fetch

router = APIRouter(tags=["loads"])
_BINARY = "application/octet-stream"
_FILE_BODY = {
    "requestBody": {"required": True, "content": {_BINARY: {"schema": {"type": "string", "format": "binary"}}}}
}


class LoadOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    only: PlainText | None = Field(None, description="Of the files that its steps find, those with such a name.")
    again: bool = Field(False, description="Load them although they have been loaded before.")
    dry_run: bool = Field(False, description="Run only the load steps, which check and count, and change nothing.")


class _LoadRequest(Request, LoadOptions):
    pass


@router.post("/jobs/{name}/loads", status_code=201)
async def load(caller: Operator, db: Turn, name: str, options: LoadOptions) -> Requested:
    """Ask for a run of a job that loads files."""
    if not (steps := uploads.load_steps(job := await find_job(db, caller, name))):
        raise Refused(f"{job.name} has no load step.")
    if options.again and not options.only:
        raise Refused("say which files to load again: a name, or * for all.")
    run = await request_run(db, caller, job, _LoadRequest(**dict(options)))
    if options.dry_run:  # even where these are all its steps, so that it never counts as the job's success
        await execute(
            db, "UPDATE run SET request = request || :own WHERE id = :run", run=run.id, own=as_json({"steps": steps})
        )
    return run


@router.post("/formats/{format}/uploads", status_code=201, openapi_extra=_FILE_BODY)
async def upload(
    caller: Anyone,
    engine: Engine,
    request: WebRequest,
    format: str,
    name: Annotated[str, Query(description="The file's name.")],
    again: bool = False,
    dry_run: bool = False,
) -> uploads.Upload:
    """The body is the file. A run of the format's job checks it and loads it."""
    name = uploads.safe_name(name)
    async with engine.connect() as db:
        await uploads.job_for(db, caller, format)
    with tempfile.NamedTemporaryFile(prefix="qjs-upload-") as content:
        async for piece in request.stream():
            content.write(piece)
        content.flush()
        async with engine.begin() as db:
            run_id = await uploads.accept(db, caller, format, name, Path(content.name), again=again, dry_run=dry_run)
            return await uploads.find_upload(db, caller, run_id)


@router.get("/incoming")
async def incoming(caller: Anyone, db: Db, limit: Limit = 50, before: MaybeId = None) -> list[IncomingFile]:
    """What became of each file, newest first. An ordinary user gets only their own uploads."""
    return await list_incoming(db, caller, before, limit)


@router.get("/uploads/{run_id}")
async def outcome(caller: Anyone, db: Db, run_id: Id) -> uploads.Upload:
    return await uploads.find_upload(db, caller, run_id)


@router.get("/uploads/{run_id}/problems", response_class=StreamingResponse)
async def problems(caller: Anyone, db: Db, run_id: Id) -> StreamingResponse:
    """A workbook of row, column, value and cause."""
    if (sheet := (await uploads.find_upload(db, caller, run_id)).problems) is None:
        raise Unknown("upload with problems", str(run_id))
    return download(db.engine, *(await fetch(db, "SELECT id, name, size FROM file WHERE id = :id", id=sheet))[0])
