"""Turning the events that people must hear of into LAN mail and deliveries, each once."""

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_contracts.events import Event
from qjs_contracts.masking import Masker
from qjs_contracts.outcomes import report_is_due
from qjs_contracts.refusal import Refused
from qjs_contracts.wall_clock import spoken
from qjs_infra.database import Record, execute, fetch, fetch_value, is_contention, is_outage
from qjs_infra.lan_mail import post_to_inboxes
from qjs_infra.logs import log, log_run
from qjs_infra.mail import Mail, queue_mail
from qjs_infra.state import State, job_of, read_state
from qjs_infra.transitions import log_event
from qjs_infra.vault import Vault
from qjs_notifier.letters import Letter, Writer
from qjs_notifier.reports import ReportWriter
from qjs_notifier.throttle import is_over, worth_telling

MOST_EVENTS = 100

_TAKE = """
WITH taken AS (
    UPDATE event SET unnoticed = false
    WHERE unnoticed AND id IN (SELECT id FROM event WHERE unnoticed ORDER BY id LIMIT :most) RETURNING *
)
SELECT taken.id, type, at, taken.job_id, run_id, taken.machine, data, job.name AS job, job.hold_reason,
       job.hold_reason LIKE 'ERROR%' AND job.hold_since >= at AS newly_held, qjs_is_whole(run.request) AS whole,
       run.due_at, run.started_at, run.asked_by, run.error, run.steps, run.request, revision.definition::text
FROM taken
LEFT JOIN job ON job.id = taken.job_id
LEFT JOIN run ON run.id = taken.run_id
LEFT JOIN revision ON revision.id = run.revision_id
ORDER BY taken.id
"""


async def _post(db: AsyncConnection, event: Record, letter: Letter, masker: Masker) -> None:
    subject, body = " ".join(masker.text(letter.subject).split()), masker.text(letter.body)
    log_run("a notice was written", event.run_id, about=event.type)
    if letter.lan:
        await post_to_inboxes(db, letter.lan, [subject], [body], event.run_id)
    if letter.mail:
        await queue_mail(db, letter.kind, event.run_id, [Mail(letter.mail, f"[qjs] {subject}", body)])


async def _tell(db: AsyncConnection, state: State, masker: Masker, event: Record) -> None:
    if event.type != Event.JOB_RAN:
        if letter := await Writer(db, state.configuration, masker).letter(event):
            await _post(db, event, letter, masker)
        return
    job = job_of(event.definition)
    if job.report and report_is_due(job.report.stored(), event.steps or []):
        try:
            mail = await ReportWriter(db, state.configuration, masker, event, job).write(job.report)
        except Refused as refusal:
            await execute(db, "UPDATE run SET detail = :detail WHERE id = :run", detail=str(refusal), run=event.run_id)
        else:
            await queue_mail(db, "report", event.run_id, [mail])


async def notice(engine: AsyncEngine, vault: Vault) -> int:
    """Handle the next events, and say how many. One notifier does so at a time, so that they keep their order."""
    async with engine.begin() as db:
        await execute(db, "SELECT pg_advisory_xact_lock(7171004)")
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


async def watch_dispatchers(engine: AsyncEngine, was_silent: bool) -> bool:
    """The dispatcher raises every other alert, so its own silence is noticed here. Returns whether it is silent.

    One look is not enough: after an outage, the notifier may simply be the first to be back.
    """
    async with engine.begin() as db:
        state = await read_state(db)
        overdue_since = await fetch_value(
            db,
            """SELECT ticked_at FROM scheduler, (SELECT min(next_run) AS first FROM job) due
               WHERE greatest(ticked_at, due.first) < qjs_now() - interval '2 minutes' AND due.first IS NOT NULL""",
        )
        if overdue_since is None:
            await is_over(db, "dispatcher")
        elif was_silent and await worth_telling(db, "dispatcher", state.now):
            since = spoken(overdue_since, state.configuration.zone)
            detail = f"jobs are due, and no dispatcher has run since {since}. Start one with: qjs serve dispatcher"
            await log_event(db, Event.SCHEDULER_SILENT, notice=True, detail=detail)
    return overdue_since is not None
