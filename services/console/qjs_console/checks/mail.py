"""Checks of mail and webhooks. Nothing is sent."""

import asyncio
from collections.abc import AsyncIterator

from qjs_console.checks.installation import ActiveJob, Check, Installation, failed, passed, some, warned
from qjs_console.errands import Unanswered, ask
from qjs_console.fixes import enable, look
from qjs_contracts.connections import MAIL
from qjs_infra.database import fetch_one

_PATIENCE_SECONDS = 20
_SEND_ONE = look("qjs test-mail ADDRESS", "Send a test mail", "/connections")
_SEE_DELIVERIES = look("qjs deliveries", "See the deliveries", "/reports/deliveries")

_UNDELIVERED = """
SELECT count(*) OVER () AS count, id, recipient, answer FROM delivery
WHERE status = 'pending' AND tries > 0
   OR status = 'failed' AND made_at > qjs_now() - interval '2 days' AND NOT EXISTS (
       SELECT FROM delivery later WHERE later.run_id = delivery.run_id AND later.id > delivery.id
           AND (later.recipient, later.subject) = (delivery.recipient, delivery.subject))
ORDER BY id DESC LIMIT 1
"""


def _mails_unattended(one: ActiveJob) -> bool:
    """Whoever asks for a run sees it fail. Nobody learns that the mail of a run at night has nowhere to go."""
    job, notify = one.job, one.job.notify
    mails = job.report or notify.on_run or notify.on_error or notify.on_slow or any("bulk_mail" in s for s in one.steps)
    return bool(mails and (job.schedule or job.watch or job.run_if_done or job.run_if_failed))


async def _server(here: Installation) -> Check:
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            tried = await ask(here.db.engine, "try_mail_server", {"name": MAIL}, "notifier")
        trouble = tried["failed"] and f"{tried['failed']}: {tried['answer']}"
    except Unanswered as error:
        return warned(MAIL, f"It was not tried: {error}")
    except TimeoutError:
        trouble = f"no answer within {_PATIENCE_SECONDS} s"
    if trouble:
        return failed(
            MAIL, f"The notifier cannot use the mail server: {trouble.rstrip('.')}. Mend the connection called mail."
        )
    return passed(MAIL, "The server lets the notifier in.").mended("To send one", _SEND_ONE)


async def mail(here: Installation) -> AsyncIterator[Check]:
    if MAIL not in here.configuration.connections:
        alerts = ["settings.alerts"] if here.configuration.settings.alerts.mail else []
        if users := [one.name for one in here.jobs if _mails_unattended(one)] + alerts:
            yield failed(MAIL, f"No connection is called mail, for {some(users)}. Define one.")
    elif MAIL in (switch.name for switch in here.status.switches):
        yield failed(MAIL, "It is disabled.").mended("Enable it with", enable(MAIL))
    else:
        yield await _server(here)


async def deliveries(here: Installation) -> AsyncIterator[Check]:
    if last := await fetch_one(here.db, _UNDELIVERED):
        latest = f"The last is {last.id}, to {last.recipient}: {last.answer}"
        yield warned("deliveries", f"{last.count:,} did not go. {latest}.").mended("See", _SEE_DELIVERIES)
