"""The history of batch documents, and their QA. The fields have the names that Q-LawE's screens give them."""

import datetime
from typing import Literal

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.fields import MOST_ID
from qjs_console.views import Instant, View
from qjs_contracts.events import Event
from qjs_contracts.refusal import Refused, Unknown
from qjs_infra.database import Record, execute, fetch, fetch_column, fetch_value
from qjs_infra.document_batches import TOTALS, count_verdict
from qjs_infra.state import read_state
from qjs_infra.transitions import log_event

Verdict = Literal["pending", "passed", "failed"]


class _Processed(View):
    id: int
    code: str
    leg_state: str | None
    byuser: str
    date: datetime.date
    timestart: Instant
    timeend: Instant | None
    seconds: float | None
    mailmerge: int
    attached: int


class DocumentBatchView(_Processed):
    run: int
    descr: str
    pcname: str
    numtasks: int
    avgseconds: float
    taskerror: int
    pdf: int
    pdffolder: str | None
    printed: int
    to_printer: str | None
    bundle: str | None
    qa_pending: int
    qa_failed: int


class FiledPdf(View):
    id: int
    name: str
    size: int


class DocumentView(_Processed):
    """What became of one task of one account."""

    batch: int
    ourfile: str
    taskcode: str
    taskerror: str | None
    error_desc: str | None
    error_det: str | None
    pdffile: str | None
    printed: bool
    doc_codes: list[str]
    doc_result: str
    files: list[FiledPdf]
    qa_user: str | None
    qa_date: Instant | None
    qa_pass: bool
    qa_fail: bool
    qa_reason: str | None


_DOCUMENTS = """
SELECT document.id, batch_id AS batch, code, byuser, ourfile, taskcode, document.leg_state, taskerror, error_desc, error_det,
       document.timestart, document.timeend, seconds, pdffile, printed, doc_codes, qa_user, qa_date, qa_reason,
       qa_passed IS true AS qa_pass, qa_passed IS false AS qa_fail, cardinality(files) AS attached,
       CASE WHEN printed THEN cardinality(files) ELSE 0 END AS mailmerge,
       CASE WHEN error_desc IS NOT NULL THEN 'failed'
            ELSE concat_ws(', ', 'filed', CASE WHEN printed THEN 'printed' END,
                           CASE WHEN bundle IS NOT NULL THEN 'bundled' END) END AS doc_result,
       (SELECT coalesce(jsonb_agg(jsonb_build_object('id', id, 'name', name, 'size', size) ORDER BY id), '[]')
        FROM file WHERE id = ANY (files)) AS files
FROM document JOIN document_batch ON document_batch.id = batch_id
"""
_VERDICTS = {
    "pending": "qa_passed IS NULL AND cardinality(files) > 0",
    "passed": "qa_passed",
    "failed": "NOT qa_passed",
}

# One step in the index for each batch, however many of its documents wait.
_FOR_QA = f"""
WITH RECURSIVE waiting (id) AS (
    SELECT CAST(:before AS bigint)
    UNION ALL
    SELECT (SELECT max(batch_id) FROM document WHERE {_VERDICTS["pending"]} AND batch_id < waiting.id)
    FROM waiting WHERE id IS NOT NULL
)
SELECT id FROM waiting WHERE id < :before LIMIT :limit
"""


async def _dated(db: AsyncConnection, sql: str, **values: object) -> list[dict[str, object]]:
    zone = (await read_state(db)).configuration.zone
    return [row._asdict() | {"date": row.timestart.astimezone(zone).date()} for row in await fetch(db, sql, **values)]


async def list_batches(
    db: AsyncConnection, *, for_qa: bool, limit: int, before: int | None = None
) -> list[DocumentBatchView]:
    """They are chosen first, so that only those which are listed are added up."""
    newest = "SELECT id FROM document_batch WHERE id < :before ORDER BY id DESC LIMIT :limit"
    chosen = await fetch_column(db, _FOR_QA if for_qa else newest, before=before or MOST_ID, limit=limit)
    rows = await _dated(db, f"{TOTALS} WHERE batch.id = ANY (:chosen) ORDER BY batch.id DESC", chosen=chosen)
    return [DocumentBatchView.model_validate(row) for row in rows]


async def find_batch(db: AsyncConnection, number: int) -> DocumentBatchView:
    if not (rows := await _dated(db, f"{TOTALS} WHERE batch.id = :id", id=number)):
        raise Unknown("batch of documents", str(number))
    return DocumentBatchView.model_validate(rows[0])


async def list_documents(
    db: AsyncConnection,
    *,
    limit: int,
    batch: int | None = None,
    account: str | None = None,
    qa: Verdict | None = None,
    errors: bool = False,
    beyond: int | None = None,
) -> list[DocumentView]:
    """A batch's in the order that they were made, and otherwise newest first. A further page begins `beyond` an id."""
    if batch is not None and not await fetch(db, "SELECT 1 FROM document_batch WHERE id = :batch", batch=batch):
        raise Unknown("batch of documents", str(batch))
    order, further = ("DESC", "<") if batch is None else ("ASC", ">")
    # A range, and an order that begins with the batch, keep PostgreSQL from walking through all documents by id.
    lead = f"batch_id {order}, " if account is None and (batch or qa or errors) else ""
    filters = {
        "batch_id BETWEEN :batch AND :batch": batch,
        "ourfile = :account": account,
        "error_desc IS NOT NULL": errors or None,
    }
    filters[f"document.id {further} :beyond"] = beyond
    where = [_VERDICTS[qa] if qa else "true", *(test for test, given in filters.items() if given is not None)]
    sql = f"{_DOCUMENTS} WHERE {' AND '.join(where)} ORDER BY {lead}document.id {order} LIMIT :limit"
    rows = await _dated(db, sql, batch=batch, account=account and account.rstrip(), beyond=beyond, limit=limit)
    return [DocumentView.model_validate(row) for row in rows]


async def next_for_qa(db: AsyncConnection, batch: int, after: int) -> int | None:
    """After the batch's last come those that were passed over."""
    waiting = f"SELECT min(id) FROM document WHERE batch_id = :batch AND {_VERDICTS['pending']}"
    sql = f"SELECT coalesce(({waiting} AND id > :after), ({waiting}))"
    found: int | None = await fetch_value(db, sql, batch=batch, after=after)
    return found


async def place_in_batch(db: AsyncConnection, document: DocumentView) -> Record:
    """The `previous` and the `next` that have a PDF, and how many of the batch are `waiting` for QA."""
    made = "FROM document WHERE batch_id = :batch AND cardinality(files) > 0"
    sql = f"""SELECT (SELECT max(id) {made} AND id < :id) AS previous, (SELECT min(id) {made} AND id > :id) AS next,
                     (SELECT qa_pending FROM ({TOTALS} WHERE batch.id = :batch) own) AS waiting"""
    return (await fetch(db, sql, batch=document.batch, id=document.id))[0]


async def find_document(db: AsyncConnection, number: int) -> DocumentView:
    if not (rows := await _dated(db, f"{_DOCUMENTS} WHERE document.id = :id", id=number)):
        raise Unknown("document", str(number))
    return DocumentView.model_validate(rows[0])


async def review(db: AsyncConnection, actor: str, number: int, *, passed: bool, reason: str) -> DocumentView:
    """A later verdict replaces an earlier one, which stays in the audit trail."""
    found, reason = await find_document(db, number), reason.strip()
    if not found.files:
        raise Refused(f"document {number} was not made ({found.error_det}), so there is nothing to review.")
    if not passed and not reason:
        raise Refused("a document that fails QA needs a reason.")
    await count_verdict(db, found.batch, number, passed=passed)
    await execute(
        db,
        """UPDATE document SET qa_passed = :passed, qa_reason = :reason, qa_user = :actor, qa_date = qjs_now()
           WHERE id = :id""",
        passed=passed,
        reason=reason or None,
        actor=actor,
        id=number,
    )
    detail = f"document {number} of {found.ourfile} {'passed' if passed else 'failed'} QA{reason and f': {reason}'}"
    await log_event(db, Event.DOCUMENT_REVIEWED, actor=actor, detail=detail)
    return await find_document(db, number)
