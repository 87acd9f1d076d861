"""RabbitMQ. It only carries news, so a service starts, and does its work, whether or not it answers."""

import asyncio
import secrets
import ssl
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, cast

import aiormq
from aio_pika.abc import AbstractChannel, AbstractRobustConnection
from aiormq import spec
from faststream import AckPolicy
from faststream.rabbit import Channel, ExchangeType, RabbitBroker, RabbitExchange, RabbitQueue

from qjs_contracts.events import ACCOUNTS_EXCHANGE, CONTENT_TYPE, EXCHANGE
from qjs_infra.logs import log

EVENTS = RabbitExchange(EXCHANGE, type=ExchangeType.TOPIC, durable=True)
_ACCOUNTS = RabbitExchange(ACCOUNTS_EXCHANGE, type=ExchangeType.TOPIC, durable=True)
CONFIRM_SECONDS = 5
_HANDSHAKE_SECONDS = 5
_UNTRUSTED = "its certificate is not trusted"
# A broker that was started together with the services needs longer than they do, and that is no trouble.
STARTING_SECONDS = 30


class Depth(NamedTuple):
    waiting: int
    consumers: int


async def _unread(_: Any) -> None:
    return None


def describe_broker_error(error: BaseException) -> str:
    """Why a connection failed. The client's own text is not used, since it may hold the URL."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"{_UNTRUSTED}: {cause.verify_message}"
        if isinstance(cause, ssl.SSLError):
            return f"TLS failed: {cause.reason}"
        if isinstance(cause, aiormq.AuthenticationError | aiormq.ProbableAuthenticationError):
            return "it refuses the user or the password"
        cause = cause.__cause__
    return type(error).__name__


class Broker:
    def __init__(self, url: str, name: str) -> None:
        self._name = name
        self._faststream = RabbitBroker(
            url,
            timeout=_HANDSHAKE_SECONDS,
            reconnect_interval=1,
            graceful_timeout=1,
            logger=None,
            apply_types=False,
        )
        self._connection: AbstractRobustConnection | None = None
        self._channel: AbstractChannel | None = None
        self._handshake: asyncio.Task[AbstractRobustConnection] | None = None

    @property
    def connected(self) -> bool:
        return self._connection is not None and self._connection.connected.is_set()

    def wake_on(self, routing_key: str, handler: Callable[[], Awaitable[None]]) -> None:
        """Call `handler` when an event with this key goes out. The database says what there is to do.

        The queue is this process's own and holds one message, so a burst of events comes as a few wake-ups. The
        body is never read, so a garbled one does no harm.
        """
        queue = RabbitQueue(
            f"qjs.{self._name}.{secrets.token_hex(6)}",
            durable=False,
            exclusive=True,
            routing_key=routing_key,
            arguments={"x-max-length": 1},
        )

        @self._faststream.subscriber(
            queue, EVENTS, channel=Channel(prefetch_count=1), ack_policy=AckPolicy.ACK, decoder=_unread, no_reply=True
        )
        async def on_event(_: None) -> None:
            await handler()

    async def connect(self, on_connected: Callable[[], None]) -> None:
        """Keep trying until the broker answers. From then on the client reconnects by itself."""
        complaint, patient_until = None, time.monotonic() + STARTING_SECONDS
        while self._connection is None:
            try:
                # Cancelled halfway, the client leaves a task that ignores cancellation, so the process cannot end.
                self._handshake = asyncio.create_task(self._faststream.connect())
                connection = await asyncio.shield(self._handshake)
                for exchange in (EVENTS, _ACCOUNTS):
                    await self._faststream.declare_exchange(exchange)
                await self._faststream.start()
                self._connection = connection
            except Exception as error:
                why = describe_broker_error(error)
                may_be_starting = time.monotonic() < patient_until and not why.startswith(_UNTRUSTED)
                if why != complaint and not may_be_starting:
                    log.warning("the broker does not answer yet", error=(complaint := why))
                await self.close()
                await asyncio.sleep(0.5)
        self._connection.reconnect_callbacks.add(lambda *_: on_connected())
        on_connected()

    async def publish(self, messages: Sequence[tuple[str, str, bytes]], exchange: str = EXCHANGE) -> None:
        """Send each (routing key, id, body) in order, and return once the broker has confirmed them all."""
        if self._connection is None or not self.connected:
            raise ConnectionError("the broker does not answer")
        async with asyncio.timeout(CONFIRM_SECONDS):
            if self._channel is None:
                self._channel = await self._connection.channel()
            channel = cast(aiormq.Channel, await self._channel.get_underlay_channel())
            answers = await asyncio.gather(
                *(
                    channel.basic_publish(
                        body,
                        exchange=exchange,
                        routing_key=key,
                        properties=spec.Basic.Properties(content_type=CONTENT_TYPE, delivery_mode=2, message_id=uid),
                        wait=False,
                    )
                    for key, uid, body in messages
                ),
                return_exceptions=True,
            )
        for answer in answers:
            if isinstance(answer, BaseException):
                raise ConnectionError(f"the broker did not confirm an event: {type(answer).__name__}")

    async def depth(self, queue: str) -> Depth | None:
        """None if there is no such queue. Asked on a channel of its own, which that answer closes."""
        if self._connection is None or self._connection.transport is None or not self.connected:
            raise ConnectionError("the broker does not answer")
        async with asyncio.timeout(CONFIRM_SECONDS):
            channel = await self._connection.transport.connection.channel(publisher_confirms=False)
            try:
                found = await channel.queue_declare(queue, passive=True)
            except aiormq.ChannelNotFoundEntity:
                return None
            await channel.close()
        return Depth(found.message_count or 0, found.consumer_count or 0)

    async def close(self) -> None:
        with suppress(Exception):
            if self._handshake:
                await asyncio.wait_for(self._handshake, _HANDSHAKE_SECONDS + 1)
        with suppress(Exception):
            async with asyncio.timeout(3):
                await self._faststream.stop()
