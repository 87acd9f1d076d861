"""What has been written down: events, LAN mail and deliveries."""

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.views import Delivery, EventView, LanMail
from qjs_contracts.events import Event
from qjs_contracts.refusal import Refused, Unknown
from qjs_infra.database import execute, fetch, fetch_column
from qjs_infra.transitions import log_event

_EVENTS = """SELECT id, type, at, data ->> 'job' AS job, run_id AS run, machine, actor AS "by", data FROM event"""

_OF_JOBS = """id IN (
    (SELECT id FROM event WHERE run_id IS NULL AND job_id = ANY (:jobs) ORDER BY id DESC LIMIT :limit)
    UNION ALL
    SELECT event.id FROM unnest(CAST(:jobs AS bigint[])) job (id),
        LATERAL (SELECT id FROM run WHERE job_id = job.id ORDER BY due_at DESC LIMIT :limit) run
        JOIN event ON event.run_id = run.id)"""


async def list_events(
    db: AsyncConnection, *, jobs: list[int] | None, run: int | None, audit: bool, after: int | None, limit: int
) -> list[EventView]:
    """Oldest first: the latest `limit` or, with `after`, the first `limit` that follow it."""
    filters = {_OF_JOBS: jobs, "run_id = :run": run, "actor IS NOT NULL": audit or None, "id > :after": after}
    where = " AND ".join(["true", *(condition for condition, given in filters.items() if given is not None)])
    order = "DESC" if after is None else "ASC"
    rows = await fetch(
        db, f"{_EVENTS} WHERE {where} ORDER BY id {order} LIMIT :limit", jobs=jobs, run=run, after=after, limit=limit
    )
    return [EventView.model_validate(row) for row in sorted(rows, key=lambda row: row.id)]


async def list_inbox(db: AsyncConnection, user_key: str, *, unread: bool, archived: bool, limit: int) -> list[LanMail]:
    rows = await fetch(
        db,
        """SELECT *, run_id AS run FROM lan_mail WHERE user_key = :user AND (read_at IS NULL OR NOT :unread)
             AND (archived_at IS NOT NULL) = :archived
           ORDER BY id DESC LIMIT :limit""",
        user=user_key,
        archived=archived,
        unread=unread,
        limit=limit,
    )
    return [LanMail.model_validate(row) for row in rows]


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
    """One delivery, or a run's whose latest try has failed. A mail is a new one; a webhook keeps its event's id."""
    made = await fetch_column(
        db,
        """INSERT INTO delivery (uid, kind, run_id, recipient, subject, body, html, files, sender, reply_to, once, made_at, next_at)
           SELECT CASE kind WHEN 'webhook' THEN uid ELSE gen_random_uuid() END, kind, run_id, coalesce(other, recipient),
                  subject, body, html, files, sender, reply_to, once, qjs_now(), 'epoch'
           FROM delivery LEFT JOIN unnest(CAST(:to AS text[])) other ON kind <> 'webhook'
           WHERE id = :id OR run_id = :run AND status = 'failed' AND NOT EXISTS (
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


async def list_deliveries(db: AsyncConnection, run: int | None, limit: int) -> list[Delivery]:
    rows = await fetch(
        db,
        f"""SELECT id, kind, run_id AS run, recipient, subject, status, tries, answer, made_at,
                   sent_at, ARRAY(SELECT regexp_replace(name, '.*/', '') FROM file WHERE id = ANY (files) ORDER BY id) AS attachments
            FROM delivery {"" if run is None else "WHERE run_id = :run"} ORDER BY id DESC LIMIT :limit""",
        run=run,
        limit=limit,
    )
    return [Delivery.model_validate(row) for row in rows]
