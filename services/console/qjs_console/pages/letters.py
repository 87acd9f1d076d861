"""Batches of documents, and their QA."""

from typing import Literal

from fastapi import APIRouter
from fastapi.responses import HTMLResponse, RedirectResponse

from qjs_console import documents
from qjs_console.api.access import Db, Id, MaybeId, Viewer
from qjs_console.pages.frame import Page

router = APIRouter()
_BATCHES = 20
_DOCUMENTS = 50


@router.get("/letters")
async def batches(caller: Viewer, page: Page, db: Db, qa: bool = False, before: MaybeId = None) -> HTMLResponse:
    found = await documents.list_batches(db, for_qa=qa, limit=_BATCHES + 1, before=before)
    older = found[_BATCHES - 1].id if found[_BATCHES:] else None
    return page.show("accounts/letters.html", batches=found[:_BATCHES], qa=qa, before=before, older=older)


@router.get("/letters/documents/{number}")
async def document(caller: Viewer, page: Page, db: Db, number: Id, file: MaybeId = None) -> HTMLResponse:
    found = await documents.find_document(db, number)
    shown = next((one for one in found.files if one.id == file), found.files[0] if found.files else None)
    return page.show("accounts/qa.html", document=found, shown=shown, place=await documents.place_in_batch(db, found))


@router.get("/letters/{number}")
async def batch(
    caller: Viewer,
    page: Page,
    db: Db,
    number: Id,
    only: documents.Verdict | Literal["errors"] | None = None,
    after: MaybeId = None,
) -> HTMLResponse:
    qa = None if only == "errors" else only
    found = await documents.list_documents(
        db, batch=number, qa=qa, errors=only == "errors", beyond=after, limit=_DOCUMENTS + 1
    )
    return page.show(
        "accounts/letter_batch.html",
        batch=await documents.find_batch(db, number),
        documents=found[:_DOCUMENTS],
        only=only,
        after=after,
        further=found[_DOCUMENTS - 1].id if found[_DOCUMENTS:] else None,
    )


@router.get("/letters/{number}/qa")
async def next_for_qa(caller: Viewer, db: Db, number: Id, after: MaybeId = None) -> RedirectResponse:
    found = await documents.next_for_qa(db, number, after or 0)
    return RedirectResponse(f"/letters/documents/{found}" if found else f"/letters/{number}", 303)
