"""A real Prometheus, with the files that are deployed, watching an installation that has two dispatchers."""

import json
import re
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
import yaml

from qjs_infra.embedded.programs import accepts, free_port
from tests.support.books import ACCOUNTS, Books
from tests.support.mailbox import Mailbox
from tests.support.servers import until

DEPLOY = Path(__file__).parents[2] / "infra/deploy"
RULES = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]
PANELS = json.loads((DEPLOY / "grafana/dashboards/qjs.json").read_text())["panels"]


def promtool(*arguments, given=None):
    done = subprocess.run(
        ["promtool", *arguments], cwd=DEPLOY / "prometheus", input=given, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def query(firm, tmp_path_factory):
    """The deployed configuration, but faster, and with the addresses that compose's DNS would give."""
    firm.serve("dispatcher")
    folder, port = tmp_path_factory.mktemp("prometheus"), free_port()
    configuration = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    configuration["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    configuration["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in configuration["rule_files"]]
    (scrape,) = configuration["scrape_configs"]
    del scrape["dns_sd_configs"]
    scrape["static_configs"] = [
        {"targets": [urlsplit(one["metrics_url"]).netloc], "labels": {"__meta_dns_name": one["name"]}}
        for one in firm.get("status")["processes"]
    ]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(configuration))
    options = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]

    def query(expression):
        answer = httpx.get(f"http://127.0.0.1:{port}/api/v1/query", params={"query": expression}, trust_env=False)
        assert answer.status_code in (200, 503), answer.text
        return [float(one["value"][1]) for one in answer.json()["data"]["result"]] if answer.is_success else []

    with subprocess.Popen(["prometheus", *options, f"--web.listen-address=127.0.0.1:{port}"]) as process:
        try:
            until(
                lambda: (
                    accepts(port) and query("count(count_over_time(qjs_loop_errors_total{loop='lease'}[5m]))") == [6]
                )
            )
            yield query
        finally:
            process.kill()


@pytest.fixture(scope="module")
def runs(firm, servers, query):
    """A batch that is reported by mail, and a failure, once Prometheus is watching."""
    with servers.database() as url, Mailbox() as mailbox:
        Books(url).renew()
        rules = {"note": {"trigger": "QFS", "actions": [{"note": "seen"}]}}
        firm.apply(connections={"books": {"url": url}, **mailbox.connection()}, accounts=ACCOUNTS, rules=rules)
        firm.post("subscribers", {"name": "watched"})
        try:
            scan = {"steps": [], "run": 'do qfilestep with "QFS"', "report": {"to": "ops@example.com"}}
            yield firm.run("scan", scan), firm.run("broken", {"steps": [{"shell": "exit 3"}]})
        finally:
            firm.http.delete("subscribers/watched")


def test_each_alert_is_quiet_and_then_fires():
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "alerts_test.yml")
    cases = yaml.safe_load((DEPLOY / "prometheus/alerts_test.yml").read_text())["tests"]
    shown = {(one["alertname"], "exp_alerts" in one) for case in cases for one in case["alert_rule_test"]}
    assert shown == {(rule["alert"], fires) for rule in RULES for fires in (False, True)}


def test_two_dispatchers_count_nothing_twice_and_a_failure_raises_its_alert(query, runs):
    wanted = {
        "sum(qjs_jobs)": 2,
        "sum(qjs_service_processes{service='dispatcher'})": 2,
        "sum(qjs_runs_ended_total{status='SUCCESS'})": 1,
        "sum(qjs_runs_ended_total{status='ERROR', cause='exit'})": 1,
        "sum(qjs_run_lateness_seconds_count)": 2,
        "sum(qjs_run_seconds_count)": 2,
        "sum(qjs_accounts_total)": 10,
        "sum(qjs_delivery_tries_total)": 1,
        "qjs_job_held{job_name='broken'}": 1,
        "ALERTS{alertname='QjsRunFailed', alertstate='firing'}": 1,
    }
    for expression, value in wanted.items():
        until(lambda expression=expression, value=value: query(expression) == [value], every=0.3)
    assert query("sum(qjs_run_seconds_sum)") == pytest.approx([sum(run["seconds"] for run in runs)], abs=0.01)


def test_each_panel_has_something_to_show_and_each_alert_reads_series_that_exist(query, runs):
    (source,) = yaml.safe_load((DEPLOY / "grafana/provisioning/datasources/prometheus.yml").read_text())["datasources"]
    panels = [panel for panel in PANELS if panel["type"] != "row"]
    assert {panel["datasource"]["uid"] for panel in panels} == {source["uid"]}
    expressions = [target["expr"].replace("$__rate_interval", "5m") for panel in panels for target in panel["targets"]]
    expressions += [name for rule in RULES for name in re.findall(r"qjs_\w+", rule["expr"])]
    for expression in expressions:
        until(lambda expression=expression: query(f"({expression}) >= 0"), every=0.3)  # which NaN is not


def test_each_metric_is_well_formed_and_documented(firm, runs):
    page = (DEPLOY.parents[1] / "docs/monitoring.md").read_text()
    for process in firm.get("status")["processes"]:
        text = httpx.get(process["metrics_url"], trust_env=False).text
        promtool("check", "metrics", given=text)
        names = re.findall(r"# TYPE (qjs_\w+)(?<!_created) ", text)
        assert names
        assert [name for name in names if f"`{name}`" not in page] == []


def test_each_service_logs_json_with_the_runs_id(firm, runs):
    services = {"console", "dispatcher", "executor", "notifier", "qfilestep"}
    logs = [*(firm.folder / f"home/logs/{name}.log" for name in services), *firm.folder.glob("dispatcher-*.log")]

    def trail():
        lines = [json.loads(line) for log in logs for line in log.read_text().split("\n")[:-1]]
        assert all(line.keys() >= {"event", "service", "level", "timestamp"} for line in lines)
        return [line for line in lines if line.get("run") == runs[0]["id"]]

    until(lambda: {line["service"] for line in trail()} == services)
    until(lambda: {line["event"] for line in trail()} >= {"JobDue", "JobStarted", "JobSucceeded"})
