"""Celery's prefork pool on a durable queue, with late acknowledgement and, unless --no-results, a row for each job."""

from datetime import UTC, datetime
from functools import cache

import debts
import psycopg
import workload
from celery import Celery
from workload import SETTINGS

app = Celery("bench")
app.task(name="job")(workload.job)


@cache
def database():
    return psycopg.connect(SETTINGS.database, autocommit=True)


@app.task(name="account", ignore_result=True)
def account(key):
    workload.mark(0)
    with (db := database()).transaction():
        if db.execute(
            f"UPDATE debt SET status = 'ACT', worked_at = now() WHERE id = %s AND {debts.CONDITION}", [key]
        ).rowcount:
            db.execute("INSERT INTO note (debt_id, body) VALUES (%s, %s)", [key, debts.NOTE])
            db.execute("INSERT INTO ledger (run_id, debt_id) VALUES (1, %s)", [key])


def configure():
    app.conf.update(
        broker_url=SETTINGS.broker,
        task_default_queue=SETTINGS.queue,
        task_acks_late=True,
        task_default_delivery_mode="persistent",
        worker_prefetch_multiplier=64,
        worker_enable_remote_control=False,
        task_ignore_result=SETTINGS.no_results,
        result_backend=None if SETTINGS.no_results else f"db+{workload.sqlalchemy_url()}",
    )


def enqueue(dues):
    configure()
    if not SETTINGS.no_results:
        app.backend.ResultSession().close()  # creates the tables
    with app.producer_or_acquire() as producer:
        if SETTINGS.mode == "fanout":
            database().execute(debts.tables(200_000))
            for (key,) in database().execute(
                f"SELECT id FROM debt WHERE {debts.CONDITION} ORDER BY id LIMIT {len(dues)}"
            ):
                app.send_task("account", [key], producer=producer, ignore_result=True)
            return
        for due in dues:
            eta = datetime.fromtimestamp(due, UTC) if due else None
            app.send_task("job", [due], producer=producer, eta=eta, ignore_result=SETTINGS.no_results)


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


def count_finished():
    if SETTINGS.mode == "fanout":
        return "SELECT count(*) FROM ledger"
    return None if SETTINGS.no_results else "SELECT count(*) FROM celery_taskmeta WHERE status = 'SUCCESS'"


workload.main(enqueue, work, count_finished, clean_up)
