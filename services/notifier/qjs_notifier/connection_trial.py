"""Signing in to a mail server, without sending anything."""

from functools import partial
from typing import Any

from sqlalchemy.ext.asyncio import AsyncEngine

from qjs_contracts.masking import Masker
from qjs_contracts.refusal import Refused, Unknown
from qjs_infra.oauth import access_token
from qjs_infra.state import read_state
from qjs_infra.vault import Vault
from qjs_notifier.channels.answers import Unreachable
from qjs_notifier.channels.smtp import MailServer


async def try_mail_server(engine: AsyncEngine, vault: Vault, request: dict[str, Any]) -> dict[str, Any]:
    async with engine.connect() as db:
        connections, secrets = (await read_state(db)).configuration.connections, await vault.read_all(db)
    if request["name"] not in connections:
        raise Unknown("connection", request["name"], connections)
    try:
        resolved = connections[request["name"]].resolved(secrets)
    except Refused as refusal:
        return {"passed": [], "failed": "settings", "answer": str(refusal)}
    server = MailServer(resolved, partial(access_token, engine, vault, resolved))
    failed, answer = None, "The server is ready to take mail. None was sent."
    try:
        await server.open()
    except Unreachable as error:
        failed, answer = error.stage, str(error).removeprefix(f"{error.stage}: ")
    finally:
        await server.close()
    passed = ["settings", *(server.stages[:-1] if failed else server.stages)]
    return {"passed": passed, "failed": failed, "answer": Masker(secrets.values()).text(answer)}
