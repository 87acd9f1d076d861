"""The notifier service."""

import asyncio
from functools import partial

from qjs_infra.database import Database
from qjs_infra.errands import ErrandRunner
from qjs_infra.service import Service
from qjs_infra.settings import Environment
from qjs_notifier.channels.webhooks import Webhooks
from qjs_notifier.connection_trial import try_mail_server
from qjs_notifier.mail import MailRoom
from qjs_notifier.notice import MOST_EVENTS, notice
from qjs_notifier.outages import Outages, check_dispatchers

_PAUSE_SECONDS = 0.1


async def serve(environment: Environment) -> None:
    database = Database(environment.database_url.get_secret_value(), "notifier")
    service = Service("notifier", environment, engine := database.engine())
    await service.reach_database()
    mail, webhooks = MailRoom(database, engine, service.vault), Webhooks(database, engine, service.vault)
    trial = partial(try_mail_server, engine, service.vault)
    errands = ErrandRunner(database, engine, {"test_mail": mail.test_mail, "try_mail_server": trial})

    dispatchers_silent = False

    async def dispatchers_step() -> None:
        nonlocal dispatchers_silent
        dispatchers_silent = await check_dispatchers(engine, dispatchers_silent)

    async def notice_step() -> float | None:
        handled = await notice(engine, service.vault)
        if handled:
            delivering.wake()
        return 0 if handled == MOST_EVENTS else None

    delivering = service.loop("mail", mail.deliver, every=2, vital=False)
    woken = [
        service.loop("notice", notice_step, every=5),
        service.loop("webhooks", webhooks.look, every=2, rest=0.25),
        service.loop("errands", errands.look, every=5, rest=0.25),
    ]
    service.loop("silent dispatchers", dispatchers_step, every=30)
    service.loop("outages", Outages(engine).look, every=15)
    service.keep_lease()

    async def on_event() -> None:
        for loop in woken:
            loop.wake()
        # Whatever arrives meanwhile becomes one more wake-up.
        await asyncio.sleep(_PAUSE_SECONDS)

    service.broker.wake_on("#", on_event)
    async with service.running():
        await service.stopping.wait()
        await webhooks.stop()
        await errands.stop()
