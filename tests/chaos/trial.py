"""One trial: start everything, keep it busy through some ordeal, let it come to rest, and gather the evidence."""

import asyncio
import pickle
import time
from contextlib import asynccontextmanager

from tests.chaos.evidence import gather
from tests.chaos.faults import Saboteur
from tests.chaos.plant import DISPATCHERS, EXECUTORS, SERVICES, eventually, running_plant
from tests.chaos.subscriber import CALLING, Subscriber
from tests.chaos.workload import Workload

_OPEN = "status NOT IN ('SUCCESS', 'ERROR', 'SKIPPED')"

_BEHIND = f"""
SELECT format('run %s is still %s %s', id, status, detail) FROM run WHERE id <= $1 AND {_OPEN}
UNION ALL
SELECT format('%s has not succeeded since the last fault', name) FROM job
WHERE next_run IS NOT NULL AND NOT EXISTS (SELECT FROM run WHERE job_id = job.id AND id > $1 AND status = 'SUCCESS')
"""

_UNFINISHED = f"""
SELECT format('run %s is still %s %s', id, status, detail) FROM run WHERE {_OPEN}
UNION ALL SELECT format('the lock %s is still taken', name) FROM lock
UNION ALL SELECT format('the event %s is still to be told', id) FROM event WHERE unpublished OR unnoticed
UNION ALL SELECT format('the delivery %s is still pending: %s', id, answer) FROM delivery WHERE status = 'pending'
UNION ALL SELECT format('batch %s is still %s, or its events wait', id, status) FROM batch
          WHERE unpublished OR status IN ('opening', 'applying', 'closing')
"""

_HAS_THE_TURN = """
SELECT application_name FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND objid = 7171001 AND granted AND wait_event = 'relation'
"""


def _wake_up_keys(name):
    if machine := EXECUTORS.get(name):
        return [f"{event}.{machine.lower()}" for event in ("job.due", "job.terminating", "executor.switched")]
    return {"notifier": ["job.ran"], "qfilestep": ["batch.requested", "errand.asked"]}.get(name.partition("-")[0], [])


class Trial:
    def __init__(self, plant, seed):
        self.plant, self.workload, self.subscriber = plant, Workload(plant, seed), Subscriber(plant.broker_url)
        self.saboteur = Saboteur(plant, self.subscriber, self.workload)
        self._stuck, self._early, self.evidence = [], set(), None

    async def _column(self, statement, *values):
        return [row[0] for row in await self.plant.sql(statement, *values)]

    async def prepare(self, *, wipes):
        """The broker is wiped while there is no subscriber to declare the exchanges again for the services."""
        if wipes:
            await self.plant.wipe_broker()
        await self.workload.prepare()
        await self._until_none(lambda: self._column(_UNFINISHED))
        self._early = set(await self._column("SELECT uid::text FROM event"))

    async def takeover(self, ticket):
        """Seconds from killing the dispatcher that has the turn, in mid-tick, until a job asked for then has begun."""
        plant = self.plant
        async with plant.connection() as blocker:
            await blocker.execute("BEGIN; LOCK TABLE wake")
            assert await eventually(lambda: self._column(_HAS_THE_TURN))
            (session,) = await self._column(_HAS_THE_TURN)
            name = next(name for name in DISPATCHERS if f" {plant.parts[name].process.pid}@" in session)
            killed_at = time.monotonic()
            async with plant.killed(name):
                await blocker.execute("ROLLBACK")
                await self.workload.request("asked", ticket)
                await eventually(lambda: f" {ticket}\n" in self.workload.journal(), every=0.01)
                seconds = time.monotonic() - killed_at
        await eventually(lambda: plant.is_well(name))
        return seconds

    async def _until_none(self, troubles):
        found = []

        async def there_are_none():
            found[:] = await troubles()
            return not found

        await eventually(there_are_none, every=0.5, **({"seconds": 20} if self._stuck else {}))
        self._stuck += found

    async def _unwell(self):
        return [f"{name} has not recovered" for name in await self.plant.unwell()]

    async def _deaf(self):
        """A service that has lost its queues still finds its work, seconds late, so nothing else would show it."""
        links = {name: self.plant.links[f"{name}>rabbitmq"] for name in SERVICES}
        for name, link in links.items():
            link.awaited = {CALLING + key.encode() for key in _wake_up_keys(name)}

        async def troubles():
            if await eventually(lambda: self.subscriber.is_bound):
                await self.subscriber.call({text for link in links.values() for text in link.awaited})
            await asyncio.sleep(0.2)
            deaf = [f"{name} no longer hears the broker" for name, link in links.items() if link.awaited]
            return deaf + [
                f"{name} has spare connections to the broker" for name in links if links[name].connections > 1
            ]

        await self._until_none(troubles)

    async def _strays(self):
        return [] if await eventually(lambda: not self.plant.strays(), 10, 0.5) else self.plant.strays()

    async def run(self, ordeal, *, backups=True):
        plant, workload = self.plant, self.workload
        await workload.apply(jobs=workload.jobs)
        (first,) = await self._column("SELECT qjs_now()")
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(workload.keep_busy(backups=backups))
            await ordeal
            workload.closing.set()

        # All must come right by itself before the schedules are ended, since that stirs every waiting run.
        ((last, newest),) = await plant.sql("SELECT qjs_now(), max(id) FROM run")
        await self._until_none(self._unwell)
        await self._until_none(lambda: self._column(_BEHIND, newest))
        await workload.end_schedules()
        await self._until_none(lambda: self._column(_UNFINISHED))
        await self._deaf()
        await eventually(self.subscriber.has_caught_up, 60)

        leaps = self.saboteur.done["leap and return"]
        seen = self.evidence = await gather(plant, workload, self.subscriber, (first, last), leaps)
        await eventually(lambda: seen.logged.keys() <= self._early | self.subscriber.events.keys(), 10)
        seen.events = dict(self.subscriber.events)
        seen.logged = {uid: kind for uid, kind in seen.logged.items() if uid not in self._early}
        strays = await self._strays() + [str(path) for path in (plant.disk.path / "tmp").iterdir()]
        for names in (EXECUTORS, [name for name in SERVICES if name not in EXECUTORS]):
            self._stuck += [f"{name} did not stop when told to" for name in await plant.stop(names)]
        seen.strays, seen.stuck = strays or await self._strays(), self._stuck + plant.crashes
        (plant.folder / "evidence.pickle").write_bytes(pickle.dumps(seen))


@asynccontextmanager
async def prepared_trial(folder, seed, *, wipes):
    async with running_plant(folder) as plant:
        trial = Trial(plant, seed)
        await trial.prepare(wipes=wipes)
        listening = asyncio.create_task(trial.subscriber.listen())
        try:
            assert await eventually(lambda: trial.subscriber.is_bound)
            yield trial
        finally:
            listening.cancel()
