"""Giving outside systems a queue of events, and taking it away. Nothing is committed unless the broker has done its part."""

from contextlib import suppress
from datetime import datetime

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.views import Instant, View
from qjs_contracts.durations import duration_in_words, parse_duration
from qjs_contracts.events import Event
from qjs_contracts.fields import parse_moment
from qjs_contracts.refusal import Refused, Unknown
from qjs_contracts.subscriptions import EVERY_EVENT, pattern_of, subscriber_name
from qjs_contracts.wall_clock import instant_of, spoken
from qjs_infra.broker_admin import BrokerAdmin, BrokerAdminError, new_password, url_for
from qjs_infra.database import Record, execute, fetch, fetch_column, fetch_one, fetch_value
from qjs_infra.replays import ask_for_replay
from qjs_infra.state import State, read_state
from qjs_infra.subscribers import CHANNEL, allow_slow_broker, put_login, put_on_broker, queue_of, take_off_broker
from qjs_infra.transitions import log_event

MOST_SUBSCRIBERS = 100


class Subscriber(View):
    name: str
    queue: str
    events: list[str]
    max_messages: int
    added_by: str
    added_at: Instant
    waiting: int
    consumers: int
    seen_at: Instant
    on_broker: bool
    trouble: str | None
    dropped_since: Instant | None
    replaying_since: Instant | None


class Subscription(View):
    """The password is shown this once."""

    name: str
    url: str
    queue: str
    user: str
    password: str


def _subscription(subscriber: Record, broker_url: str, password: str) -> Subscription:
    name, login = subscriber.name, subscriber.login
    url = url_for(broker_url, login, password)
    return Subscription(name=name, url=url, queue=queue_of(name), user=login, password=password)


async def _login(db: AsyncConnection, name: str) -> str:
    """Users are common to all of a broker's virtual hosts, which other installations may use."""
    return f"{queue_of(name)}.{(await fetch_value(db, 'SELECT installation FROM scheduler')).hex[:8]}"


async def _unknown(db: AsyncConnection, name: str) -> Unknown:
    return Unknown("subscriber", name, await fetch_column(db, "SELECT name FROM subscriber"))


async def list_subscribers(db: AsyncConnection) -> list[Subscriber]:
    rows = await fetch(
        db,
        """SELECT *, patterns AS events, (SELECT min(since) FROM replay WHERE subscriber = name) AS replaying_since
           FROM subscriber ORDER BY name""",
    )
    return [Subscriber.model_validate({**row._mapping, "queue": queue_of(row.name)}) for row in rows]


async def add_subscriber(
    db: AsyncConnection, admin: BrokerAdmin, broker_url: str, actor: str, name: str, events: list[str], most: int
) -> Subscription:
    name, patterns = subscriber_name(name), list(dict.fromkeys(map(pattern_of, events))) or [EVERY_EVENT]
    password, password_hash = new_password()
    await allow_slow_broker(db)
    subscriber = await fetch_one(
        db,
        """INSERT INTO subscriber (name, login, password_hash, patterns, max_messages, added_by, added_at, read_up_to, seen_at)
           SELECT :name, :login, :hash, :patterns, :most, :actor, now, now, now FROM qjs_now() now
           ON CONFLICT DO NOTHING RETURNING *""",
        name=name,
        login=await _login(db, name),
        hash=password_hash,
        patterns=patterns,
        most=most,
        actor=actor,
    )
    if subscriber is None:
        raise Refused(f'the subscriber "{name}" exists already. For a new password: qjs subscriber password {name}')
    if await fetch_value(db, "SELECT count(*) FROM subscriber") > MOST_SUBSCRIBERS:
        raise Refused(f"there may be {MOST_SUBSCRIBERS} subscribers at most.")
    # What an earlier try left behind may be bound to other events.
    await take_off_broker(admin, name, subscriber.login)
    try:
        await put_on_broker(admin, subscriber)
    except BrokerAdminError:
        with suppress(BrokerAdminError):
            await take_off_broker(admin, name, subscriber.login)
        raise
    await execute(db, f"NOTIFY {CHANNEL}")
    detail = f"{name} was added, for {', '.join(patterns)}"
    await log_event(db, Event.SUBSCRIBER_CHANGED, actor=actor, detail=detail)
    return _subscription(subscriber, broker_url, password)


async def change_password(
    db: AsyncConnection, admin: BrokerAdmin, broker_url: str, actor: str, name: str
) -> Subscription:
    password, password_hash = new_password()
    await allow_slow_broker(db)
    changed = "UPDATE subscriber SET password_hash = :hash WHERE name = lower(:name) RETURNING *"
    if (subscriber := await fetch_one(db, changed, name=name, hash=password_hash)) is None:
        raise await _unknown(db, name)
    # Only this closes the connections that were made with the old one.
    await admin.remove_user(subscriber.login)
    await put_login(admin, subscriber)
    await log_event(db, Event.SUBSCRIBER_CHANGED, actor=actor, detail=f"{subscriber.name} has a new password")
    return _subscription(subscriber, broker_url, password)


async def remove_subscriber(db: AsyncConnection, admin: BrokerAdmin, actor: str, name: str) -> None:
    """Also one that only the broker still has, as after a restore into a new database."""
    name = subscriber_name(name)
    await allow_slow_broker(db)
    login = await fetch_value(db, "DELETE FROM subscriber WHERE name = :name RETURNING login", name=name)
    if not await take_off_broker(admin, name, login or await _login(db, name)) and not login:
        raise await _unknown(db, name)
    await log_event(db, Event.SUBSCRIBER_CHANGED, actor=actor, detail=f"{name} was removed")


def _past_time(given: str, state: State) -> datetime:
    with suppress(ValueError):
        return state.now - parse_duration(given)
    try:
        since = instant_of(parse_moment(given), state.configuration.zone)
    except ValueError:
        raise Refused(
            f'"{given[:80]}" is neither a time, such as 2027-03-01T02:00, nor a length, such as 2h.'
        ) from None
    if since > state.now:
        raise Refused(f"{spoken(since, state.configuration.zone)} is still to come.")
    return since


async def replay(db: AsyncConnection, actor: str, name: str, since: str) -> list[str]:
    state = await read_state(db)
    start, kept = _past_time(since, state), state.configuration.settings.keep_history
    found = "SELECT * FROM subscriber WHERE name = lower(:name) FOR NO KEY UPDATE"
    if (subscriber := await fetch_one(db, found, name=name)) is None:
        raise await _unknown(db, name)
    await ask_for_replay(db, subscriber, start)
    detail = f"{subscriber.name} is sent its events since {spoken(start, state.configuration.zone)}"
    await log_event(db, Event.SUBSCRIBER_CHANGED, actor=actor, detail=detail)
    messages = [f"{detail}, as fast as it reads them."]
    if start < state.now - kept:
        messages.append(f"Runs' events are kept for {duration_in_words(kept)}, so older ones may be gone.")
    return messages
