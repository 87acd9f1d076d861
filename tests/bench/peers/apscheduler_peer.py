"""APScheduler with its jobs in PostgreSQL. It records no outcome, and a job's row goes when a thread is given the job."""

import signal
import time
from datetime import UTC, datetime

import workload
from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.background import BackgroundScheduler
from workload import SETTINGS


def scheduler():
    return BackgroundScheduler(
        jobstores={"default": SQLAlchemyJobStore(workload.sqlalchemy_url())},
        executors={"default": ThreadPoolExecutor(SETTINGS.slots)},
        job_defaults={"misfire_grace_time": None},
        timezone=UTC,
    )


def enqueue(dues):
    paused = scheduler()
    paused.start(paused=True)  # and never shut down, which would run the due jobs here
    for due in dues:
        paused.add_job("workload:job", "date", run_date=datetime.fromtimestamp(due or time.time(), UTC), args=[due])


def work():
    scheduler().start()
    signal.pause()


workload.main(enqueue, work, lambda: None)
