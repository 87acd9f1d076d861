"""OAuth 2 access tokens, from a client's own credentials or from a refresh token."""

import hashlib
import time
from collections.abc import Mapping
from typing import Any

from sqlalchemy.ext.asyncio import AsyncEngine

from qjs_contracts.refusal import Refused
from qjs_infra.database import as_json, execute, fetch_value
from qjs_infra.trust import trusting
from qjs_infra.vault import Vault

_MARGIN_SECONDS = 120
_tokens: dict[str, tuple[str, float]] = {}


def _identity(connection: Mapping[str, Any]) -> str:
    return hashlib.sha256(as_json(sorted(connection["oauth"].items())).encode()).hexdigest()


def forget_token(connection: Mapping[str, Any]) -> None:
    """For one that a server has turned down."""
    _tokens.pop(_identity(connection), None)


async def access_token(engine: AsyncEngine, vault: Vault, connection: Mapping[str, Any]) -> str:
    """`connection` is as `Connection.resolved` gives it."""

    import httpx

    identity, oauth = _identity(connection), connection["oauth"]
    token, expires = _tokens.get(identity, ("", 0))
    if time.monotonic() < expires:
        return token
    form = {key: oauth[key] for key in ("client_id", "client_secret", "scope", "refresh_token") if key in oauth}
    form["grant_type"] = "refresh_token" if "refresh_token" in form else "client_credentials"
    # A provider may hand out a new refresh token each time, and retire the one that was defined.
    async with engine.connect() as db:
        if renewed := await fetch_value(
            db, "SELECT sealed FROM refresh_token WHERE identity = :identity", identity=identity
        ):
            form["refresh_token"] = vault.open("refresh token", renewed)
    try:
        async with httpx.AsyncClient(verify=trusting(connection.get("ca_file")), timeout=20) as client:
            response = await client.post(oauth["token_url"], data=form)
        answer = dict(response.json())
    except (httpx.HTTPError, OSError, ValueError, TypeError) as error:
        raise Refused(
            f"the token server gave no answer that can be used: {str(error) or type(error).__name__}"
        ) from None
    if "access_token" not in answer:
        raise Refused(
            f"the token server refused: {answer.get('error', response.status_code)} {answer.get('error_description', '')}".strip()
        )
    if "refresh_token" in form and answer.get("refresh_token", form["refresh_token"]) != form["refresh_token"]:
        async with engine.begin() as db:
            await execute(
                db,
                """INSERT INTO refresh_token (identity, sealed) VALUES (:identity, :sealed)
                   ON CONFLICT (identity) DO UPDATE SET sealed = excluded.sealed""",
                identity=identity,
                sealed=vault.seal(answer["refresh_token"]),
            )
    _tokens[identity] = (
        answer["access_token"],
        time.monotonic() + float(answer.get("expires_in", 300)) - _MARGIN_SECONDS,
    )
    return str(answer["access_token"])
