"""Setting and removing secrets. No operation gives a value back."""

import re
from urllib.parse import unquote

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.views import SecretView
from qjs_contracts.configuration import NAMED_SECTIONS
from qjs_contracts.connections import Connection
from qjs_contracts.events import Event
from qjs_contracts.placeholders import placeholders
from qjs_contracts.refusal import Refused, Unknown
from qjs_infra.database import execute, fetch, fetch_column
from qjs_infra.state import read_state
from qjs_infra.transitions import log_event
from qjs_infra.vault import Vault

_PASSWORDS_IN_URL = {
    "": re.compile(r"^(?P<before>[^:]+://(?:\$\{[^}]*\}|[^:/])*+:)(?P<password>[^/?#]+)(?=@)"),
    ".query": re.compile(
        r"(?P<before>(?:[?&;]|%3B)(?:ssl)?(?:password|pwd)(?:=|%3D))(?P<password>(?:(?!%3B)[^&#;])+)", re.IGNORECASE
    ),
}


def without_passwords(name: str, connection: Connection) -> tuple[Connection, dict[str, str]]:
    """The connection with each password that was typed into it replaced by a secret, and those secrets."""
    url, password, found = connection.url, connection.password, {}
    for suffix, pattern in _PASSWORDS_IN_URL.items():
        if (match := pattern.search(url)) and not placeholders(match["password"], "secret"):
            found[secret := f"connection.{name}{suffix}"] = unquote(match["password"])
            url = f"{url[: match.start('password')]}${{secret:{secret}}}{url[match.end('password') :]}"
    if password and not placeholders(password, "secret"):
        found[secret := f"connection.{name}.password"] = password
        password = f"${{secret:{secret}}}"
    oauth = connection.oauth and connection.oauth.model_copy()
    for key in ("client_secret", "refresh_token") if oauth else ():
        if (value := getattr(oauth, key)) and not placeholders(value, "secret"):
            found[secret := f"connection.{name}.{key}"] = value
            setattr(oauth, key, f"${{secret:{secret}}}")
    return connection.model_copy(update={"url": url, "password": password, "oauth": oauth}), found


async def set_secret(db: AsyncConnection, vault: Vault, actor: str, name: str, value: str) -> None:
    if not value or "\0" in value:
        raise Refused("a secret cannot be empty, or hold a NUL character.")
    await execute(
        db,
        """INSERT INTO secret (name, sealed, set_by, set_at) VALUES (:name, :sealed, :actor, qjs_now())
           ON CONFLICT (name) DO UPDATE SET sealed = excluded.sealed, set_by = :actor, set_at = excluded.set_at""",
        name=name,
        sealed=vault.seal(value),
        actor=actor,
    )
    await log_event(db, Event.SECRET_CHANGED, actor=actor, detail=f'the secret "{name}" was set')


async def list_secrets(db: AsyncConnection) -> list[SecretView]:
    return [SecretView.model_validate(row) for row in await fetch(db, "SELECT * FROM secret ORDER BY name")]


async def delete_secret(db: AsyncConnection, actor: str, name: str) -> None:
    users = await fetch_column(
        db,
        """SELECT 'job ' || job.name FROM job JOIN revision ON revision.id = job.revision_id
           WHERE job.deleted_at IS NULL AND :name = ANY (secrets) LIMIT 5""",
        name=name,
    )
    configuration = (await read_state(db)).configuration
    for section in NAMED_SECTIONS:
        entries = getattr(configuration, section).items()
        users += (f"{section[:-1]} {key}" for key, entry in entries if name in placeholders(entry.stored(), "secret"))
    if users:
        raise Refused(f'the secret "{name}" is used by {", ".join(users)}.')
    if not await execute(db, "DELETE FROM secret WHERE name = :name", name=name):
        raise Unknown("secret", name, await fetch_column(db, "SELECT name FROM secret"))
    await log_event(db, Event.SECRET_CHANGED, actor=actor, detail=f'the secret "{name}" was deleted')
