"""Receipts for what has been fetched, sent and filed. They belong to a route, so jobs that share one share them."""

from typing import Any

from qjs_contracts.paths import free_name
from qjs_infra.calls.caller import Call, asked_by, require
from qjs_infra.calls.site import keep_path
from qjs_infra.database import as_json, execute, fetch, fetch_column, fetch_one, fetch_value

_OWED = """
SELECT max(at) > coalesce((
    SELECT finished_at FROM run WHERE job_id = :job AND status IN ('RAN', 'SUCCESS', 'ERROR')
        AND (status <> 'ERROR' OR cause = 'mail') AND qjs_is_whole(request)
    ORDER BY due_at DESC LIMIT 1), 'epoch')
FROM transferred WHERE job_id = :job AND route = :route AND draft IS NOT NULL
"""

_TAKE = """
INSERT INTO transferred (route, item, digest, draft, finished, job_id, at)
SELECT DISTINCT ON (item, digest) :route, item, digest, draft, CAST(:finished AS boolean), CAST(:job AS bigint), qjs_now()
FROM jsonb_to_recordset(:claims) given (item text, digest text, draft text) ORDER BY item, digest, draft
ON CONFLICT (route, item, digest) DO UPDATE SET finished = transferred.finished OR excluded.finished
RETURNING draft, finished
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
async def take(call: Call, route: str, claims: list[dict[str, str | None]], finished: bool) -> list[dict[str, Any]]:
    """Each claim has `item`, `digest` and `draft`. Of several drafts of one file, only the first gets a receipt.

    Returns the receipts as they now stand, in no order.
    """
    require(route != "account", "the receipts of filed documents")
    rows = await fetch(call.db, _TAKE, route=route, claims=as_json(claims), finished=finished, job=call.job_id)
    return [row._asdict() for row in rows]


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
