"""The set-up pages: every kind of definition that has no page of its own, each with the form of its model."""

from urllib.parse import quote

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.api.access import Admin, Db, Operator
from qjs_console.definitions.entries import SINGLE, find_entry, look_up, section_of
from qjs_console.pages.forms import form_of, new_entry
from qjs_console.pages.frame import Page
from qjs_console.pages.rendering import render
from qjs_contracts.configuration import NAMED_SECTIONS, Configuration
from qjs_contracts.machines import ANY_MACHINE
from qjs_infra.database import fetch_column

router = APIRouter()

# Where a new one is made, and where one of a name is changed.
_OWN_EDITORS = {"job": ("/jobs/+new", "/jobs/{}/edit"), "rule": ("/rules/edit", "/rules/edit?name={}")}


async def suggestions(db: AsyncConnection, configuration: Configuration) -> dict[str, list[str]]:
    """The names that a form offers, by the key that takes them."""
    people = await fetch_column(db, "SELECT name FROM person ORDER BY key LIMIT 500")
    return {
        "machine": [ANY_MACHINE, *await fetch_column(db, "SELECT name FROM machine ORDER BY key LIMIT 500")],
        "connection": list(configuration.connections),
        "calendar": list(configuration.calendars),
        "users": people,
        "lan": people,
    }


@router.get("/setup")
async def setup(caller: Admin, page: Page) -> HTMLResponse:
    sections = {
        section.removesuffix("s"): (form_of(section, None).help, list(getattr(page.state.configuration, section)))
        for section in NAMED_SECTIONS
    }
    return page.show("setup.html", sections=sections, accounts=page.state.configuration.accounts)


@router.get("/setup/{kind}")
async def entry(caller: Admin, page: Page, db: Db, kind: str, name: str | None = None) -> Response:
    """Without a name, a new one."""
    if kind in _OWN_EDITORS:
        return RedirectResponse(_OWN_EDITORS[kind][bool(name)].format(quote(name or "", safe="")), 303)
    found = await find_entry(db, kind, name) if name else await look_up(db, kind, kind) if kind in SINGLE else None
    return page.show(
        "entry.html",
        kind=kind,
        single=kind in SINGLE,
        entry=found,
        form=form_of(section_of(kind), found.definition if found else None),
        suggestions=await suggestions(db, page.state.configuration),
    )


@router.get("/forms/{address}")
async def addition(caller: Operator, address: str, kind: str | None = None) -> HTMLResponse:
    return HTMLResponse(render("addition.html", holder=new_entry(address, kind)))
