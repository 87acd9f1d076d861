"""Celery's prefork pool on a durable queue, with late acknowledgement and a result row for each job."""

import workload
from celery import Celery
from workload import SETTINGS

app = Celery("bench")
app.task(name="job")(workload.job)


def configure():
    app.conf.update(
        broker_url=SETTINGS.broker,
        task_default_queue=SETTINGS.queue,
        task_acks_late=True,
        task_default_delivery_mode="persistent",
        worker_prefetch_multiplier=64,
        worker_enable_remote_control=False,
        result_backend=SETTINGS.database.replace("postgresql://", "db+postgresql+psycopg://"),
    )


def enqueue(dues):
    configure()
    app.backend.ResultSession().close()  # creates the tables
    with app.producer_or_acquire() as producer:
        for due in dues:
            app.send_task("job", [due], producer=producer)


def work():
    configure()
    # Not quiet: the banner builds the backend before the fork, and without that each result opens a connection.
    app.worker_main(
        ["worker", f"-c{SETTINGS.slots}", "-lERROR", "--without-gossip", "--without-mingle", "--without-heartbeat"]
    )


def clean_up():
    with app.connection_for_write() as connection:
        connection.default_channel.queue_delete(SETTINGS.queue)
        connection.default_channel.exchange_delete(SETTINGS.queue)


workload.main(enqueue, work, "SELECT count(*) FROM celery_taskmeta WHERE status = 'SUCCESS'", clean_up)
