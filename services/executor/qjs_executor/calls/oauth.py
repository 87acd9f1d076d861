"""OAuth 2 for a step's connection."""

from typing import Any

from qjs_executor.calls.caller import Call
from qjs_executor.calls.site import connection
from qjs_infra.oauth import access_token


async def token(call: Call, name: str) -> dict[str, Any]:
    resolved = (await connection(call, name))["connection"]
    await call.db.commit()
    found = await access_token(call.db.engine, call.vault, resolved)
    return {"token": found, "secrets": [found]}
