"""Turning the events that people must hear of into LAN mail and deliveries, each once."""

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_contracts.advisory_locks import Advisory
from qjs_contracts.events import Event
from qjs_contracts.masking import Masker
from qjs_contracts.outcomes import report_is_due
from qjs_contracts.refusal import Refused
from qjs_infra.database import Record, execute, fetch, is_contention, is_outage
from qjs_infra.lan_mail import post_to_inboxes
from qjs_infra.logs import log, log_run
from qjs_infra.mail import Mail, queue_mail
from qjs_infra.state import State, job_of, read_state
from qjs_infra.transitions import log_event
from qjs_infra.vault import Vault
from qjs_notifier.reports import ReportWriter
from qjs_notifier.wording import Notice, Writer

MOST_EVENTS = 100

_TAKE = """
WITH taken AS (
    UPDATE event SET unnoticed = false
    WHERE unnoticed AND id IN (SELECT id FROM event WHERE unnoticed ORDER BY unnoticed, id LIMIT :most) RETURNING *
)
SELECT taken.id, type, at, taken.job_id, run_id, taken.machine, data, job.name AS job, job.hold_reason,
       job.hold_reason LIKE 'ERROR%' AND job.hold_since >= at AS newly_held, qjs_is_whole(run.request) AS whole,
       run.due_at, run.started_at, run.asked_by, run.error, run.steps, run.request, run.report_cancelled_by,
       revision.definition::text
FROM taken
LEFT JOIN job ON job.id = taken.job_id
LEFT JOIN run ON run.id = taken.run_id
LEFT JOIN revision ON revision.id = run.revision_id
ORDER BY taken.id
"""

# It is written all the same, so that it can be sent after all. A step's mail has a `once`.
_CANCEL_REPORT = """
UPDATE delivery SET status = 'cancelled', answer = 'it was cancelled by ' || :actor
WHERE run_id = :run AND kind = 'report' AND once IS NULL AND status = 'pending'
"""


async def _post(db: AsyncConnection, event: Record, told: Notice, masker: Masker) -> None:
    subject, body = " ".join(masker.text(told.subject).split()), masker.text(told.body)
    log_run("a notice was written", event.run_id, about=event.type)
    if told.lan:
        await post_to_inboxes(db, told.lan, [subject], [body], event.run_id)
    if told.mail:
        await queue_mail(db, told.kind, event.run_id, [Mail(told.mail, f"[qjs] {subject}", body)])


async def _tell(db: AsyncConnection, state: State, masker: Masker, event: Record) -> None:
    if event.type != Event.JOB_RAN:
        if told := await Writer(db, state.configuration, masker).notice_of(event):
            await _post(db, event, told, masker)
        return
    job = job_of(event.definition)
    if job.report and report_is_due(job.report.stored(), event.steps or []):
        try:
            mail = await ReportWriter(db, state.configuration, masker, event, job).write(job.report)
        except Refused as refusal:
            await execute(db, "UPDATE run SET detail = :detail WHERE id = :run", detail=str(refusal), run=event.run_id)
        else:
            await queue_mail(db, "report", event.run_id, [mail])
            if event.report_cancelled_by:
                await execute(db, _CANCEL_REPORT, actor=event.report_cancelled_by, run=event.run_id)


async def notice(engine: AsyncEngine, vault: Vault) -> int:
    """Handle the next events, and say how many. One notifier does so at a time, so that they keep their order."""
    async with engine.begin() as db:
        await execute(db, f"SELECT pg_advisory_xact_lock({Advisory.NOTICES})")
        state = await read_state(db)
        events = [] if state.why_resting("notifier") else await fetch(db, _TAKE, most=MOST_EVENTS)
        masker = Masker((await vault.read_all(db)).values() if events else [])
        for event in events:
            try:
                async with db.begin_nested():
                    await _tell(db, state, masker, event)
            except Exception as error:
                if db.invalidated or is_outage(error) or is_contention(error):
                    raise
                log.error(
                    "an event could not be told, and is parked", run=event.run_id, event_id=event.id, exc_info=error
                )
                detail = f"nobody could be told of event {event.id} ({event.type}); the notifier's log has the cause"
                await log_event(db, Event.DELIVERY_FAILED, notice=event.type != Event.DELIVERY_FAILED, detail=detail)
    return len(events)
