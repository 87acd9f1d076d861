"""What `qjs doctor` finds, with a button where one would mend it."""

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from qjs_console.api.access import Db, Secrets, Viewer
from qjs_console.api.checks import checks
from qjs_console.pages.frame import Page

router = APIRouter()


@router.get("/machines/checks")
async def findings(caller: Viewer, page: Page, db: Db, vault: Secrets, request: Request) -> HTMLResponse:
    found = await checks(caller, db, vault, request)
    return page.show("machines/checks.html", checks=sorted(found, key=lambda one: (one.ok, not one.warning)))
