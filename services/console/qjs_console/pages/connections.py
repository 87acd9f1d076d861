"""Connections, with the secrets and the folders that steps use."""

import re

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from qjs_console.api.access import Admin, Db
from qjs_console.one_offs import online_machines
from qjs_console.pages.frame import Page
from qjs_console.secret_store import list_secrets
from qjs_contracts.placeholders import placeholders

router = APIRouter()


def _server(url: str) -> str:
    """Without the user, the password and the query, where a key may stand."""
    return re.sub(r"://[^/]*@", "://", url).partition("?")[0]


@router.get("/connections")
async def connections(caller: Admin, page: Page, db: Db) -> HTMLResponse:
    configuration, secrets = page.state.configuration, await list_secrets(db)
    known = {one.name for one in secrets}
    listed = [
        {
            "name": name,
            "scheme": one.scheme,
            "server": _server(one.url),
            "missing": [secret for secret in placeholders(one.stored(), "secret") if secret not in known],
        }
        for name, one in sorted(configuration.connections.items(), key=lambda item: item[0].casefold())
    ]
    return page.show(
        "accounts/connections.html",
        connections=listed,
        secrets=secrets,
        folders=configuration.folders,
        machines=await online_machines(db),
    )
