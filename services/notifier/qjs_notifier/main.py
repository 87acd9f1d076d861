"""The notifier service."""

import asyncio
from functools import partial

from qjs_infra.database import Database
from qjs_infra.service import Service
from qjs_infra.settings import Environment
from qjs_notifier.deliver import deliver
from qjs_notifier.notice import MOST_EVENTS, notice, watch_dispatchers

_PAUSE_SECONDS = 0.1


async def serve(environment: Environment) -> None:
    engine = Database(environment.database_url.get_secret_value(), "notifier").engine()
    service = Service("notifier", environment, engine)
    await service.reach_database()

    async def notice_step() -> float | None:
        handled = await notice(engine, service.vault)
        if handled:
            delivering.wake()
        return 0 if handled == MOST_EVENTS else None

    noticing = service.loop("notice", notice_step, every=5)
    delivering = service.loop("deliver", partial(deliver, engine, service.vault), every=2, vital=False)
    service.loop("watch dispatchers", partial(watch_dispatchers, engine), every=30)
    service.keep_lease()

    async def on_event() -> None:
        noticing.wake()
        # Whatever arrives meanwhile becomes one more wake-up.
        await asyncio.sleep(_PAUSE_SECONDS)

    service.broker.wake_on("#", on_event)
    async with service.running():
        await service.stopping.wait()
