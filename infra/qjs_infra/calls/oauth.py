"""OAuth 2 for a step's connection."""

from typing import Any

from qjs_infra.calls.caller import Call, asked_by
from qjs_infra.calls.site import resolve
from qjs_infra.oauth import access_token


@asked_by("http", "fetch_mail", "try_connection")
async def token(call: Call, name: str) -> dict[str, Any]:
    resolved, _ = await resolve(call, name)
    await call.db.commit()
    found = await access_token(call.db.engine, call.vault, resolved)
    return {"token": found, "secrets": [found]}
