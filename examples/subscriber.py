"""An outside system that keeps each qjs event once, in SQLite, and prints it. It needs only `pip install aio-pika`.

eval "$(qjs subscriber add crm)"
python subscriber.py events.db
"""

import asyncio
import json
import os
import sqlite3
import sys
from contextlib import suppress

import aio_pika


def keep(store: sqlite3.Connection, key: str | None, body: bytes) -> None:
    """An event may come twice, so its id is recorded in the same transaction as the work that it causes."""
    event = json.loads(body)
    row = (event["source"], event["id"], key, body.decode())
    with store:
        if store.execute("INSERT OR IGNORE INTO event VALUES (?, ?, ?, ?)", row).rowcount:
            print(event["time"], event["type"], json.dumps(event["data"]), flush=True)


async def read(store: sqlite3.Connection, url: str, name: str) -> None:
    async with await aio_pika.connect(url) as connection:
        channel = await connection.channel()
        await channel.set_qos(prefetch_count=100)
        queue = await channel.get_queue(name, ensure=False)
        async with queue.iterator() as messages:
            async for message in messages:
                try:
                    keep(store, message.routing_key, message.body)
                except (ValueError, KeyError, TypeError):
                    print(f"Not an event, so dropped: {message.body[:200]!r}", file=sys.stderr)
                await message.ack()


async def main() -> None:
    url, queue = os.environ["QJS_SUBSCRIBER_URL"], os.environ["QJS_SUBSCRIBER_QUEUE"]
    store = sqlite3.connect(sys.argv[1] if len(sys.argv) > 1 else "events.db")
    store.execute("PRAGMA journal_mode = WAL")
    store.execute("CREATE TABLE IF NOT EXISTS event (source, id, routing_key, body, PRIMARY KEY (source, id))")
    while True:
        try:
            await read(store, url, queue)
        except (aio_pika.AMQPException, *aio_pika.exceptions.CONNECTION_EXCEPTIONS) as error:
            # A refusal too: after the broker has lost its disk, qjs needs a few seconds to put the user back.
            print(f"Trying again after {error!r}", file=sys.stderr)
        await asyncio.sleep(1)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(main())
