"""The qfilestep service."""

from functools import partial

from qjs_contracts.events import Event, routing_key
from qjs_contracts.refusal import Refused
from qjs_infra.database import DATABASE_ERRORS, Database, describe
from qjs_infra.errands import ErrandRunner
from qjs_infra.logs import log
from qjs_infra.loops import Step
from qjs_infra.replays import replay_some
from qjs_infra.service import Service
from qjs_infra.settings import Environment
from qjs_qfilestep.batches.account_events import publish_account_events
from qjs_qfilestep.batches.account_replay import past_account_events
from qjs_qfilestep.batches.expiry import prune_ledger
from qjs_qfilestep.batches.field_changes import begin_field_batches
from qjs_qfilestep.batches.foreman import LOOK_SECONDS, Foreman
from qjs_qfilestep.desk import Desk
from qjs_qfilestep.errands.inquiries import check, columns, evaluate, history
from qjs_qfilestep.errands.later_batches import later_batches
from qjs_qfilestep.errands.preview import preview
from qjs_qfilestep.errands.undo import undo
from qjs_qfilestep.errands.watching import watch

_FIELD_SECONDS = 0.5
_ERRANDS = (check, columns, evaluate, history, later_batches, preview, undo, watch)


def _patient(step: Step) -> Step:
    """The firm's database may be away, or not yet set up, without this service being unwell."""
    complaint = None

    async def attempt() -> float | None:
        nonlocal complaint
        try:
            again_in, complaint = await step(), None
        except (*DATABASE_ERRORS, Refused) as error:
            if describe(error) != complaint:
                log.warning("the firm's database cannot be used", error=(complaint := describe(error)))
            return None
        return again_in

    return attempt


async def serve(environment: Environment, slots: int) -> None:
    database = Database(environment.database_url.get_secret_value(), "qfilestep")
    service = Service("qfilestep", environment, database.engine(check=True))
    await service.reach_database()
    desk = Desk(database, service.engine, service.vault)
    foreman, errands = (
        Foreman(desk),
        ErrandRunner(database, service.engine, {one.__name__: partial(one, desk) for one in _ERRANDS}),
    )

    async def fields() -> float | None:
        begun = await begin_field_batches(desk)
        if begun:
            looking.wake()
        return None if begun is None else _FIELD_SECONDS

    publish = partial(publish_account_events, desk, service.broker, {})

    async def events() -> float | None:
        if foreman.is_busy:
            return LOOK_SECONDS / 5
        return 0 if service.broker.connected and await publish() else None

    looking = service.loop("batches", foreman.look, every=2)
    workers = [service.loop(f"chunks {number + 1}", foreman.work, every=3600) for number in range(slots)]
    publishing = service.loop("account events", _patient(events), every=2, vital=False)
    running_errands = service.loop("errands", errands.look, every=2)
    service.loop("fields", _patient(fields), every=5, vital=False)
    service.loop("prune ledger", _patient(partial(prune_ledger, desk)), every=3600, vital=False)
    replay = partial(replay_some, service.engine, service.broker, "batch", partial(past_account_events, desk))
    service.loop("replay", _patient(replay), every=3, vital=False)
    service.keep_lease()

    def wake_workers() -> None:
        for loop in (*workers, publishing):
            loop.wake()

    foreman.wake, foreman.wake_workers = looking.wake, wake_workers

    async def on_batch() -> None:
        looking.wake()

    async def on_errand() -> None:
        running_errands.wake()

    service.broker.wake_on("batch.#", on_batch)
    service.broker.wake_on(routing_key(Event.ERRAND_ASKED, None), on_errand)
    async with service.running():
        await service.stopping.wait()
        await foreman.stop()
        await errands.stop()
    await desk.firms.close()
