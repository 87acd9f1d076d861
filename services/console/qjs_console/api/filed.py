"""Routes for the files that are attached to business records. They outlast their runs."""

from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from qjs_console.api.access import Db, Id, Limit, Viewer
from qjs_console.api.downloads import download
from qjs_console.views import FileView
from qjs_contracts.refusal import Unknown
from qjs_infra.database import fetch, fetch_one

router = APIRouter(tags=["filed"])

_FILED = "SELECT id, regexp_replace(name, '^.*/', '') AS name, size, made_at, run_id AS run, record_type, record_id FROM file"


class FiledView(FileView):
    run: int
    record_type: str
    record_id: str


@router.get("/filed")
async def filed(caller: Viewer, db: Db, type: str, id: str, limit: Limit = 100) -> list[FiledView]:
    """The files of one business record, newest first."""
    sql = f"{_FILED} WHERE record_type = lower(:type) AND record_id = :id ORDER BY id DESC LIMIT :limit"
    return [FiledView.model_validate(row) for row in await fetch(db, sql, type=type, id=id.strip(), limit=limit)]


@router.get("/filed/{file_id}", response_class=StreamingResponse)
async def filed_content(caller: Viewer, db: Db, file_id: Id) -> StreamingResponse:
    if (found := await fetch_one(db, f"{_FILED} WHERE id = :id AND record_type IS NOT NULL", id=file_id)) is None:
        raise Unknown("filed file", str(file_id))
    return download(db.engine, found.id, found.name, found.size)
