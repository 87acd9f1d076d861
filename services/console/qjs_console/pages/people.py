"""The pages of users: all of them, one of them, and one's own."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from qjs_console.api.access import Admin, Anyone, Db
from qjs_console.pages.frame import Page
from qjs_console.passwords import LONGEST, SHORTEST
from qjs_console.people import list_people, read_person
from qjs_console.tokens import list_tokens
from qjs_contracts.scopes import Scope

router = APIRouter()
_PAGE = 100
_ENDED_TOKENS = 10


async def _about(page: Page, db: Db, name: str, template: str) -> HTMLResponse:
    person, providers = await read_person(db, name), page.state.configuration.identity_providers
    return page.show(
        template,
        person=person,
        tokens=await list_tokens(db, person.name.casefold(), person.tokens + _ENDED_TOKENS),
        scopes=[scope for scope in Scope if scope.suits(person.role)],
        providers=providers,
        shortest=SHORTEST,
        longest=LONGEST,
    )


@router.get("/people")
async def everybody(caller: Admin, page: Page, db: Db, q: str = "", after: str = "") -> HTMLResponse:
    people = await list_people(db, like=q.strip(), after=after, limit=_PAGE + 1)
    return page.show(
        "people/all.html",
        people=people[:_PAGE],
        q=q,
        after=after,
        onward=people[_PAGE - 1].name if people[_PAGE:] else None,
        providers=page.state.configuration.identity_providers,
    )


@router.get("/people/{name}")
async def one(caller: Admin, page: Page, db: Db, name: str) -> HTMLResponse:
    return await _about(page, db, name, "people/one.html")


@router.get("/me")
async def me(caller: Anyone, page: Page, db: Db) -> HTMLResponse:
    return await _about(page, db, caller.name, "people/me.html")
