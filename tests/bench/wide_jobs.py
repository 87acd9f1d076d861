"""Many jobs: applied, exported, listed, checked, forecast and given another zone."""

import json
import time
from datetime import timedelta

import yaml

from tests.bench.growth import Meter, report_growth
from tests.bench.pulse import Pulse
from tests.bench.scheduling import product
from tests.support.servers import sql, until


def _job(number, hour):
    """Four in five wait for the one before. None falls due while the clock runs."""
    return f"""\
  job{number}:
    description: {("Fetch the vendor files", "Mail the report", "Copy the scans")[number % 3]} of client {number}
    group: client{number % 40}
    machine: M1
    schedule: {{daily: "{(hour + 3 + number // 5 % 18) % 24}:{number // 5 % 60:02}"}}
    run_if_done: [{f"job{number - 1}" if number % 5 else ""}]
    steps: [{{command: [echo, "{number}"]}}]
"""


def _apply(meter, label, text, outcome, **options):
    (file := meter.firm.folder / "jobs.yaml").write_text(text)
    assert meter.command("apply", file, label=f"qjs apply, {label}", **options).splitlines()[-1] == outcome


def _retime(meter, pulse, url):
    """A calendar that moves no time, and a zone that brings each an hour forward."""
    next_runs = "SELECT next_run FROM job WHERE name LIKE 'job%' ORDER BY id"
    before = sql(url, next_runs)
    for what, text, hours in (
        ("calendar", "calendars: {firm: {holidays: [2027-12-25]}}", 0),
        ("zone", "settings: {zone: Africa/Lagos}", 1),
    ):
        with pulse.lateness(meter, f"  the latest start of a job during the new {what}"):
            _apply(meter, f"a new {what}", text, "1 changed, 0 unchanged.")
        moves = [old[0] - new[0] for old, new in zip(before, sql(url, next_runs), strict=True)]
        assert moves == [timedelta(hours=hours)] * meter.size


def measure(servers, jobs):
    with product(servers) as firm:
        meter, pulse, url = Meter(firm, jobs), Pulse(firm), firm.joining["QJS_DATABASE_URL"]
        firm.apply(settings={"zone": "UTC"})
        others, hour = len(firm.get("jobs")), time.gmtime().tm_hour
        text = "jobs:\n" + "".join(_job(number, hour) for number in range(jobs))
        with pulse.lateness(meter, "  the latest start of a job meanwhile"):
            _apply(meter, "all new", text, f"{jobs} changed, 0 unchanged.")
        until(lambda: not sql(url, "SELECT 1 FROM event WHERE unpublished LIMIT 1"), 600, 0.5)
        _apply(meter, "unchanged", text, f"No change, {jobs} unchanged.")
        _apply(meter, "one changed", text.replace('"7"', "seven"), f"1 changed, {jobs - 1} unchanged.")
        _apply(meter, "a file of one job", "jobs:\n" + _job(7, hour), "1 changed, 0 unchanged.", units=1)
        assert len(firm.get("jobs/job7/revisions")) == 3

        slips = {f"new{n}": {"machine": "M1", "run_if_done": f"jbo{n}", "steps": [{"shell": ":"}]} for n in range(20)}
        body = {"files": [{"text": json.dumps({"jobs": slips})}]}
        refusal = meter.time("POST definitions, 20 misspelt parents", lambda: firm.http.post("definitions", json=body))
        assert refusal.json()["detail"].count("Did you mean") == 20, refusal.text

        exported = meter.command("export")
        last = yaml.safe_load(exported[exported.index(f"  job{jobs - 1}:\n") :].partition("\n  pulse:")[0])
        assert last[f"job{jobs - 1}"]["steps"] == [{"command": ["echo", str(jobs - 1)]}]
        assert exported.count("    steps:\n") == jobs + others
        assert len(meter.command("jobs").splitlines()) == 1 + jobs + others
        assert len(meter.api("jobs", units=1, times=5).json()) == 100
        assert "job0" in meter.page("/jobs")
        assert f"job{jobs - 1}" in meter.page(f"/jobs?find=job{jobs - 1}", "page /jobs, a search", units=jobs)
        assert "job6" in meter.page("/jobs/job7")
        assert "dispatcher" in meter.command("doctor")
        forecast = meter.command("forecast", "--until", (hour + 23) % 24, "--json", label="qjs forecast")
        assert json.loads(forecast)["matching"] > jobs * 0.99
        assert "job" in meter.page(f"/forecast?until={(hour + 23) % 24}", "page /forecast")
        _retime(meter, pulse, url)
        return meter


def measure_jobs(servers, rounds):
    report_growth("Daily jobs, in chains of five", (10_000, 100_000), lambda jobs: measure(servers, jobs))
