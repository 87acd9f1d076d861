"""A subscriber's part of the broker: a user, a bounded queue, and an exchange that leads to that queue alone."""

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.events import ACCOUNTS_EXCHANGE, EXCHANGE
from qjs_infra.broker_admin import BrokerAdmin, only
from qjs_infra.database import Record, execute

CHANNEL = "qjs_subscribers"
"""On which dispatchers hear of a new subscriber or replay, so that they need not keep asking."""

_MOST_CONNECTIONS = 20
_BYTES_A_MESSAGE, _LEAST_BYTES = 2048, 64 << 20

# A classic queue is away whenever its one node is. A quorum queue would drop an event that came back to it 20 times.
_REPLICATED = {"x-queue-type": "quorum", "x-delivery-limit": -1}


def queue_of(name: str) -> str:
    return f"qjs.subscriber.{name}"


def replay_exchange_of(name: str) -> str:
    return f"qjs.replay.{name}"


async def allow_slow_broker(db: AsyncConnection) -> None:
    """For a transaction that holds only a subscriber's rows while it waits for a server."""
    await execute(db, "SET LOCAL idle_in_transaction_session_timeout = '60s'")


async def put_login(admin: BrokerAdmin, subscriber: Record) -> None:
    read = only(queue_of(subscriber.name))
    await admin.put_user(subscriber.login, subscriber.password_hash, read=read, most_connections=_MOST_CONNECTIONS)


async def put_on_broker(admin: BrokerAdmin, subscriber: Record) -> None:
    replays = replay_exchange_of(subscriber.name)
    for exchange, kind in ((EXCHANGE, "topic"), (ACCOUNTS_EXCHANGE, "topic"), (replays, "fanout")):
        await admin.put_exchange(exchange, kind)
    limits = {
        **(_REPLICATED if await admin.is_cluster() else {"x-queue-type": "classic"}),
        "x-max-length": subscriber.max_messages,
        "x-max-length-bytes": max(subscriber.max_messages * _BYTES_A_MESSAGE, _LEAST_BYTES),
        # A queue that refused new messages would have the broker refuse them to the relay, and so to everyone.
        "x-overflow": "drop-head",
    }
    bindings = [(exchange, pattern) for exchange in (EXCHANGE, ACCOUNTS_EXCHANGE) for pattern in subscriber.patterns]
    await admin.put_queue(queue_of(subscriber.name), limits, [*bindings, (replays, "")])
    await put_login(admin, subscriber)


async def take_off_broker(admin: BrokerAdmin, name: str, login: str) -> bool:
    """Returns whether the broker had any of it."""
    return any(
        [
            await admin.remove_user(login),
            await admin.remove_queue(queue_of(name)),
            await admin.remove_exchange(replay_exchange_of(name)),
        ]
    )
