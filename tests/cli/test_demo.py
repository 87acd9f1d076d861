"""The demo, as a new user meets it."""

from graphlib import TopologicalSorter

import yaml

from tests.support.firm import running_firm


def test_every_demo_job_succeeds_but_the_one_that_fails_on_purpose(servers, mailbox, tmp_path_factory):
    with running_firm(tmp_path_factory.mktemp("demo"), "--demo", "--demo-size", 200, servers=servers) as firm:
        firm.qjs("pause")
        assert all(check["ok"] for check in firm.get("checks"))
        firm.apply(connections=mailbox.connection())
        jobs = yaml.safe_load(firm.qjs("export"))["jobs"]
        order = TopologicalSorter({name: job.get("run_if_done", []) for name, job in jobs.items()})
        order.add("demo-mail-file", "demo-download")  # whose file it mails
        order.add("demo-payments-report", "demo-payments")  # which creates its table
        runs = {}
        for name in order.static_order():
            runs[name] = firm.request(name, ignore_parents=True)
            # One by one, since many write to the same rows. Those that exclude each other only sleep.
            if "exclusive" not in jobs[name]:
                firm.wait_for(runs[name])
        ended = map(firm.wait_for, runs.values())
        failed = {run["job"]: run["detail"] for run in ended if run["status"] != "SUCCESS"}
        assert list(failed) == ["demo-failure"], failed
        assert {batch["code"] for batch in firm.get("document-batches") if batch["attached"]} == {"JUDGMENT", "LETTER"}
        assert "collections@example.com" in " ".join(message["To"] for message in mailbox.messages)
