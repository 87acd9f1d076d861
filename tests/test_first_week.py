"""The night that the manual sets up, lived through a week in which the month ends on a holiday."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from tests.console.test_forecast import foresee
from tests.support.manual import blocks

NEW_YORK = ZoneInfo("America/New_York")
THURSDAY = datetime(2027, 5, 27, 9, tzinfo=NEW_YORK)
WORKING_NIGHT = ["01:00 backup", "02:00 payments", "03:00 reminders", "06:00 morning-report"]
WEEK = {
    "Fri 28": [*WORKING_NIGHT, "20:00 month-end"],
    "Sat 29": ["01:00 backup"],
    "Sun 30": ["01:00 backup"],
    "Mon 31": ["01:00 backup"],  # Memorial Day
    "Tue 01": WORKING_NIGHT,
    "Wed 02": WORKING_NIGHT,
    "Thu 03": WORKING_NIGHT,
}


def line(job, at):
    return f"{at.astimezone(NEW_YORK):%a %d %H:%M} {job}"


async def test_only_the_backup_runs_on_days_off_and_the_month_ends_on_its_last_working_day(office):
    await office.be_down_until(THURSDAY)
    hand = await office.hire("SCHED-1")
    for text in (text for language, text in blocks("first-night.md") if language == "yaml"):
        assert (await office.try_apply(text)).is_success

    foreseen, started = [], []
    for morning in (THURSDAY + timedelta(days=day) for day in range(7)):
        foreseen += (line(run.job.name, run.started_at) for run in (await foresee(office)).runs if run.tonight)
        for hours in (11, 16, 17, 18, 21, 24):
            await office.wait_until(morning + timedelta(hours=hours))
            started += [line(job, office.now) for job in await office.work(hand)]

    expected = [f"{day} {run}" for day, runs in WEEK.items() for run in runs]
    assert started == expected
    assert foreseen == expected
    assert len(await office.get("runs")) == len(expected)  # none was skipped, or waits
