"""Incoming files, and sending one."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from pydantic import AwareDatetime

from qjs_console.api.access import Anyone, Db, MaybeId, Viewer
from qjs_console.incoming import list_arrivals, list_incoming
from qjs_console.pages.frame import Page
from qjs_console.uploads import formats_for

router = APIRouter()
_PAGE = 50


@router.get("/incoming")
async def files(caller: Anyone, page: Page, db: Db, before: MaybeId = None) -> HTMLResponse:
    found = await list_incoming(db, caller, before, _PAGE + 1)
    older = found[_PAGE - 1].id if found[_PAGE:] else None
    configuration = page.state.configuration
    return page.show(
        "accounts/incoming.html",
        files=found[:_PAGE],
        formats={name: configuration.formats[name] for name in formats_for(caller, configuration)},
        most_mb=min(configuration.settings.max_file_mb, 128),
        before=before,
        older=older,
    )


@router.get("/incoming/fetched")
async def fetched(caller: Viewer, page: Page, db: Db, before: AwareDatetime | None = None) -> HTMLResponse:
    found = await list_arrivals(db, before, _PAGE + 1)
    older = found[_PAGE - 1].at.isoformat() if found[_PAGE:] else None
    return page.show("accounts/fetched.html", files=found[:_PAGE], before=before, older=older)
