"""An ordinary user's page."""

import shlex

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from qjs_console.api.access import Anyone, Db
from qjs_console.my_jobs import list_my_jobs
from qjs_console.pages.frame import Page

router = APIRouter()
_PAGE = 24


@router.get("/my-jobs")
async def my_jobs(caller: Anyone, page: Page, db: Db, q: str = "", after: str = "") -> HTMLResponse:
    jobs = await list_my_jobs(db, caller, like=q.strip(), after=after, limit=_PAGE + 1)
    onward = jobs[_PAGE - 1].row.key if jobs[_PAGE:] else None
    return page.show("people/my_jobs.html", jobs=jobs[:_PAGE], q=q, after=after, onward=onward, quoted=shlex.quote)
