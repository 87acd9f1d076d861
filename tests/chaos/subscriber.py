"""An outside system with a durable queue, which notes each event that reaches it."""

import asyncio
import json
from collections import deque
from contextlib import suppress

import aio_pika

from qjs_contracts.events import ACCOUNTS_EXCHANGE, EXCHANGE

CALLING = b"calling "
_FORGED = "forged"
_KEYS = ["job.due.a", "job.due.b", "job.terminating.a", "executor.switched.b", "batch.requested", "errand.asked"]
_GARBAGE = [b"", b"{", b"null", b"[]", b'{"data": 7}', b"\xff\xfe\x00", b"[" * 100_000]


class Subscriber:
    def __init__(self, url):
        self._url, self._recent, self._channel = url, deque(maxlen=200), None
        self.events = {}
        """By id: the type, and the data."""

    @property
    def is_bound(self):
        return self._channel is not None and not self._channel.is_closed

    async def listen(self):
        while True:
            with suppress(Exception):
                await self._listen_once()
            await asyncio.sleep(0.3)

    async def _listen_once(self):
        async with await aio_pika.connect(self._url, timeout=20) as connection:
            channel = await connection.channel()
            queue = await channel.declare_queue("chaos", durable=True)
            for name in (EXCHANGE, ACCOUNTS_EXCHANGE):
                await queue.bind(await channel.declare_exchange(name, "topic", durable=True), "#")
            await queue.consume(self._take)
            self._channel = channel
            while self.is_bound:
                await asyncio.sleep(0.1)

    async def _take(self, message):
        if message.app_id != _FORGED:
            event = json.loads(message.body)
            self.events[event["id"]] = (event["type"].removeprefix("qjs."), event["data"])
            if message.exchange == EXCHANGE:
                self._recent.append(message)
        with suppress(Exception):
            await message.ack()

    async def has_caught_up(self):
        before = len(self.events)
        await asyncio.sleep(0.5)
        with suppress(Exception):
            queue = await self._channel.declare_queue("chaos", passive=True)
            return queue.declaration_result.message_count == 0 and len(self.events) == before
        return False

    async def _forge(self, messages):
        exchange = await self._channel.get_exchange(EXCHANGE, ensure=False)
        for key, body, properties in messages:
            with suppress(aio_pika.exceptions.DeliveryError):  # one of its queues went with its service just then
                await exchange.publish(aio_pika.Message(body, app_id=_FORGED, **properties), key, timeout=60)

    async def call(self, texts):
        """Each is CALLING and a routing key."""
        await self._forge((text.removeprefix(CALLING).decode(), text, {}) for text in texts)

    async def duplicate(self, random):
        again = random.choices(self._recent, k=40) if self._recent else []
        await self._forge(
            (one.routing_key, one.body, {"message_id": one.message_id, "content_type": one.content_type})
            for one in again
        )

    async def garble(self, random):
        def properties():
            kind = random.choice(["application/json", "application/cloudevents+json", "text/plain", None])
            return {"content_type": kind, "content_encoding": random.choice(["gzip", None]), "reply_to": "nowhere"}

        cut_short = [one.body[: random.randrange(len(one.body))] for one in list(self._recent)[-3:]]
        bodies = [*_GARBAGE, *cut_short, random.randbytes(500)]
        await self._forge((key, body, properties()) for key in _KEYS for body in random.sample(bodies, 4))
