"""A long chain of jobs, each of which waits for the one before."""

import json
import time

from tests.bench.growth import Meter, report_growth
from tests.bench.scheduling import at, product
from tests.support.office import defined
from tests.support.servers import sql, until


def _chain(firm, name, links, **keys):
    """Each job adds its number to a file. The first fails until that file is there."""
    marks = firm.folder / name
    jobs = {
        f"{name}{n}": {"run_if_done": [f"{name}{n - 1}"], "steps": [{"shell": f"echo {n} >> {marks}"}], **keys}
        for n in range(links)
    }
    jobs[f"{name}0"] = {"steps": [{"shell": f"test -e {marks} && echo 0 >> {marks}"}], **keys}
    return jobs


def _file(firm, jobs):
    (file := firm.folder / "chain.json").write_text(json.dumps({"jobs": defined(jobs)}))
    return file


def _mend_and_run(meter, label, name):
    marks = meter.firm.folder / name
    marks.touch()
    whole = "".join(f"{n}\n" for n in range(meter.size))

    def run():
        meter.firm.request(f"{name}0")
        until(lambda: marks.stat().st_size >= len(whole), 600)

    meter.firm.post(f"jobs/{name}0/release")
    meter.time(label, run)
    assert marks.read_text() == whole


def _started_by_parents(meter):
    firm, links, hour = meter.firm, meter.size, time.gmtime().tm_hour
    jobs, tail = _chain(firm, "link", links), f"link{links - 1}"
    jobs["link0"]["schedule"] = {"daily": f"{(hour + 2) % 24}:00", "zone": "UTC"}
    assert f"{links} changed" in meter.command("apply", _file(firm, jobs), label="qjs apply")
    closing = _file(firm, {"link0": jobs["link0"] | {"run_if_done": [tail]}})
    assert "a cycle" in meter.time("qjs apply of a link that closes it", lambda: firm.try_qjs("apply", closing)).stderr

    forecast = json.loads(meter.command("forecast", "--until", (hour + 23) % 24, "--json", label="qjs forecast"))
    assert forecast["outlook"]["last_job"] == tail
    assert "link0" in meter.page(f"/forecast?until={(hour + 23) % 24}", "page /forecast")

    assert firm.wait_for(firm.request("link0"))["status"] == "ERROR"
    assert '"link0" failed' in meter.command("why", tail, label="qjs why at its tail, when its head has failed")
    assert "link0" in meter.api(f"jobs/{tail}/why", label="GET the same", times=5).text
    assert f"link{links - 4}" in meter.page(f"/jobs/{tail}", "page of its tail, with the drawing", units=links)
    assert "link3" in meter.page("/jobs/link0", "page of its head")
    _mend_and_run(meter, "running it, each job started by its parent", "link")


def _all_due_at_once(meter):
    firm, links = meter.firm, meter.size
    firm.apply(_chain(firm, "timed", links, schedule=at(time.time() + 2 + links / 500)))
    waiting = "SELECT 1 FROM run WHERE wait_reason = 'parent' HAVING count(*) = $1"
    until(lambda: sql(firm.joining["QJS_DATABASE_URL"], waiting, links - 1))
    until(lambda: firm.get("jobs/timed0/why")["reason"] == "held")
    assert "timed0" in meter.page("/", "page /, when all are due and its head has failed")
    why = meter.api(f"jobs/timed{links - 1}/why", label="GET why at its tail then", times=5)
    assert "timed0" in why.text, why.text
    _mend_and_run(meter, "running it then", "timed")


def measure(servers, links):
    with product(servers) as firm:
        _started_by_parents(meter := Meter(firm, links))
        _all_due_at_once(meter)
        return meter


def measure_chain(servers, rounds):
    report_growth("Jobs in one chain of run_if_done", (100, 1000), lambda links: measure(servers, links))
