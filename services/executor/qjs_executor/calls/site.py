"""The calls behind `Site`, which any step may need."""

from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from qjs_contracts.connections import Connection
from qjs_contracts.placeholders import placeholders
from qjs_contracts.recipients import parse_recipients
from qjs_contracts.refusal import Refused, Unknown
from qjs_contracts.wall_clock import wall_time
from qjs_executor.calls.caller import Call
from qjs_infra.database import as_json, execute, fetch, fetch_value
from qjs_infra.files import files_of, keep_file, read_file
from qjs_infra.mail import Mail, queue_mail
from qjs_infra.run_requests import request_on_behalf


async def defined(call: Call, section: str, name: str | None) -> Any:
    entries = call.state.configuration.stored().get(section)
    if name is None:
        return entries
    found = next((entry for key, entry in (entries or {}).items() if key.casefold() == name.casefold()), None)
    if found is None:
        raise Unknown(section.removesuffix("s"), name, entries or {})
    return found


async def connection(call: Call, name: str) -> dict[str, Any]:
    stored = await defined(call, "connections", name)
    known, own = await call.vault.read_all(call.db), Connection.model_validate(stored)
    secrets = {one: known[one] for one in placeholders(stored, "secret") if one in known}
    return {"connection": own.resolved(secrets), "secrets": list(secrets.values())}


async def evaluate(call: Call, text: str, is_template: bool, zone: str, params: dict[str, str]) -> str:

    from qjs_infra.expressions import text_of

    return await text_of(call.db, text, wall_time(call.state.now, ZoneInfo(zone)), params, is_template=is_template)


async def value(call: Call, text: str, zone: str, params: dict[str, str]) -> Any:
    from qjs_infra.expressions import value_of

    return (await value_of(call.db, text, wall_time(call.state.now, ZoneInfo(zone)), params))[1]


async def most_file_bytes(call: Call) -> int:
    return call.state.configuration.settings.max_file_mb << 20


async def keep(call: Call, path: str, name: str, role: str, record: list[str] | None = None) -> int:
    most = call.state.configuration.settings.max_file_mb
    try:
        if Path(path).stat().st_size > most << 20:
            raise Refused(f"{name} is larger than settings.max_file_mb, which is {most:,} MB")
        return await keep_file(call.db, call.run, name, Path(path), role, record)
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise Refused(f"{name} cannot be read: {error.strerror}") from None


async def kept(call: Call) -> list[dict[str, Any]]:
    return [row._asdict() for row in await files_of(call.db, call.lineage)]


async def fetch_file(call: Call, file_id: int, path: str) -> None:
    if not any(row.id == file_id for row in await files_of(call.db, call.lineage)):
        raise Unknown("file of this run", str(file_id))
    await call.db.commit()
    with Path(path).open("wb") as file:
        async for piece in read_file(call.db.engine, file_id):
            file.write(piece)


async def recall(call: Call, key: str) -> Any:
    return await fetch_value(
        call.db, "SELECT value FROM mark WHERE job_id = :job AND key = :key", job=call.job_id, key=key
    )


async def remember(call: Call, key: str, value: Any) -> None:
    await execute(
        call.db,
        """INSERT INTO mark (job_id, key, value) VALUES (:job, :key, :value)
           ON CONFLICT (job_id, key) DO UPDATE SET value = excluded.value""",
        job=call.job_id,
        key=key,
        value=as_json(value),
    )


async def mail(call: Call, mails: list[dict[str, Any]], kind: str) -> int:
    keys = [f"{call.lineage[0]}:{one['once']}" for one in mails]
    queued = {row.once for row in await fetch(call.db, "SELECT once FROM delivery WHERE once = ANY (:keys)", keys=keys)}
    new = []
    for key, one in zip(keys, mails, strict=True):
        if key not in queued:
            queued.add(key)
            try:
                to = parse_recipients(one["to"])
            except ValueError as error:
                raise Refused(str(error)) from None
            # Each is kept under a name of its own, and attached under the last part of that.
            files = [
                await keep(call, path, f"{one['once']}/{Path(path).name}", "private") for path in one.get("attach", [])
            ]
            new.append(
                Mail(
                    to, one["subject"], one["text"], one.get("html"), files, one.get("sender"), one.get("reply_to"), key
                )
            )
    await queue_mail(call.db, kind, call.run, new)
    return len(new)


async def request_job(call: Call, name: str, params: dict[str, str], once: str) -> None:
    await execute(call.db, "SELECT qjs_take_turn()")
    key = f"{call.lineage[0]}:{once}"
    if problem := await request_on_behalf(call.db, call.run, f"run {call.run}", name, [params], once=key):
        raise Refused(f"{name} could not be asked for: {problem}")


async def follow_batch(call: Call, request: dict[str, Any]) -> Any:
    sql = "SELECT qjs_follow_batch(:executor, :run, :attempt, :request)"
    return await fetch_value(
        call.db, sql, executor=call.executor, run=call.run, attempt=call.attempt, request=as_json(request)
    )
