import asyncio
from datetime import timedelta

import pytest

from qjs_dispatcher.tick import tick
from tests.chaos.plant import eventually
from tests.support.office import on

MOMENT = on("00:01")
JUST_BEFORE = MOMENT - timedelta(milliseconds=5)
EACH_MINUTE = {"schedule": {"every": "1m"}}
_WAITS = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND backend_xid IS NOT NULL AND query = 'SELECT qjs_now()'"


async def tick_that_waits(office):
    await office.wait_until(JUST_BEFORE)
    ticking = asyncio.create_task(tick(office.engine, office.vigil, ahead=True))
    assert await eventually(lambda: office.sql(_WAITS), every=0.01)
    return ticking


async def test_runs_that_are_made_ahead_appear_at_their_time_and_bear_it(office, hand):
    await office.apply({f"job{n}": EACH_MINUTE for n in range(450)})
    await office.post("jobs/job0/hold")
    ticking = await tick_that_waits(office)
    assert await hand.claim() == []
    await office.sql("UPDATE test_clock SET at = :at", at=MOMENT)
    await ticking
    office.now = MOMENT
    await office.tick()
    assert await office.sql(
        "SELECT type, at, count(*) FROM event WHERE run_id IS NOT NULL GROUP BY 1, 2 ORDER BY 1"
    ) == [
        ("JobDue", MOMENT, 449),
        ("JobSkipped", MOMENT, 1),
    ]


async def test_what_was_made_ahead_is_dropped_when_the_clock_is_put_back(office, hand):
    await office.apply({"job": EACH_MINUTE})
    ticking = await tick_that_waits(office)
    await office.sql("UPDATE test_clock SET at = :at", at=MOMENT - timedelta(seconds=30))
    await ticking
    assert await office.sql("SELECT next_run, (SELECT count(*) FROM run) FROM job") == [(MOMENT, 0)]


@pytest.mark.parametrize("job", [{"missed": "skip"}, {"machine": "away"}])
async def test_no_run_is_skipped_ahead_for_what_may_have_passed_by_its_time(office, hand, job):
    await office.apply({"job": EACH_MINUTE | job})
    await office.wait_until(MOMENT)
    await hand.claim()
    await office.wait_until(JUST_BEFORE + timedelta(minutes=1))
    ticked = await asyncio.wait_for(tick(office.engine, office.vigil, ahead=True), 30)
    assert (ticked.decided, ticked.next_in) == (0, 0.005)
    assert len(await office.runs("job")) == 1
