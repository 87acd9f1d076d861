"""What stands round every page: who is looking, the menu, and the pulse that keeps the page current."""

from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request
from fastapi.responses import HTMLResponse, PlainTextResponse

from qjs_console.api.access import Anyone, Db, Engine, cookie_name
from qjs_console.pages.rendering import render
from qjs_console.people import Caller
from qjs_console.sessions import proof_of
from qjs_contracts.statuses import Role
from qjs_infra.database import fetch_one, fetch_value
from qjs_infra.state import SCHEDULER, State, read_state

router = APIRouter()

# Heading, and under it: address, name, and the least role that sees it.
_MENU = {
    "Scheduler": [
        ("/", "Tonight", Role.VIEWER),
        ("/jobs", "Jobs", Role.VIEWER),
        ("/my-jobs", "My jobs", Role.USER),
        ("/runs", "Runs", Role.VIEWER),
        ("/forecast", "Forecast", Role.VIEWER),
        ("/machines", "Machines", Role.VIEWER),
    ],
    "Accounts": [
        ("/rules", "Rules", Role.VIEWER),
        ("/batches", "Batches", Role.VIEWER),
        ("/letters", "Letters", Role.VIEWER),
        ("/incoming", "Incoming files", Role.USER),
        ("/reports", "Reports", Role.VIEWER),
    ],
    "Office": [
        ("/inbox", "Inbox", Role.USER),
        ("/log", "Log and audit", Role.VIEWER),
        ("/connections", "Connections", Role.ADMIN),
        ("/setup", "Set-up", Role.ADMIN),
        ("/people", "People", Role.ADMIN),
    ],
}
_PULSE = "concat((SELECT max(id) FROM event), '.', (SELECT max(id) FROM lan_mail))"
_FRAME = f"""
SELECT {_PULSE} AS pulse,
       (SELECT count(*) FROM (SELECT FROM lan_mail WHERE user_key = :user AND read_at IS NULL AND archived_at IS NULL
                              ORDER BY id DESC LIMIT 100) unread) AS unread
"""


@dataclass(frozen=True)
class Visit:
    request: Request
    caller: Caller
    state: State
    pulse: str
    unread: int

    def _here(self, **changes: Any) -> str:
        """This address, with some of its query changed. None takes a part out."""
        query = {key: value for key, value in (dict(self.request.query_params) | changes).items() if value is not None}
        return f"?{urlencode(query)}"

    def show(self, template: str, **context: Any) -> HTMLResponse:
        role = self.caller.role
        menu = {heading: [one[:2] for one in links if role.covers(one[2])] for heading, links in _MENU.items()}
        return HTMLResponse(
            render(
                template,
                caller=self.caller,
                may_view=role.covers(Role.VIEWER),
                may_operate=role.covers(Role.OPERATOR),
                may_define=role.covers(Role.ADMIN),
                now=self.state.now,
                zone=self.state.configuration.zone,
                paused=SCHEDULER in self.state.switches,
                proof=proof_of(self.request.cookies.get(cookie_name(self.request), "")),
                pulse=self.pulse,
                unread=self.unread,
                menu=menu,
                area="/" + self.request.url.path.split("/")[1],
                here=self._here,
                **context,
            )
        )


async def _visit(request: Request, caller: Anyone, engine: Engine) -> Visit:
    """The pulse is read before the page's own data, so a change in between leads to one more refresh, not one less."""
    async with engine.connect() as db:
        frame = await fetch_one(db, _FRAME, user=caller.key)
        assert frame
        return Visit(request, caller, await read_state(db), frame.pulse, frame.unread)


Page = Annotated[Visit, Depends(_visit)]


@router.get("/pulse", response_class=PlainTextResponse)
async def pulse(caller: Anyone, db: Db) -> str:
    """It differs once something has happened."""
    return str(await fetch_value(db, f"SELECT {_PULSE}"))
