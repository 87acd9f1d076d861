"""Signing in through an OpenID Connect provider: the authorization code flow with PKCE, and who gets in."""

import json
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import timedelta
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_console import sessions
from qjs_console.definitions.apply import editing
from qjs_console.errands import Unanswered
from qjs_console.people import digest_of, set_person
from qjs_contracts.fields import Name
from qjs_contracts.identity_providers import IdentityProvider
from qjs_contracts.placeholders import fill, placeholders
from qjs_contracts.refusal import Forbidden, Unknown
from qjs_infra.database import execute, fetch_one
from qjs_infra.logs import log
from qjs_infra.state import read_state
from qjs_infra.trust import trusting
from qjs_infra.vault import Vault

ATTEMPT_LASTS = timedelta(minutes=10)


@dataclass(frozen=True)
class _Attempt:
    """The browser carries it, sealed, so any console can finish what another began."""

    provider: str
    callback: str
    then: str
    state: str
    nonce: str
    verifier: str


@lru_cache(maxsize=8)
def _client(issuer: str, client_id: str, secret: str, scope: str, ca_file: str | None, hour: int) -> Any:
    """It keeps the provider's description and keys, for that hour."""
    from authlib.integrations.starlette_client import OAuth

    return OAuth().register(
        "provider",
        client_id=client_id,
        client_secret=secret or None,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": scope, "code_challenge_method": "S256", "timeout": 10, "verify": trusting(ca_file)},
    )


@contextmanager
def _talking_to(name: str) -> Iterator[None]:
    """Whatever a provider sends, the person gets a sentence."""
    from authlib.common.errors import AuthlibBaseError

    try:
        yield
    except AuthlibBaseError as error:
        raise Forbidden(f"the sign-in with {name} was not accepted: {error}") from None
    except Exception as error:
        log.error("an identity provider gave no usable answer", provider=name, error=repr(error))
        raise Unanswered(f"{name} gave no answer that can be used. The console's log says more.") from None


async def _find(engine: AsyncEngine, vault: Vault, name: str) -> tuple[IdentityProvider, Any]:
    async with engine.connect() as db:
        provider = (await read_state(db)).configuration.identity_providers.get(name)
        if provider is None:
            raise Unknown("identity provider", name)
        values = await vault.read_all(db)
    for missing in set(placeholders(provider.client_secret, "secret")) - values.keys():
        raise Unanswered(f'{name} needs the secret "{missing}", which is not set.')
    secret, hour = fill(provider.client_secret or "", lambda _, key: values.get(key, "")), int(time.time() // 3600)
    with _talking_to(name):
        return provider, _client(provider.issuer, provider.client_id, secret, provider.scope, provider.ca_file, hour)


async def begin(engine: AsyncEngine, vault: Vault, name: str, callback: str, then: str) -> tuple[str, str]:
    """Where to send the browser, and what it must bring back."""
    _, client = await _find(engine, vault, name)
    with _talking_to(name):
        made = await client.create_authorization_url(callback)
    attempt = _Attempt(name, callback, then, made["state"], made["nonce"], made["code_verifier"])
    return made["url"], vault.seal(json.dumps(asdict(attempt)))


def _attempt_in(vault: Vault, sealed: str, state: str) -> _Attempt:
    try:
        attempt = _Attempt(**json.loads(vault.open_if_fresh(sealed, ATTEMPT_LASTS) or ""))
        if secrets.compare_digest(digest_of(attempt.state), digest_of(state)):
            return attempt
    except (ValueError, TypeError):
        pass
    raise Forbidden("this sign-in took too long, or began in another browser or at another address. Begin again.")


def _name_in(provider: IdentityProvider, claims: Mapping[str, Any]) -> str:
    if provider.name_claim == "email" and claims.get("email_verified") not in (True, "true"):
        raise Forbidden("the provider has not verified your mail address.")
    try:
        return TypeAdapter(Name).validate_python(claims.get(provider.name_claim))
    except ValueError:
        raise Forbidden(f'the claim "{provider.name_claim}" is missing, or cannot be a name here.') from None


async def _admit(db: AsyncConnection, through: str, provider: IdentityProvider, claims: Mapping[str, Any]) -> str:
    """A name counts only the first time. From then on it is the account, which the provider gives to nobody else."""
    subject = digest_of(f"{through}\n{claims['iss']}\n{claims['sub']}")
    person = await fetch_one(db, "SELECT * FROM person WHERE subject = :subject", subject=subject)
    name = person.name if person else _name_in(provider, claims)
    person = person or await fetch_one(db, "SELECT * FROM person WHERE key = :key", key=name.casefold())
    if (person.provider != through) if person else not provider.roles:
        raise Forbidden(f"{name} has not been given access through {through}. Ask an administrator.")
    if person and person.subject not in (None, subject):
        raise Forbidden(f"the name {name} belongs to another account at {through}. Ask an administrator.")
    if provider.roles:
        if (role := provider.role_of(claims)) is None:
            raise Forbidden(f"{name} is in no group of {through} that has access. Ask an administrator.")
        if person is None or person.role != role:
            await set_person(db, f"({through})", name, role, through)
    await execute(db, "UPDATE person SET subject = :subject WHERE key = :key", subject=subject, key=name.casefold())
    return name.casefold()


async def finish(engine: AsyncEngine, vault: Vault, sealed: str, answer: Mapping[str, str]) -> tuple[str, str]:
    """A new session, and where the person wanted to go."""
    attempt = _attempt_in(vault, sealed, answer.get("state", ""))
    name = attempt.provider
    if "code" not in answer:
        raise Forbidden(f"{name} did not sign you in ({answer.get('error', 'it gave no reason')[:100]}).")
    provider, client = await _find(engine, vault, name)
    with _talking_to(name):
        token = await client.fetch_access_token(attempt.callback, code=answer["code"], code_verifier=attempt.verifier)
        ours = {"aud": {"essential": True, "values": [provider.client_id]}}
        claims = dict(await client.parse_id_token(token, attempt.nonce, ours))
        wanted = {provider.name_claim, *([provider.groups_claim] if provider.roles else [])}
        if wanted - claims.keys() and "userinfo_endpoint" in client.server_metadata:
            claims = dict(await client.userinfo(token={**token, "userinfo": claims})) | claims
    try:
        async with editing(engine) as db:
            return await sessions.sign_in(db, await _admit(db, name, provider, claims), f"with {name}"), attempt.then
    except Forbidden as refusal:
        async with engine.begin() as db:
            await sessions.log_refusal(db, f"with {name}: {refusal}")
        raise
