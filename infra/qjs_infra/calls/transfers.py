"""Receipts for what has been fetched, sent and filed. They belong to a route, so jobs that share one share them."""

from typing import Any

from qjs_contracts.paths import free_name
from qjs_infra.calls.caller import Call, asked_by, require
from qjs_infra.calls.site import keep_path
from qjs_infra.database import execute, fetch_column, fetch_one, fetch_value

_OWED = """
SELECT max(at) > coalesce((
    SELECT finished_at FROM run WHERE job_id = :job AND status IN ('RAN', 'SUCCESS', 'ERROR')
        AND (status <> 'ERROR' OR cause = 'mail') AND qjs_is_whole(request)
    ORDER BY due_at DESC LIMIT 1), 'epoch')
FROM transferred WHERE job_id = :job AND route = :route AND draft IS NOT NULL
"""


@asked_by("download", "fetch_mail", "transfer", "upload")
async def begin(call: Call, route: str) -> dict[str, Any]:
    """`owed`: the job has moved a file since it last succeeded, so its later steps have work even if this has none."""
    return {"job": call.job_id, "owed": bool(await fetch_value(call.db, _OWED, job=call.job_id, route=route))}


@asked_by("download", "fetch_mail", "transfer", "upload")
async def finished(call: Call, route: str, items: list[str]) -> list[str]:
    sql = "SELECT DISTINCT item FROM transferred WHERE route = :route AND item = ANY (:items) AND finished"
    return await fetch_column(call.db, sql, route=route, items=items)


@asked_by("download", "fetch_mail", "transfer", "upload")
async def take(call: Call, route: str, item: str, digest: str, draft: str | None, finished: bool) -> dict[str, Any]:
    """The receipt as it now stands. Of several drafts of one file, only the first gets one."""
    require(route != "account", "the receipts of filed documents")
    row = await fetch_one(
        call.db,
        """INSERT INTO transferred (route, item, digest, draft, finished, job_id, at)
           VALUES (:route, :item, :digest, :draft, :finished, :job, qjs_now())
           ON CONFLICT (route, item, digest) DO UPDATE SET finished = transferred.finished OR :finished
           RETURNING draft, finished""",
        route=route,
        item=item,
        digest=digest,
        draft=draft,
        finished=finished,
        job=call.job_id,
    )
    assert row is not None
    return row._asdict()


@asked_by("download", "fetch_mail", "transfer", "upload")
async def receipt(call: Call, route: str, item: str, digest: str) -> dict[str, Any] | None:
    sql = "SELECT draft, finished FROM transferred WHERE route = :route AND item = :item AND digest = :digest"
    row = await fetch_one(call.db, sql, route=route, item=item, digest=digest)
    return row._asdict() if row else None


@asked_by("download", "fetch_mail", "transfer")
async def accepted(call: Call, drafts: list[str]) -> list[str]:
    return await fetch_column(call.db, "SELECT draft FROM transferred WHERE draft = ANY (:drafts)", drafts=drafts)


@asked_by("docimport")
async def file_document(call: Call, path: str, name: str, account: str, digest: str) -> None:
    """Keeps it under its account, in one commit with the receipt that keeps it from being filed again."""
    if await execute(
        call.db,
        """INSERT INTO transferred (route, item, digest, finished, job_id, at)
           VALUES ('account', :account, :digest, true, :job, qjs_now()) ON CONFLICT DO NOTHING""",
        account=account,
        digest=digest,
        job=call.job_id,
    ):
        # A file that is kept replaces one of its name, which may be another account's document.
        sql = "SELECT name FROM file WHERE run_id = ANY (:runs) AND starts_with(name, :stem)"
        names = await fetch_column(call.db, sql, runs=call.lineage, stem=name.rpartition(".")[0] or name)
        await keep_path(call, path, free_name(name, names.__contains__), "private", ["account", account])
