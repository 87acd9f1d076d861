"""Noticing that a machine or a service has failed, and that it works again."""

from datetime import datetime, timedelta

from sqlalchemy.ext.asyncio import AsyncEngine

from qjs_contracts.configuration import CHANNELS
from qjs_contracts.events import Event
from qjs_contracts.wall_clock import spoken
from qjs_infra.conditions import Condition, Conditions, Word
from qjs_infra.database import fetch_column, fetch_value
from qjs_infra.state import read_state
from qjs_infra.transitions import log_event
from qjs_notifier.throttle import is_over, worth_telling

PATIENCE = timedelta(minutes=1)
"""A restart, of a service or of the broker, is over by then."""


def _has_failed(one: Condition) -> bool:
    """A silent machine and a silent dispatcher have alerts of their own, and a silent channel is a silent notifier."""
    is_told_otherwise = one.kind == "machine" or one.name in ("dispatcher", *CHANNELS)
    return one.state == Word.ERROR or (one.state == Word.OVERDUE and not is_told_otherwise)


class Outages:
    def __init__(self, engine: AsyncEngine) -> None:
        self._engine = engine
        self._failing_since: dict[str, datetime] = {}

    async def look(self) -> None:
        async with self._engine.begin() as db:
            state = await read_state(db)
            conditions = await Conditions.read(db, state)
            told = await fetch_column(db, "SELECT topic FROM alert WHERE topic LIKE 'unwell:%'")
            before, self._failing_since = self._failing_since, {}
            for one in (*conditions.services(), *(one for one in conditions.machines() if one.kind == "machine")):
                topic, event = f"unwell:{one.kind}:{one.name}", None
                if _has_failed(one):
                    since = self._failing_since[topic] = before.get(topic, state.now)
                    if state.now - since >= PATIENCE and await worth_telling(db, topic, state.now):
                        event = Event.SERVICE_FAILED
                elif topic in told and one.state in (Word.ACTIVE, Word.SLEEPING) and await is_over(db, topic):
                    event = Event.SERVICE_RECOVERED
                if event:
                    service = one.name if one.kind == "service" else None
                    await log_event(db, event, machine=one.machine, notice=True, service=service, detail=one.detail)


async def check_dispatchers(engine: AsyncEngine, was_silent: bool) -> bool:
    """The dispatcher raises every other alert, so its own silence is noticed here. Returns whether it is silent.

    One look is not enough: after an outage, the notifier may simply be the first to be back.
    """
    async with engine.begin() as db:
        state = await read_state(db)
        overdue_since = await fetch_value(
            db,
            """SELECT ticked_at FROM scheduler, (SELECT min(next_run) AS first FROM job) due
               WHERE greatest(ticked_at, due.first) < qjs_now() - interval '2 minutes' AND due.first IS NOT NULL""",
        )
        if overdue_since is None:
            await is_over(db, "dispatcher")
        elif was_silent and await worth_telling(db, "dispatcher", state.now):
            since = spoken(overdue_since, state.configuration.zone)
            detail = f"jobs are due, and no dispatcher has run since {since}. Start one with: qjs serve dispatcher"
            await log_event(db, Event.SCHEDULER_SILENT, notice=True, detail=detail)
    return overdue_since is not None
