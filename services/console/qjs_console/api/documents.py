"""Routes for batch documents."""

from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Body, Query
from fastapi.responses import StreamingResponse

from qjs_console import documents
from qjs_console.api.access import Db, Id, Limit, MaybeId, Operator, Viewer
from qjs_console.documents import DocumentBatchView, DocumentView, Verdict
from qjs_console.fields import NO_NUL
from qjs_contracts.refusal import Unknown
from qjs_infra.files import read_file

router = APIRouter(tags=["documents"])

# Our own pages may frame a PDF, and the browser's viewer for it counts as an object with styles of its own.
_PDF_POLICY = "default-src 'none'; object-src 'self'; style-src 'unsafe-inline'; frame-ancestors 'self'"


@router.get("/document-batches")
async def document_batches(
    caller: Viewer,
    db: Db,
    for_qa: Annotated[bool, Query(description="Only those with documents that await QA.")] = False,
    limit: Limit = 50,
    before: MaybeId = None,
) -> list[DocumentBatchView]:
    """Newest first."""
    return await documents.list_batches(db, for_qa=for_qa, limit=limit, before=before)


@router.get("/documents")
async def list_documents(
    caller: Viewer,
    db: Db,
    batch: MaybeId = None,
    account: str | None = None,
    qa: Verdict | None = None,
    errors: Annotated[bool, Query(description="Only tasks that failed.")] = False,
    limit: Limit = 1000,
) -> list[DocumentView]:
    return await documents.list_documents(db, batch=batch, account=account, qa=qa, errors=errors, limit=limit)


@router.get("/documents/{document_id}")
async def document(caller: Viewer, db: Db, document_id: Id) -> DocumentView:
    return await documents.find_document(db, document_id)


@router.get("/documents/{document_id}/files/{file_id}", response_class=StreamingResponse)
async def document_pdf(caller: Viewer, db: Db, document_id: Id, file_id: Id) -> StreamingResponse:
    """It stays when its run has left the history."""
    found = next((one for one in (await documents.find_document(db, document_id)).files if one.id == file_id), None)
    if found is None:
        raise Unknown("file of that document", str(file_id))
    headers = {
        "Content-Length": str(found.size),
        "Content-Disposition": f"inline; filename*=UTF-8''{quote(found.name.rpartition('/')[2])}",
        "Content-Security-Policy": _PDF_POLICY,
    }
    return StreamingResponse(read_file(db.engine, file_id), media_type="application/pdf", headers=headers)


@router.post("/documents/{document_id}/qa")
async def review_document(
    caller: Operator,
    db: Db,
    document_id: Id,
    passed: Annotated[bool, Body()],
    reason: Annotated[str, Body(max_length=2000, pattern=NO_NUL, description="Needed for a failure.")] = "",
) -> DocumentView:
    return await documents.review(db, caller.name, document_id, passed=passed, reason=reason)
