"""The example subscriber, beside an installation with servers of its own."""

import asyncio
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from qjs_infra.embedded.programs import accepts
from tests.support.books import ACCOUNTS, Books
from tests.support.firm import is_alive, running_firm
from tests.support.servers import Servers, until
from tests.support.subscribing import assert_as_described, drain

EXAMPLE = Path(__file__).parents[2] / "examples/subscriber.py"
SIZE = 700


@pytest.fixture(scope="module")
def firm(tmp_path_factory):
    with (
        running_firm(tmp_path_factory.mktemp("subscribed")) as firm,
        Servers(firm.joining["QJS_DATABASE_URL"], "").database() as url,
    ):
        Books(url).renew(SIZE)
        rows = {"connection": "books", "query": "select 1 as id", "key": "id", "name": "One_Row", "publish": True}
        firm.apply(
            {"scan": {"steps": [], "run": 'do qfilestep with "QFS"'}, "rows": {"steps": [{"events": rows}]}},
            connections={"books": {"url": url}},
            accounts=ACCOUNTS,
            rules={"note": {"trigger": "QFS", "actions": [{"note": "seen"}]}},
        )
        yield firm


@contextmanager
def example(exports, store):
    """Gives its process, and a function that returns each (routing key, event) which it has kept."""

    def kept():
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(store)) as db:
            return [(key, json.loads(body)) for key, body in db.execute("SELECT routing_key, body FROM event")]
        return []

    with subprocess.Popen(["sh", "-c", f'{exports}\nexec "$@"', "sh", sys.executable, EXAMPLE, store]) as process:
        try:
            yield process, kept
        finally:
            process.kill()


def count(messages, kind):
    return sum(event["type"] == f"qjs.{kind}" for _, event in messages)


def listed(firm, name):
    return next(one for one in firm.get("subscribers") if one["name"] == name)


def wipe_the_broker(firm):
    supervisor = json.loads((firm.folder / "home/processes.json").read_text())["supervisor"]["pid"]
    broker = firm.pid("rabbitmq")
    os.kill(supervisor, signal.SIGSTOP)
    try:
        os.kill(broker, signal.SIGKILL)
        until(lambda: not is_alive(broker))
        shutil.rmtree(firm.folder / "home/rabbitmq/data")
    finally:
        os.kill(supervisor, signal.SIGCONT)


def test_the_example_gets_every_event_of_both_exchanges_although_the_broker_loses_its_disk(firm, tmp_path):
    wanted = {"AccountTriggered": SIZE, "JobSucceeded": 3, "RowFound": 1, "BatchEnded": 1, "BatchUndone": 1}
    with example(firm.qjs("subscriber", "add", "crm"), tmp_path / "events.db") as (process, kept):
        until(kept)
        process.send_signal(signal.SIGSTOP)
        assert [firm.wait_for(firm.request(job))["status"] for job in ("scan", "rows")] == ["SUCCESS"] * 2
        firm.post("batches/1/undo")
        until(lambda: listed(firm, "crm")["waiting"] > SIZE / 2)
        wipe_the_broker(firm)
        assert firm.run("meanwhile", {})["status"] == "SUCCESS"
        until(lambda: accepts(urlsplit(firm.joining["QJS_BROKER_URL"]).port), 180, 0.3)
        process.send_signal(signal.SIGCONT)
        until(lambda: all(count(kept(), kind) >= number for kind, number in wanted.items()), 120, 0.3)
        until(lambda: not listed(firm, "crm")["replaying_since"])
        messages = kept()
    assert {kind: count(messages, kind) for kind in wanted} == wanted
    for key, event in messages:
        assert_as_described(key, event)
    firm.qjs("subscriber", "remove", "crm", "--yes")
    assert "crm" not in firm.qjs("subscriber", "list")


def test_a_replay_gives_account_events_as_they_first_were_through_a_queue_smaller_than_the_batch(firm):
    first = firm.post("subscribers", {"name": "first", "events": ["AccountTriggered"]})
    run, live, again = firm.wait_for(firm.request("scan")), [], []
    until(lambda: live.extend(asyncio.run(drain(first))) or len(live) >= SIZE)
    late = firm.json("subscriber", "add", "late", "--event", "account.triggered.qfs", "--max-messages", 300)
    firm.qjs("subscriber", "replay", "late", "--since", run["due_at"])
    until(lambda: again.extend(asyncio.run(drain(late))) or not listed(firm, "late")["replaying_since"], every=0.2)
    again += asyncio.run(drain(late))
    assert sorted(again, key=str) == sorted(live, key=str)
    assert len({event["data"]["account"] for _, event in again}) == SIZE
