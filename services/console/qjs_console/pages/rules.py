"""The rules, their editor, and previews.

What the firm's database has to answer is fetched as a piece of its own. So a page never waits for that database, and
keeping it current asks nothing of it.
"""

from itertools import groupby
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse

from qjs_console import accounts, rules
from qjs_console.api import accounts as api
from qjs_console.api.access import Db, Engine, Operator, Viewer
from qjs_console.definitions.entries import find_entry
from qjs_console.jobs import find_job
from qjs_console.pages.changes import in_words
from qjs_console.pages.entries import suggestions
from qjs_console.pages.forms import form_of
from qjs_console.pages.frame import Page
from qjs_console.pages.rendering import render

router = APIRouter()
_PAGE = 100


@router.get("/rules")
async def listing(
    caller: Viewer, page: Page, db: Db, q: str = "", skip: Annotated[int, Query(ge=0, le=10**9)] = 0
) -> HTMLResponse:
    found = await rules.list_rules(db, words=q, limit=_PAGE + 1, skipped=skip)
    return page.show(
        "accounts/rules.html",
        triggers={trigger: list(own) for trigger, own in groupby(found[:_PAGE], lambda rule: rule.trigger)},
        scanning=await rules.scanning_jobs(db),
        has_accounts=bool(page.state.configuration.accounts),
        q=q,
        earlier=max(skip - _PAGE, 0) if skip else None,
        later=skip + _PAGE if found[_PAGE:] else None,
    )


@router.get("/rules/edit")
async def editor(caller: Viewer, page: Page, db: Db, name: str | None = None, trigger: str = "") -> HTMLResponse:
    """Without a name, a new one."""
    entry, scanning = await find_entry(db, "rule", name) if name else None, await rules.scanning_jobs(db)
    form = form_of("rules", entry.definition if entry else {"trigger": trigger} if trigger else None)
    return page.show(
        "accounts/rule.html",
        entry=entry,
        form=form,
        parts={part.key: part for part in form.parts + form.more},
        scanning=scanning,
        suggestions={"trigger": list(scanning), "to": (await suggestions(db, page.state.configuration))["lan"]},
    )


@router.get("/rules/preview")
async def preview_of_a_job(caller: Operator, page: Page, db: Db, job: str) -> HTMLResponse:
    found = await find_job(db, caller, job)
    return page.show("accounts/preview.html", job=found.name, params=found.definition.params)


@router.post("/rules/preview")
async def previewed(caller: Operator, engine: Engine, asked: accounts.PreviewRequest) -> HTMLResponse:
    found = await api.preview(caller, engine, asked)
    return HTMLResponse(render("accounts/previewed.html", previews=found, account=asked.account, in_words=in_words))


@router.post("/rules/trial")
async def tried(caller: Operator, engine: Engine, asked: rules.RuleTrial) -> HTMLResponse:
    found = await api.try_rule(caller, engine, asked)
    return HTMLResponse(render("accounts/previewed.html", previews=found, account=asked.account, in_words=in_words))


@router.get("/rules/columns")
async def columns(caller: Operator, engine: Engine) -> HTMLResponse:
    found = groupby(await accounts.read_columns(engine), lambda column: column.table)
    return HTMLResponse(render("accounts/columns.html", tables={table: list(own) for table, own in found}))


@router.get("/rules/fields")
async def watched_fields(caller: Viewer, page: Page) -> HTMLResponse:
    return page.show("accounts/fields.html", connections=page.state.configuration.connections)


@router.get("/rules/fields/state")
async def state_of_watched_fields(caller: Viewer, engine: Engine) -> HTMLResponse:
    return HTMLResponse(render("accounts/fields_state.html", fields=await accounts.watch_fields(engine, "list")))
