"""The dispatcher service."""

from functools import partial

from prometheus_client import REGISTRY

from qjs_dispatcher.census import Census
from qjs_dispatcher.clock import Vigil
from qjs_dispatcher.overdue import find_overdue
from qjs_dispatcher.prune import prune_old, prune_uneventful
from qjs_dispatcher.relay import relay
from qjs_dispatcher.subscribers import keep_subscribers, past_events
from qjs_dispatcher.tick import tick
from qjs_infra.broker_admin import broker_admin
from qjs_infra.database import BY_INDEX, Database
from qjs_infra.replays import replay_some
from qjs_infra.service import Service
from qjs_infra.settings import Environment
from qjs_infra.subscribers import CHANNEL


async def serve(environment: Environment) -> None:
    database = Database(environment.database_url.get_secret_value(), "dispatcher", BY_INDEX)
    engine = database.engine()
    service = Service("dispatcher", environment, engine)
    await service.reach_database()
    vigil = Vigil()
    REGISTRY.register(Census(database.url, environment.metrics_jobs))
    api_url = environment.broker_api_url.get_secret_value() if environment.broker_api_url else None
    open_admin = partial(broker_admin, environment.broker_url.get_secret_value(), api_url)

    async def relay_step() -> float | None:
        return await relay(engine, service.broker) if service.broker.connected else None

    async def tick_step() -> float | None:
        try:
            ticked = await tick(engine, vigil, ahead=True)
        except Exception:
            vigil.interrupt()
            raise
        if not ticked.decided:
            return ticked.next_in
        relaying.hurry()
        # A lock freed while this tick was deciding told nobody, because its waiter could not yet be seen.
        return 0.02 if ticked.next_in is None else min(ticked.next_in, 0.02)

    ticking = service.loop("tick", tick_step, every=2)
    relaying = service.loop("relay", relay_step, every=2, rest=0.05)
    service.loop("overdue", partial(find_overdue, engine, vigil), every=2)
    service.loop("prune uneventful", partial(prune_uneventful, engine), every=60, vital=False)
    service.loop("prune old", partial(prune_old, engine), every=3600, vital=False)
    for_subscribers = [
        service.loop(
            "subscribers", partial(keep_subscribers, engine, service.broker, open_admin), every=60, vital=False
        ),
        service.loop(
            "replay", partial(replay_some, engine, service.broker, "event", past_events), every=60, vital=False
        ),
    ]

    def on_subscriber() -> None:
        for loop in for_subscribers:
            loop.wake()

    service.keep_lease()
    async with service.running():
        service.beside(database.listen({"qjs_tick": ticking.wake, "qjs_relay": relaying.wake, CHANNEL: on_subscriber}))
        await service.stopping.wait()
