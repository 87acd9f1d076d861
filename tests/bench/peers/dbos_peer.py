"""DBOS with a queued workflow for each job, of which it keeps the status and the output."""

import os
import signal

import sqlalchemy
import workload
from dbos import DBOS, DBOSClient
from workload import SETTINGS

DBOS.workflow(name="job")(workload.job)


def launch(queues):
    settings = {"name": "bench", "application_version": "1", "executor_id": str(os.getpid()), "log_level": "ERROR"}
    DBOS(config=settings | {"system_database_url": SETTINGS.database, "enable_otlp": False})
    DBOS.listen_queues(queues)
    DBOS.launch()


def enqueue(dues):
    launch([])
    DBOS.register_queue("jobs", worker_concurrency=SETTINGS.slots, polling_interval_sec=SETTINGS.poll)
    DBOS.destroy()
    client = DBOSClient(system_database_url=SETTINGS.database)
    with sqlalchemy.create_engine(workload.sqlalchemy_url(), poolclass=sqlalchemy.NullPool).begin() as db:
        for due in dues:
            client.enqueue_in_transaction(db, {"queue_name": "jobs", "workflow_name": "job", "app_version": "1"}, due)
    client.destroy()


def work():
    launch(["jobs"])
    signal.pause()


workload.main(enqueue, work, lambda: "SELECT count(*) FROM dbos.workflow_status WHERE status = 'SUCCESS'")
