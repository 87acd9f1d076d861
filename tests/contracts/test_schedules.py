from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qjs_contracts.configuration import Configuration
from qjs_contracts.cron import next_cron_time
from qjs_contracts.jobs import Job
from qjs_contracts.quiet_hours import next_quiet, quiet_until
from qjs_contracts.schedule_words import in_words

FIRM = Configuration.model_validate(
    {
        "settings": {"zone": "America/New_York", "calendar": "firm"},
        "calendars": {"firm": {"country": "US", "holidays": ["2027-11-26"]}},
    }
)


def timetable(schedule, **job):
    return FIRM.timetable(Job.model_validate({"machine": "m", "steps": [{"shell": ":"}], "schedule": schedule, **job}))


def times(schedule, after, count, **job):
    table = timetable(schedule, **job)
    zone = table.series[0].zone
    ahead = table.times_after(datetime.fromisoformat(after).replace(tzinfo=zone))
    return [due.astimezone(zone).isoformat(" ", "minutes") for due in islice(ahead, count)]


def days(schedule, after, count, **job):
    return [time[:10] for time in times(schedule, after, count, **job)]


@pytest.mark.parametrize("schedule", [{"daily": "02:30"}, {"cron": "30 2 * * *"}])
def test_a_time_that_the_clocks_skip_runs_once_just_after_the_gap(schedule):
    assert times(schedule, "2027-03-13T12:00", 2) == ["2027-03-14 03:00-04:00", "2027-03-15 02:30-04:00"]


@pytest.mark.parametrize(
    "schedule", [{"daily": ["02:00", "02:30", "03:00"]}, {"cron": "0,30 2 * * *"}, {"daily": "02:00"}]
)
def test_times_that_meet_at_the_end_of_the_gap_run_once(schedule):
    assert times(schedule, "2027-03-13T12:00", 2) == ["2027-03-14 03:00-04:00", "2027-03-15 02:00-04:00"]


@pytest.mark.parametrize("schedule", [{"daily": "01:30"}, {"cron": "30 1 * * *"}])
def test_a_time_that_the_clocks_repeat_runs_once(schedule):
    assert times(schedule, "2027-11-06T12:00", 2) == ["2027-11-07 01:30-04:00", "2027-11-08 01:30-05:00"]


def test_a_cron_job_with_a_star_follows_the_clock_through_both_passes():
    assert times({"cron": "45 * * * *"}, "2027-11-07T01:50", 2) == ["2027-11-07 01:45-05:00", "2027-11-07 02:45-05:00"]


def test_a_half_hour_shift_loses_no_run():
    found = times({"cron": "0 */6 * * *", "zone": "Australia/Lord_Howe"}, "2027-10-02T23:00", 3)
    assert found == ["2027-10-03 00:00+10:30", "2027-10-03 06:00+11:00", "2027-10-03 12:00+11:00"]


CHANGES = [
    ("America/New_York", "2027-11-07T06:00Z"),
    ("America/New_York", "2027-03-14T07:00Z"),
    ("Australia/Lord_Howe", "2027-04-03T15:00Z"),
    ("Australia/Lord_Howe", "2027-10-02T15:30Z"),
    ("America/Santiago", "2027-04-04T03:00Z"),
]


@given(st.sampled_from(CHANGES), st.integers(-7200, 7200), st.sampled_from([7, 15, 20, 60]), st.sampled_from([1, 2]))
def test_a_starred_cron_job_runs_at_the_first_minute_that_the_clock_shows_its_time(change, seconds, minutes, hours):
    zone, after = ZoneInfo(change[0]), datetime.fromisoformat(change[1]) + timedelta(seconds=seconds)
    ahead = (after.replace(second=0) + timedelta(minutes=step) for step in range(1, 400))
    expected = next(
        at for at in ahead if not (at.astimezone(zone).minute % minutes or at.astimezone(zone).hour % hours)
    )
    assert next_cron_time(f"*/{minutes} */{hours} * * *", after, zone) == expected


@given(st.sampled_from(CHANGES), st.integers(-7200, 7200), st.sampled_from([0, 1, 2, 23]), st.integers(0, 59))
def test_daily_and_cron_agree_and_only_go_forward(change, seconds, hour, minute):
    after = datetime.fromisoformat(change[1]) + timedelta(seconds=seconds)
    daily = timetable({"daily": f"{hour}:{minute:02}", "zone": change[0]}).next_after(after)
    assert after < daily == next_cron_time(f"{minute} {hour} * * *", after, ZoneInfo(change[0]))


@pytest.mark.parametrize(("year", "february"), [(2027, 28), (2028, 29)])
@pytest.mark.parametrize(
    "schedule",
    [{"monthly": [15, "last"], "time": "06:00"}, {"cron": "0 6 15,EOM * *"}, {"monthly": [15, 31], "time": "6am"}],
)
def test_the_fifteenth_and_the_month_end_make_24_runs_a_year(schedule, year, february):
    found = days(schedule, f"{year}-01-01T00:00", 24)
    assert (found[3], found[-1]) == (f"{year}-02-{february}", f"{year}-12-31")


def test_day_31_in_cron_passes_over_short_months():
    assert days({"cron": "0 6 31 * *"}, "2027-01-31T12:00", 2) == ["2027-03-31", "2027-05-31"]


@pytest.mark.parametrize(
    ("schedule", "after", "expected"),
    [
        ({"daily": "05:30", "except": ["sat", "Sunday"]}, "2027-03-05T06:00", ["2027-03-08", "2027-03-09"]),
        ({"daily": "05:30", "except": "holidays"}, "2027-11-24T06:00", ["2027-11-27", "2027-11-28"]),
        ({"daily": "05:30", "except": "2027-03-02"}, "2027-03-01T06:00", ["2027-03-03", "2027-03-04"]),
        ({"daily": "05:30", "on_days_off": "skip"}, "2027-11-24T06:00", ["2027-11-29", "2027-11-30"]),
        ({"every": "1s", "except": ["sat", "sun"]}, "2027-03-06T00:00", ["2027-03-08", "2027-03-08"]),
        ({"every": "2d", "not_before": "2027-03-13"}, "2027-03-01T00:00", ["2027-03-13", "2027-03-15"]),
        ({"weekly": ["Tues", "thu"], "time": "06:00"}, "2027-03-01T00:00", ["2027-03-02", "2027-03-04"]),
        ({"monthly": "first", "time": "06:00"}, "2027-03-02T00:00", ["2027-04-01", "2027-05-01"]),
        ({"monthly": "last-working-day", "time": "06:00"}, "2027-05-01T00:00", ["2027-05-28", "2027-06-30"]),
        ({"monthly": "first-working-day", "time": "06:00"}, "2026-12-15T00:00", ["2027-01-04", "2027-02-01"]),
        ({"monthly": 1, "time": "06:00", "on_days_off": "before"}, "2027-04-02T00:00", ["2027-04-30", "2027-06-01"]),
        ({"monthly": 31, "time": "06:00", "on_days_off": "after"}, "2027-05-02T00:00", ["2027-06-01", "2027-06-30"]),
        ({"yearly": "02-29", "time": "06:00"}, "2027-01-01T00:00", ["2027-02-28", "2028-02-29"]),
        ({"cron": "0 6 * * 7"}, "2027-03-01T00:00", ["2027-03-07", "2027-03-14"]),
        ({"cron": "0 6 * * 2#3,5L"}, "2027-03-01T00:00", ["2027-03-16", "2027-03-26"]),
        ({"cron": "0 6 1, 2, 3-4 * *"}, "2027-03-03T12:00", ["2027-03-04", "2027-04-01"]),
        ({"at": "2027-03-01T02:00"}, "2027-01-01T00:00", ["2027-03-01"]),
        ({"startup": True}, "2027-01-01T00:00", []),
        (
            {"daily": "06:00", "interval": 3, "not_before": "2027-02-27"},
            "2027-03-01T00:00",
            ["2027-03-02", "2027-03-05"],
        ),
        (
            {"weekly": ["sun", "mon"], "time": "06:00", "interval": 2, "not_before": "2027-03-03"},
            "2027-01-01T00:00",
            ["2027-03-14", "2027-03-15"],
        ),
        ({"monthly": "second Tuesday", "time": "06:00"}, "2027-03-01T00:00", ["2027-03-09", "2027-04-13"]),
        (
            {"monthly": "last-fri", "months": ["Feb", 12], "time": "06:00"},
            "2027-03-01T00:00",
            ["2027-12-31", "2028-02-25"],
        ),
        (
            [{"weekly": "wed", "time": "06:00"}, {"cron": "0 6 * * 1,3"}],
            "2027-03-02T00:00",
            ["2027-03-03", "2027-03-08"],
        ),
    ],
)
def test_each_form_falls_on_its_days(schedule, after, expected):
    assert days(schedule, after, 2) == expected


def test_a_job_runs_from_its_not_before_date_through_its_expiry_date():
    found = days({"daily": "23:30"}, "2027-01-01T00:00", 9, not_before="2027-03-01", expires="2027-03-02")
    assert found == ["2027-03-01", "2027-03-02"]


def test_a_boundary_with_a_time_of_day_is_included_and_the_narrower_of_two_counts():
    schedule = {"daily": ["06:00", "18:00"], "not_before": "2027-03-01T18:00", "expires": "2027-03-09"}
    found = times(schedule, "2027-01-01T00:00", 9, not_before="2027-03-01", expires="2027-03-02T11:00Z")
    assert found == ["2027-03-01 18:00-05:00", "2027-03-02 06:00-05:00"]


def test_a_later_start_of_the_job_does_not_shift_an_interval():
    schedule = {"daily": "06:00", "interval": 2, "not_before": "2027-03-01"}
    assert days(schedule, "2027-01-01T00:00", 1, not_before="2027-03-02") == ["2027-03-03"]


@pytest.mark.parametrize(("every", "second"), [("1d", "2027-03-14 22:10-04:00"), ("23h", "2027-03-14 22:10-04:00")])
def test_whole_days_keep_their_time_of_day_and_other_intervals_count_elapsed_time(every, second):
    found = times({"every": every, "not_before": "2027-03-13T22:10"}, "2027-01-01T00:00", 2)
    assert found == ["2027-03-13 22:10-05:00", second]


def test_a_start_up_counts_only_between_the_boundaries():
    table = timetable({"startup": True, "not_before": "2027-03-01T12:00Z", "expires": "2027-03-01T13:00Z"})
    assert [hour for hour in range(24) if table.runs_at_startup(datetime(2027, 3, 1, hour, tzinfo=UTC))] == [12, 13]


@given(
    st.sampled_from([{"daily": ["01:30", "09:00"]}, {"weekly": "sat", "time": "22:00"}, {"cron": "0 8 1,9 * *"}]),
    st.sampled_from([50, 60, 420, 1440]),
    st.sampled_from([None, 1, 4, 30]),
    st.integers(0, 20 * 1440),
)
def test_a_repetition_lasts_through_its_length_or_until_the_next_time(schedule, minutes, count, wait):
    schedule = schedule | {"not_before": "2027-10-28", "expires": "2027-11-15T10:00Z"}
    starts = list(timetable(schedule).times_after(datetime(2027, 1, 1, tzinfo=UTC)))
    ends = [*starts[1:], datetime(2027, 11, 15, 10, tzinfo=UTC)]
    expected = {
        due
        for start, end in zip(starts, ends, strict=True)
        for step in range((count or 600) + 1)
        if (due := start + timedelta(minutes=minutes * step)) <= end
    }
    after = datetime(2027, 10, 27, tzinfo=UTC) + timedelta(minutes=wait)
    table = timetable(schedule | {"repeat": {"every": f"{minutes}m", "for": count and f"{minutes * count}m"}})
    assert list(islice(table.times_after(after), 40)) == sorted(due for due in expected if due > after)[:40]


@pytest.mark.parametrize(
    ("schedule", "cause"),
    [
        ({"daily": "06:00", "interval": 2}, "counted from not_before"),
        ({"cron": "@daily", "interval": 2, "not_before": "2027-01-01"}, "goes with daily or weekly"),
        ({"daily": "06:00", "months": "jan"}, "goes with monthly"),
        ({"monthly": 1, "time": "06:00", "months": "13"}, "not a month"),
        ({"monthly": "fifth-mon", "time": "06:00"}, "not a day of the month"),
        ({"every": "1h", "repeat": {"every": "1m"}}, "cannot go with every"),
        ({"daily": "06:00", "repeat": {"every": "0s"}}, "shortest interval"),
        ({"daily": "06:00", "repeat": {"every": "1h", "for": "5m"}}, "nothing would be repeated"),
        ({"daily": "06:00", "not_before": "2027-03-01T09:00", "expires": "2027-03-01T08:00"}, "earlier than"),
    ],
)
def test_keys_that_make_no_sense_together_are_refused(schedule, cause):
    with pytest.raises(ValueError, match=cause):
        timetable(schedule)


def test_a_single_time_keeps_its_fraction_of_a_second():
    due = timetable({"at": "2027-03-01T02:00:00.250-05:00"}).next_after(datetime(2027, 1, 1, tzinfo=UTC))
    assert due == datetime(2027, 3, 1, 7, 0, 0, 250_000, UTC)


@given(
    st.sampled_from([{"every": "7h"}, {"cron": "*/40 9-11 * * 1-5"}, {"monthly": 31, "time": "06:00"}]),
    st.integers(0, 2000),
)
def test_the_latest_time_found_by_halving_is_the_one_found_by_walking(schedule, hours):
    table = timetable(schedule)
    walked = first = table.next_after(datetime(2027, 1, 1, tzinfo=UTC))
    now = first + timedelta(hours=hours)
    while (due := table.next_after(walked)) <= now:
        walked = due
    assert table.latest(first, now) == walked


@pytest.mark.parametrize(
    ("schedule", "words"),
    [
        (
            {"daily": "5:30", "except": ["sat", "sun"]},
            "every day at 05:30 (America/New_York), except Saturdays and Sundays",
        ),
        (
            {"monthly": 31, "time": "18:00", "zone": "utc"},
            "every month on day 31 (the last day in a shorter month) at 18:00 (UTC)",
        ),
        ({"every": "90m", "expires": "2027-06-30"}, "every 1 hour 30 minutes, until 2027-06-30"),
        ({"cron": "0 7 * * 1"}, "at 07:00 on Monday (America/New_York)"),
        ({"yearly": "1-31", "time": "06:00"}, "every year on 31 January at 06:00 (America/New_York)"),
        (
            {
                "weekly": "mon",
                "time": "08:00",
                "interval": 2,
                "not_before": "2027-03-01T08:00",
                "repeat": {"every": "1h", "for": "9h"},
            },
            "every 2 weeks on Monday at 08:00 (America/New_York), then every hour for 9 hours, from 2027-03-01 08:00:00 EST",
        ),
        (
            {"monthly": "third-wed", "months": ["jan", "jul"], "time": "06:00"},
            "every January and July on the third Wednesday at 06:00 (America/New_York)",
        ),
        ([], "on request"),
    ],
)
def test_a_schedule_is_described_in_words(schedule, words):
    assert in_words(timetable(schedule), []) == words


def test_quiet_periods_run_past_midnight_and_join_up():
    hours, zone = ["mon-fri 22:00-06:00", "sat,sun"], ZoneInfo("UTC")
    friday = datetime(2027, 3, 5, tzinfo=UTC)
    assert quiet_until(hours, friday.replace(hour=5), zone) == friday.replace(hour=6)
    assert quiet_until(hours, friday.replace(hour=6), zone) is None
    assert next_quiet(hours, friday.replace(hour=6), zone) == friday.replace(hour=22)
    assert quiet_until(hours, friday.replace(hour=23), zone) == friday + timedelta(days=3)
