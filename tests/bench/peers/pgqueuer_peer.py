"""PgQueuer with its status log. With --slots 0 it claims without limit, and still runs eight at a time."""

from datetime import timedelta

import asyncpg
import uvloop
import workload
from pgqueuer import AsyncpgDriver, Queries, QueueManager
from workload import SETTINGS


async def enqueue(dues):
    connection = await asyncpg.connect(SETTINGS.database)
    queries = Queries(AsyncpgDriver(connection))
    await queries.install()
    async with connection.transaction():  # the delays count from the transaction's start
        now = (await connection.fetchval("SELECT now()")).timestamp()
        delays = [timedelta(seconds=due - now if due else 0) for due in dues]
        await queries.enqueue(["job"] * len(dues), [repr(due).encode() for due in dues], [0] * len(dues), delays)
    await connection.close()


async def work():
    manager = QueueManager(Queries(AsyncpgDriver(await asyncpg.connect(SETTINGS.database))))

    if SETTINGS.poll:
        manager.min_dequeue_poll_interval = timedelta(seconds=SETTINGS.poll)

    @manager.entrypoint("job")
    async def run(job):
        await workload.job_in_a_thread(float(job.payload))

    await manager.run(batch_size=SETTINGS.batch, max_concurrent_tasks=SETTINGS.slots or None)


workload.main(
    lambda dues: uvloop.run(enqueue(dues)),
    lambda: uvloop.run(work()),
    lambda: "SELECT count(*) FROM pgqueuer_log WHERE status = 'successful'",
)
