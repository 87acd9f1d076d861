"""Batches of rules, and what they have done to one account."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse

from qjs_console import accounts, documents
from qjs_console.api.access import Db, Engine, Id, MaybeId, Viewer
from qjs_console.api.filed import filed
from qjs_console.pages.changes import in_words
from qjs_console.pages.frame import Page
from qjs_console.runs import jobs_ever_called

router = APIRouter()
_PAGE = 50
Most = Annotated[int, Query(ge=1, le=100_000)]


@router.get("/batches")
async def listing(caller: Viewer, page: Page, db: Db, job: str | None = None, before: MaybeId = None) -> HTMLResponse:
    found = await accounts.list_batches(db, await jobs_ever_called(db, caller, job) if job else None, _PAGE + 1, before)
    older = found[_PAGE - 1].id if found[_PAGE:] else None
    return page.show("accounts/batches.html", batches=found[:_PAGE], job=job, before=before, older=older)


@router.get("/batches/account")
async def account(caller: Viewer, page: Page, db: Db, key: str = "", most: Most = _PAGE) -> HTMLResponse:
    key = key.strip()
    letters = await documents.list_documents(db, account=key, limit=most + 1)
    files = await filed(caller, db, "account", key, most + 1)
    return page.show("accounts/account.html", key=key, most=most, letters=letters, files=files)


@router.get("/batches/account/changes")
async def changes(caller: Viewer, page: Page, engine: Engine, key: str, most: Most = _PAGE) -> HTMLResponse:
    """A piece of its own, since the firm's database has to answer."""
    found = await accounts.read_ledger(engine, key, most + 1)
    return page.show("accounts/account_changes.html", key=key, most=most, entries=found, in_words=in_words)


@router.get("/batches/{number}")
async def batch(caller: Viewer, page: Page, db: Db, number: Id) -> HTMLResponse:
    return page.show("accounts/batch.html", batch=await accounts.find_batch(db, number), in_words=in_words)
