"""Where each incoming file came from, so that whoever sent one can be told that it was rejected."""

from typing import Any

from qjs_infra.calls.caller import Call, asked_by
from qjs_infra.database import as_json, execute, fetch_one


@asked_by("download", "fetch_mail", "transfer")
async def note(call: Call, names: dict[str, str], source: str, sender: str | None = None) -> None:
    """`names` has each file's by the SHA-256 of its content, in hexadecimal."""
    await execute(
        call.db,
        """INSERT INTO arrival (digest, name, source, sender, at)
           SELECT key, value, :source, :sender, qjs_now() FROM jsonb_each_text(:names) ORDER BY key
           ON CONFLICT (digest) DO UPDATE
           SET (name, source, sender, at) = (excluded.name, excluded.source, excluded.sender, excluded.at)""",
        names=as_json(names),
        source=source,
        sender=sender,
    )


@asked_by("load")
async def origin(call: Call, digest: str) -> dict[str, Any] | None:
    row = await fetch_one(call.db, "SELECT name, source, sender, at FROM arrival WHERE digest = :digest", digest=digest)
    return row._asdict() if row else None
