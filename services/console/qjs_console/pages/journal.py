"""The pages of what has been written down: LAN mail, the scheduler's log and the audit trail."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta
from typing import Literal

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from qjs_console import journal
from qjs_console.api.access import Anyone, Db, Id, MaybeId, Viewer
from qjs_console.pages.frame import Page
from qjs_console.runs import find_run, jobs_ever_called
from qjs_contracts.events import TROUBLE
from qjs_contracts.fields import parse_day
from qjs_contracts.refusal import Unknown

router = APIRouter()
_PAGE = 50


def _in_words(event: str) -> str:
    return " ".join(re.findall("[A-Z][a-z]+", event)).capitalize().replace("Sign in", "Sign-in")


@router.get("/inbox")
async def inbox(
    caller: Anyone, page: Page, db: Db, show: Literal["all", "unread", "archived"] = "all", before: MaybeId = None
) -> HTMLResponse:
    mails = await journal.list_inbox(
        db, caller.key, unread=show == "unread", archived=show == "archived", before=before, limit=_PAGE + 1
    )
    older = mails[_PAGE - 1].id if mails[_PAGE:] else None
    return page.show("journal/inbox.html", mails=mails[:_PAGE], show=show, before=before, older=older)


@router.get("/inbox/{mail_id}")
async def mail(caller: Anyone, page: Page, db: Db, mail_id: Id) -> HTMLResponse:
    found, run = await journal.find_lan_mail(db, caller.key, mail_id), None
    with suppress(Unknown):
        run = found.run and await find_run(db, caller, found.run)
    return page.show("journal/mail.html", mail=found, may_open_run=bool(run))


@router.get("/log")
async def log(
    caller: Viewer,
    page: Page,
    db: Db,
    show: Literal["all", "troubles", "audit"] = "all",
    job: str = "",
    by: str = "",
    day: str = "",
    run: MaybeId = None,
    before: MaybeId = None,
) -> HTMLResponse:
    """Newest first. With `day`, from the end of that day backwards."""
    events, problem, start = [], "", before
    try:
        if day and before is None:
            midnight = datetime.combine(parse_day(day) + timedelta(days=1), time(), page.state.configuration.zone)
            start = await journal.first_event_since(db, midnight)
        jobs = await jobs_ever_called(db, caller, job.strip()) if job.strip() else None
    except (Unknown, ValueError) as error:
        problem = str(error)
    else:
        events = await journal.list_events(
            db,
            jobs=jobs,
            run=run,
            audit=show == "audit",
            troubles=show == "troubles",
            by=by or None,
            after=None,
            before=start,
            limit=_PAGE + 1,
        )
    return page.show(
        "journal/log.html",
        events=[(_in_words(one.type), re.search(TROUBLE, one.type), one) for one in events[::-1][:_PAGE]],
        older=events[1].id if events[_PAGE:] else None,
        actors=await journal.list_actors(db),
        asked={"show": show, "job": job, "by": by, "day": day, "run": run, "before": before},
        problem=problem,
    )
