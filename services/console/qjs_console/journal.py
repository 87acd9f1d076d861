"""What has been written down: events, LAN mail and deliveries."""

from datetime import datetime

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.fixes import Stuck, terminate
from qjs_console.views import Delivery, EventView, LanMail
from qjs_contracts.advisory_locks import Advisory
from qjs_contracts.events import TROUBLES, Event
from qjs_contracts.outcomes import report_is_due
from qjs_contracts.refusal import Refused, Unknown
from qjs_contracts.statuses import ACTIVE, Status
from qjs_infra.database import execute, fetch, fetch_column, fetch_one, fetch_value
from qjs_infra.transitions import events_unsettled_since, log_event

_EVENTS = """SELECT id, type, at, data ->> 'job' AS job, run_id AS run, machine, actor AS "by", data FROM event"""

# Ids rise with time, so halving finds a moment with no index of its own.
_FIRST_SINCE = """
WITH RECURSIVE span (low, high) AS (
    SELECT min(id), max(id) + 1 FROM event
    UNION ALL
    SELECT CASE WHEN earlier THEN middle + 1 ELSE low END, CASE WHEN earlier THEN high ELSE middle END
    FROM span, LATERAL (SELECT (low + high) / 2 AS middle) half,
         LATERAL (SELECT at < :moment AS earlier FROM event WHERE id >= middle ORDER BY id LIMIT 1) probe
    WHERE low < high)
SELECT max(low) FROM span
"""

_LINEAGE = """
SELECT jsonb_array_elements(coalesce(request -> 'lineage', '[]') || to_jsonb(id))::bigint FROM run WHERE id = :run
"""

_NOT_YET_TOLD = """
SELECT definition -> 'report' AS report, steps FROM run JOIN revision ON revision.id = run.revision_id
WHERE run.id = :run AND report_cancelled_by IS NULL
  AND EXISTS (SELECT FROM event WHERE run_id = run.id AND type = 'JobRan' AND unnoticed)
"""

_ACTORS = """
WITH RECURSIVE found (actor) AS (
    SELECT min(actor) FROM event WHERE actor IS NOT NULL
    UNION ALL
    SELECT (SELECT min(actor) FROM event WHERE actor > found.actor) FROM found WHERE actor IS NOT NULL)
SELECT actor FROM found WHERE actor IS NOT NULL LIMIT 500
"""


async def list_events(
    db: AsyncConnection,
    *,
    jobs: list[int] | None,
    run: int | None,
    audit: bool,
    after: int | None,
    limit: int,
    before: int | None = None,
    by: str | None = None,
    troubles: bool = False,
) -> list[EventView]:
    """Oldest first: the latest `limit` or, with `after`, the first `limit` that follow it and can no longer be overtaken."""
    if after is not None:
        unsettled = await _first_unsettled(db)
        before = unsettled if before is None else min(before, unsettled)
    # A range, and not =, makes PostgreSQL take that column's index, and never walk through all events by id.
    filters = {
        "job_id BETWEEN job.id AND job.id": jobs,
        "actor BETWEEN :by AND :by": by,
        "run_id = :run": run,
        "actor IS NOT NULL": audit or None,
        TROUBLES: troubles or None,
        "event.id > :after": after,
        "event.id < :before": before,
    }
    where = " AND ".join(["true", *(condition for condition, given in filters.items() if given is not None)])
    order = "DESC" if after is None else "ASC"
    lead = "run_id + 0" if run is not None else "job_id" if jobs is not None else "actor" if by is not None else "id"
    sql = f"{_EVENTS} WHERE {where} ORDER BY {lead} {order}, id {order} LIMIT :limit"
    if jobs is not None:
        sql = f"SELECT own.* FROM unnest(CAST(:jobs AS bigint[])) job (id), LATERAL ({sql}) own ORDER BY own.id {order} LIMIT :limit"
    if by is not None:
        by = await fetch_value(db, "SELECT name FROM person WHERE key = :key", key=by.casefold()) or by
    rows = await fetch(db, sql, jobs=jobs, run=run, by=by, after=after, before=before, limit=limit)
    return [EventView.model_validate(row) for row in sorted(rows, key=lambda row: row.id)]


async def _first_unsettled(db: AsyncConnection) -> int:
    """No event will yet appear below this id. One may commit long after another with a higher id."""
    next_id: int = await fetch_value(db, "SELECT coalesce(max(id), 0) + 1 FROM event")
    since = await events_unsettled_since(db)
    return min(next_id, await first_event_since(db, since)) if since else next_id


async def first_event_since(db: AsyncConnection, moment: datetime) -> int:
    """The events with lower ids came before that moment."""
    return await fetch_value(db, _FIRST_SINCE, moment=moment) or 0


async def list_actors(db: AsyncConnection) -> list[str]:
    """Those in the audit trail, whether or not they are still users."""
    return await fetch_column(db, _ACTORS)


async def list_inbox(
    db: AsyncConnection, user_key: str, *, unread: bool, archived: bool, limit: int, before: int | None = None
) -> list[LanMail]:
    rows = await fetch(
        db,
        f"""SELECT *, run_id AS run FROM lan_mail
            WHERE user_key BETWEEN :user AND :user AND archived_at IS {"NOT NULL" if archived else "NULL"}
              {"AND read_at IS NULL" if unread else ""} {"" if before is None else "AND id < :before"}
            ORDER BY user_key DESC, id DESC LIMIT :limit""",
        user=user_key,
        before=before,
        limit=limit,
    )
    return [LanMail.model_validate(row) for row in rows]


async def find_lan_mail(db: AsyncConnection, user_key: str, mail_id: int) -> LanMail:
    sql = "SELECT *, run_id AS run FROM lan_mail WHERE id = :id AND user_key = :user"
    if (row := await fetch_one(db, sql, id=mail_id, user=user_key)) is None:
        raise Unknown("LAN mail of yours", str(mail_id))
    return LanMail.model_validate(row)


async def archive_lan_mail(db: AsyncConnection, user_key: str, mail_id: int) -> None:
    await find_lan_mail(db, user_key, mail_id)
    await execute(db, "UPDATE lan_mail SET archived_at = coalesce(archived_at, qjs_now()) WHERE id = :id", id=mail_id)


async def read_lan_mail(db: AsyncConnection, user_key: str, mail_id: int) -> LanMail | None:
    rows = await fetch(
        db,
        """UPDATE lan_mail SET read_at = coalesce(read_at, qjs_now()) WHERE id = :id AND user_key = :user
           RETURNING *, run_id AS run""",
        id=mail_id,
        user=user_key,
    )
    return LanMail.model_validate(rows[0]) if rows else None


async def mark_all_read(db: AsyncConnection, user_key: str) -> int:
    return await execute(
        db, "UPDATE lan_mail SET read_at = qjs_now() WHERE user_key = :user AND read_at IS NULL", user=user_key
    )


async def resend(db: AsyncConnection, actor: str, delivery: int | None, run: int | None, to: list[str]) -> list[int]:
    """One delivery, or a run's whose latest try has failed or was cancelled. A mail is a new one; a webhook keeps its event's id."""
    if to and await fetch_value(db, "SELECT kind = 'webhook' FROM delivery WHERE id = :id", id=delivery):
        raise Refused(f"delivery {delivery} is a webhook's, and goes only to that webhook.")
    made = await fetch_column(
        db,
        """INSERT INTO delivery (uid, kind, run_id, recipient, subject, body, html, files, sender, reply_to, once, made_at, next_at)
           SELECT CASE kind WHEN 'webhook' THEN uid ELSE gen_random_uuid() END, kind, run_id, coalesce(other, recipient),
                  subject, body, html, files, sender, reply_to, once, qjs_now(), 'epoch'
           FROM delivery LEFT JOIN unnest(CAST(:to AS text[])) other ON true
           WHERE id = :id OR run_id = :run AND status IN ('failed', 'cancelled') AND NOT EXISTS (
               SELECT FROM delivery later WHERE later.run_id = :run AND later.id > delivery.id
                   AND (later.recipient, later.subject, later.files) = (delivery.recipient, delivery.subject, delivery.files))
           RETURNING id""",
        id=delivery,
        run=run,
        to=to,
    )
    if not made:
        raise Unknown("delivery", str(delivery)) if run is None else Refused(f"no delivery of run {run} has failed.")
    what = f"delivery {delivery}" if run is None else f"the failed deliveries of run {run}"
    await log_event(db, Event.DELIVERY_REPEATED, actor=actor, detail=what + (f", to {', '.join(to)}" if to else ""))
    return made


async def _cancel_unwritten_report(db: AsyncConnection, actor: str, run: int) -> bool:
    """A notifier that rests has not made its deliveries yet. One that is making them is waited for."""
    await execute(db, f"SELECT pg_advisory_xact_lock({Advisory.NOTICES})")
    found = await fetch_one(db, _NOT_YET_TOLD, run=run)
    if not (found and report_is_due(found.report, found.steps or [])):
        return False
    await execute(db, "UPDATE run SET report_cancelled_by = :actor WHERE id = :run", actor=actor, run=run)
    return True


async def cancel(db: AsyncConnection, actor: str, delivery: int | None, run: int | None) -> list[str]:
    """One delivery that waits, or all of a run's mail that does, with that of the runs which it resumes."""
    if delivery is not None:
        what, chosen = f"delivery {delivery}", "id = :id"
        status = await fetch_value(db, "SELECT status FROM delivery WHERE id = :id", id=delivery)
    else:
        what, chosen = f"run {run}", f"kind <> 'webhook' AND run_id = ANY (ARRAY({_LINEAGE}))"
        status = await fetch_value(db, "SELECT status FROM run WHERE id = :run", run=run)
    if status is None:
        raise Unknown(*what.split())
    unwritten = run is not None and status == Status.RAN and await _cancel_unwritten_report(db, actor, run)
    count = await execute(
        db,
        f"UPDATE delivery SET status = 'cancelled', answer = :answer WHERE status = 'pending' AND {chosen}",
        answer=f"it was cancelled by {actor}",
        id=delivery,
        run=run,
    )
    more = [f"Run {run} is still going, and may write more unless it is terminated."] * (status in ACTIVE)
    if not (count or unwritten):
        if run is None:
            raise Refused(f"{what} is {status} already.")
        raise Stuck(" ".join([f"no mail of {what} is waiting.", *more]), {"To stop it": terminate(run)} if more else {})
    if run is not None:
        parts = ["the report"] * unwritten + [f"{count:,} mail{'s' * (count > 1)}"] * bool(count)
        what = f"{' and '.join(parts)} of {what}"
    await log_event(db, Event.DELIVERY_CANCELLED, actor=actor, detail=what)
    return [f"Cancelled: {what}.", *more]


async def list_deliveries(
    db: AsyncConnection, run: int | None, limit: int, status: str | None = None, before: int | None = None
) -> list[Delivery]:
    """`status` is pending, failed or cancelled."""
    filters = {
        "run_id BETWEEN :run AND :run": run,
        "status <> 'sent' AND status = :status": status,
        "id < :before": before,
    }
    where = " AND ".join(["true", *(condition for condition, given in filters.items() if given is not None)])
    rows = await fetch(
        db,
        f"""SELECT id, kind, run_id AS run, recipient, subject, status, tries, answer, made_at,
                   sent_at, ARRAY(SELECT regexp_replace(name, '.*/', '') FROM file WHERE id = ANY (files) ORDER BY id) AS attachments
            FROM delivery WHERE {where} ORDER BY {"" if run is None else "run_id DESC,"} id DESC LIMIT :limit""",
        run=run,
        status=status,
        before=before,
        limit=limit,
    )
    return [Delivery.model_validate(row) for row in rows]
