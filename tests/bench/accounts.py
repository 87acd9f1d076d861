"""Fan-out: rules applied to 100,000 of 200,000 accounts, and their events."""

import asyncio
import json
import time
from contextlib import contextmanager
from pathlib import Path

import aio_pika
import uvloop

from tests.bench.measure import interleaved, run_peer
from tests.bench.peers import debts
from tests.bench.scheduling import product
from tests.support.servers import script, sql, until

_QUEUE = "bench-accounts"
_RULE = {
    "trigger": "QFS",
    "actions": [{"set": {"debt.status": "'ACT'", "debt.worked_at": "datetime()"}}, {"note": debts.NOTE}],
}
_ONE_STATEMENT = f"""
WITH changed AS (UPDATE debt SET status = 'ACT', worked_at = now() WHERE {debts.CONDITION} RETURNING id),
     noted AS (INSERT INTO note (debt_id, body) SELECT id, '{debts.NOTE}' FROM changed)
INSERT INTO ledger (run_id, debt_id) SELECT 1, id FROM changed
"""


@contextmanager
def books(servers, rows):
    with servers.database() as url:
        script(url, debts.tables(rows))
        sql(url, "VACUUM debt")
        yield url
        done = sql(
            url, "SELECT (SELECT count(*) FROM debt WHERE status = 'ACT'), count(*), count(DISTINCT debt_id) FROM note"
        )
        assert tuple(done[0]) == (rows // 2,) * 3


@contextmanager
def subscriber(servers):
    """A durable queue that nobody reads. Yields a function that counts its messages."""

    async def declare(delete=False):
        async with await aio_pika.connect(servers.broker_url) as connection:
            channel = await connection.channel()
            queue = await channel.declare_queue(_QUEUE, durable=True)
            await queue.bind(await channel.declare_exchange("qjs.accounts", "topic", durable=True), "#")
            if delete:
                await queue.delete(if_unused=False, if_empty=False)
            return queue.declaration_result.message_count

    asyncio.run(declare())
    yield lambda: asyncio.run(declare())
    asyncio.run(declare(delete=True))


def fan_out(servers, rows=200_000):
    with books(servers, rows) as url, subscriber(servers) as count_events, product(servers) as firm:
        accounts = {
            "connection": "books",
            "table": "debt",
            "key": "id",
            "keys": {"note": "debt_id"},
            "notes": {"table": "note", "text": "body"},
        }
        job = {"steps": [], "run": f'do qfilestep with "QFS", "{debts.CONDITION}"'}
        firm.apply({"scan": job}, connections={"books": {"url": url}}, accounts=accounts, rules={"act": _RULE})
        run = firm.request("scan")
        until(
            lambda: (
                firm.get("batches") and firm.get("batches")[0]["published"] and firm.get(f"runs/{run}")["finished_at"]
            ),
            1200,
            0.25,
        )
        published = time.time()
        assert (firm.get(f"runs/{run}")["status"], count_events()) == ("SUCCESS", rows // 2)
        ((asked, finished),) = sql(
            firm.joining["QJS_DATABASE_URL"], "SELECT due_at, finished_at FROM run WHERE id = $1", run
        )
        ((committed,),) = sql(url, "SELECT max(at) FROM qjs.chunk")
        status = Path(f"/proc/{firm.pid('qfilestep')}/status").read_text()
        return {
            "committed/s": rows / 2 / (committed - asked).total_seconds(),
            "to SUCCESS/s": rows / 2 / (finished - asked).total_seconds(),
            "events/s": rows / 2 / (published - finished.timestamp()),
            "peak MB": int(status.split("VmHWM:")[1].split()[0]) / 1024,
        }


def one_statement(servers, rows=200_000):
    with books(servers, rows) as url:
        began = time.monotonic()
        sql(url, _ONE_STATEMENT)
        return {"committed/s": rows / 2 / (time.monotonic() - began)}


def bare_publishing(servers, count=30_000):
    """Persistent messages of 300 bytes, with 256 confirms in flight."""

    async def publish():
        async with await aio_pika.connect(servers.broker_url) as connection:
            exchange, left = (await connection.channel()).default_exchange, iter(range(count))

            async def lane():
                for _ in left:
                    await exchange.publish(
                        aio_pika.Message(json.dumps({"pad": "x" * 290}).encode(), delivery_mode=2), _QUEUE
                    )

            began = time.monotonic()
            await asyncio.gather(*(lane() for _ in range(256)))
            return count / (time.monotonic() - began)

    with subscriber(servers):
        return {"events/s": uvloop.run(publish())}


def compare_fan_out(servers, rounds):
    print("Two fields, a note and a ledger entry for 100,000 of 200,000 accounts")
    arguments = ("fanout", "--jobs", 5000, "--slots", 4)
    found = interleaved(
        rounds,
        {
            "qjs": lambda: fan_out(servers),
            "Celery": lambda: {"committed/s": run_peer("celery", servers, *arguments)["rate"]},
            "One SQL": lambda: one_statement(servers),
            "aio-pika": lambda: bare_publishing(servers),
        },
    )
    for own, peer, its in [
        ("committed/s", "Celery", "committed/s"),
        ("to SUCCESS/s", "Celery", "committed/s"),
        ("committed/s", "One SQL", "committed/s"),
        ("events/s", "aio-pika", "events/s"),
    ]:
        print(f"  {own} is {found['qjs'][own] / found[peer][its]:.2f}x {peer}")


def compare_large_fan_out(servers, rounds):
    print("The same for 2,000,000 of 4,000,000, once")
    interleaved(1, {"qjs": lambda: fan_out(servers, 4_000_000)})
