"""Procrastinate, which keeps each job's row and its events."""

from datetime import UTC, datetime

import procrastinate
import uvloop
import workload
from workload import SETTINGS


def application():
    app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=SETTINGS.database, max_size=10))
    return app, app.task(name="job")(workload.job_in_a_thread)


async def enqueue(dues):
    app, task = application()
    async with app.open_async():
        await app.schema_manager.apply_schema_async()
        await app.job_manager.batch_defer_jobs_async(
            [
                task.configure(schedule_at=datetime.fromtimestamp(due, UTC) if due else None).make_new_job(due=due)
                for due in dues
            ]
        )


async def work():
    app, _ = application()
    async with app.open_async():
        await app.run_worker_async(concurrency=SETTINGS.slots, fetch_job_polling_interval=SETTINGS.poll or 5)


workload.main(
    lambda dues: uvloop.run(enqueue(dues)),
    lambda: uvloop.run(work()),
    lambda: "SELECT count(*) FROM procrastinate_jobs WHERE status = 'succeeded'",
)
