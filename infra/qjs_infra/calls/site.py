"""The calls behind `Site`, which any step may need."""

from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from qjs_contracts.connections import Connection
from qjs_contracts.masking import Masker
from qjs_contracts.placeholders import placeholders
from qjs_contracts.recipients import parse_recipients
from qjs_contracts.refusal import Refused, Unknown
from qjs_contracts.wall_clock import wall_time
from qjs_infra.calls.caller import FORKED, Call, asked_by, require
from qjs_infra.calls.definitions import entry
from qjs_infra.database import as_json, execute, fetch, fetch_value
from qjs_infra.files import files_of, keep_file, read_file
from qjs_infra.mail import Mail, queue_mail
from qjs_infra.state import State


async def resolve(call: Call, name: str) -> tuple[dict[str, Any], list[str]]:
    """A connection with its secrets filled in, and those of them that a step gets to see."""
    found: Connection = entry(call, "connections", name)
    known = await call.vault.read_all(call.db)
    seen = [known[one] for one in placeholders(found.stored() | {"oauth": None}, "secret") if one in known]
    return found.resolved(known), seen


@asked_by(*FORKED)
async def connection(call: Call, name: str) -> dict[str, Any]:
    """A step asks for an access token, and never has the client's secret or the refresh token."""
    resolved, secrets = await resolve(call, name)
    return {"connection": resolved | ({"oauth": True} if "oauth" in resolved else {}), "secrets": secrets}


@asked_by(*FORKED)
async def evaluate(call: Call, text: str, is_template: bool, zone: str, params: dict[str, str]) -> str:
    from qjs_infra.expressions import text_of

    return await text_of(call.db, text, wall_time(call.state.now, ZoneInfo(zone)), params, is_template=is_template)


@asked_by(*FORKED)
async def value(call: Call, text: str, zone: str, params: dict[str, str]) -> Any:
    from qjs_infra.expressions import value_of

    return (await value_of(call.db, text, wall_time(call.state.now, ZoneInfo(zone)), params))[1]


@asked_by(*FORKED)
async def most_file_bytes(call: Call) -> int:
    return call.state.configuration.settings.max_file_mb << 20


def check_size(name: str, size: int, state: State) -> None:
    if size > (most := state.configuration.settings.max_file_mb) << 20:
        raise Refused(f"{name} is larger than settings.max_file_mb, which is {most:,} MB")


async def keep_path(call: Call, path: str, name: str, role: str, record: list[str] | None = None) -> int:
    source = call.files.source(path)
    try:
        check_size(name, source.stat().st_size, call.state)
        return await keep_file(call.db, call.run, name, source, role, record)
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise Refused(f"{name} cannot be read: {error.strerror}") from None


@asked_by(*FORKED)
async def keep(call: Call, path: str, name: str, role: str, record: list[str] | None = None) -> int:
    require(record is None or call.grant.files_under(record[0]), "that kind of business record")
    return await keep_path(call, path, name, role, record)


@asked_by(*FORKED)
async def kept(call: Call) -> list[dict[str, Any]]:
    return [row._asdict() for row in await files_of(call.db, call.lineage)]


@asked_by(*FORKED)
async def fetch_file(call: Call, file_id: int, path: str) -> None:
    if not any(row.id == file_id for row in await files_of(call.db, call.lineage)):
        raise Unknown("file of this run", str(file_id))
    await call.db.commit()
    with call.files.target(path).open("wb") as file:
        async for piece in read_file(call.db.engine, file_id):
            file.write(piece)


@asked_by(*FORKED)
async def recall(call: Call, key: str) -> Any:
    return await fetch_value(
        call.db, "SELECT value FROM mark WHERE job_id = :job AND key = :key", job=call.job_id, key=key
    )


@asked_by(*FORKED)
async def remember(call: Call, key: str, value: Any) -> None:
    require(key != "watch", "the mark of its watch")
    await execute(
        call.db,
        """INSERT INTO mark (job_id, key, value) VALUES (:job, :key, :value)
           ON CONFLICT (job_id, key) DO UPDATE SET value = excluded.value""",
        job=call.job_id,
        key=key,
        value=as_json(value),
    )


@asked_by("bulk_mail")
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
                await keep_path(call, path, f"{one['once']}/{Path(path).name}", "private")
                for path in one.get("attach", [])
            ]
            new.append(
                Mail(
                    to, one["subject"], one["text"], one.get("html"), files, one.get("sender"), one.get("reply_to"), key
                )
            )
    await queue_mail(call.db, kind, call.run, new)
    return len(new)


async def batch_news(call: Call, number: int, kind: str, request: dict[str, Any], **more_params: str) -> Any:
    """Begin or follow the batch of a step. Its parameters and its limit are the definition's, whoever asks."""
    require(number in call.grant.steps and call.grant.steps[number].kind == kind, f"a {kind} as step {number}")
    step = call.grant.steps[number]
    mask = Masker(step.secrets.values()).text
    params = {name: mask(value) for name, value in step.params.items()} | more_params
    request |= {"step": number, "params": params, "max_accounts": call.grant.job.get("max_accounts")}
    if kind == "qfilestep":
        request["scan"] = step.settings
    sql = "SELECT qjs_follow_batch(:executor, :run, :attempt, :request)"
    news = await fetch_value(
        call.db, sql, executor=call.executor, run=call.run, attempt=call.attempt, request=as_json(request)
    )
    return news | {"resting": call.state.why_resting("qfilestep")}


@asked_by("qfilestep")
async def follow_batch(call: Call, step: int, stop: bool = False) -> Any:
    return await batch_news(call, step, "qfilestep", {"stop": True} if stop else {})
