"""The chain that docs/loading.md shows, on the demo firm: a file arrives, is loaded, fires rules, and is reported."""

import io
import os
import re
import signal
import threading
from contextlib import ExitStack, contextmanager
from datetime import datetime
from importlib import resources
from itertools import count
from pathlib import Path

import openpyxl
import psutil
import psycopg
import pytest
import yaml

from tests.support.file_servers import sftp_server
from tests.support.firm import running_firm
from tests.support.mailbox import Mailbox
from tests.support.post_office import letter, running_post_office
from tests.support.servers import script, sql, until

JOB, VENDOR, DEMO = "vendor-payments", "files@vendor.example", resources.files("qjs_cli.demo")
PAGE = (Path(__file__).parents[1] / "docs/loading.md").read_text()
(EXAMPLE,) = (text for text in re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL) if f"{JOB}:" in text)


class Chain:
    def __init__(self, stack, servers, folder):
        self.theirs, self.ours, self._numbers = folder / "theirs", folder / "ours", count(1)
        self.theirs.mkdir()
        self.ours.mkdir()
        self._is_reading, self._may_read = threading.Event(), threading.Event()
        self._may_read.set()
        self.url = stack.enter_context(servers.database())
        script(self.url, (DEMO / "firm.sql").read_text().replace(":size", "100"))
        self.mailbox, self.post_office = stack.enter_context(Mailbox()), stack.enter_context(running_post_office())
        example = yaml.safe_load(EXAMPLE.replace("SCHED-1", "M1"))
        example["connections"] = self.mailbox.connection() | {
            "firm": {"url": self.url},
            "demo-firm": {"url": self.url},
            "vendor": stack.enter_context(sftp_server(self.theirs, on_read=self._on_read)),
            "payments-box": self.post_office.connection("payments"),
        }
        example["folders"] = {"incoming": str(self.ours), "demo": str(folder)}
        del example["jobs"][JOB]["schedule"]
        example["jobs"][JOB]["steps"][0]["download"]["settle"] = "0s"
        self.firm = stack.enter_context(running_firm(folder, servers=servers, env={"QJS_LEASE_SECONDS": "4"}))
        self.firm.apply(**example, accounts=yaml.safe_load((DEMO / "rules.yaml").read_text())["accounts"])

    def _on_read(self):
        self._is_reading.set()
        self._may_read.wait(60)

    def payments(self, amount="$1,200.50"):
        """A file of its own, for the first three accounts."""
        number = next(self._numbers)
        rows = (f"P{number}-{one};{one:08};{datetime.now().astimezone():%m/%d/%Y};{amount}\r\n" for one in (1, 2, 3))
        return f"Generated payments\r\nReference;Account;Date;Amount\r\n{''.join(rows)}".encode("utf-16")

    def run(self):
        return self.firm.wait_for(self.firm.request(JOB))

    def begin(self):
        """With a table that is there, and empty."""
        if not sql(self.url, "SELECT to_regclass('vendor_payment')::text")[0][0]:
            (self.theirs / "payments.csv").write_bytes(self.payments())
            assert self.run()["detail"] is None
        script(self.url, "TRUNCATE vendor_payment, dnote")
        self.mailbox.messages.clear()

    def outcome(self):
        """After one more poll: the rows, each account's notes, and the rows in each report that went out."""
        last = self.run()
        assert (last["status"], last["quiet"]) == ("SUCCESS", True)
        assert [
            one.name for one in [*self.theirs.iterdir(), *self.ours.iterdir()] if one.suffix or not one.is_dir()
        ] == []
        attached = (one for mail in self.mail_to("collections@example.com") for one in mail.iter_attachments())
        reports = [one.get_content() for one in attached if one.get_filename().startswith(JOB)]
        return (
            sql(self.url, "SELECT count(*) FROM vendor_payment WHERE amount = 1200.50")[0][0],
            [notes for (notes,) in sql(self.url, "SELECT count(*) FROM dnote GROUP BY ourfile")],
            [openpyxl.load_workbook(io.BytesIO(one)).active.max_row - 1 for one in reports],
        )

    def mail_to(self, address):
        return [mail for mail in self.mailbox.messages if address in mail["To"]]

    @contextmanager
    def stalled_at(self, point):
        """Yields a test of whether a run has got there."""
        if point == "download":
            self._is_reading.clear()
            self._may_read.clear()
            try:
                yield self._is_reading.is_set
            finally:
                self._may_read.set()
            return
        locks = {"load": "vendor_payment IN SHARE MODE", "rules": "dnote IN SHARE MODE", "report": "dname"}
        with psycopg.connect(self.url) as blocker:
            blocker.execute(f"LOCK {locks[point]}")
            waiting = "SELECT 1 FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid))"
            yield lambda: sql(self.url, waiting, blocker.info.backend_pid)

    def kill(self, victim):
        pid = self.firm.pid("executor" if victim == "step" else victim)
        if victim == "step":
            (pid,) = (step.pid for slot in psutil.Process(pid).children() for step in slot.children())
        os.kill(pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def installed(servers, tmp_path_factory):
    with ExitStack() as stack:
        yield Chain(stack, servers, tmp_path_factory.mktemp("chain"))


@pytest.fixture
def chain(installed):
    installed.begin()
    return installed


def test_files_come_by_sftp_and_by_mail_and_one_that_comes_both_ways_counts_once(chain):
    (chain.theirs / "payments.csv").write_bytes(both := chain.payments())
    chain.post_office.deliver(
        "payments", *(letter(VENDOR, **{"payments.csv": one}) for one in (chain.payments(), both))
    )
    assert chain.run()["status"] == "SUCCESS"
    assert chain.outcome() == (6, [2, 2, 2], [6])


def test_a_bad_file_goes_back_to_its_sender_and_the_good_one_beside_it_is_reported(chain):
    files = {"payments-a.csv": chain.payments("ten"), "payments-b.csv": chain.payments()}
    chain.post_office.deliver("payments", letter(VENDOR, **files))
    assert [chain.run()["status"] for _ in range(2)] == ["ERROR", "SUCCESS"]
    assert chain.outcome() == (3, [1, 1, 1], [3])
    (told,) = until(lambda: chain.mail_to(VENDOR))
    assert told["Subject"] == "payments-a.csv was rejected, with 3 errors"


@pytest.mark.parametrize(
    ("victim", "point"),
    [
        *(("step", point) for point in ("download", "load", "rules", "report")),
        ("executor", "rules"),
        ("executor", "report"),
        ("qfilestep", "rules"),
    ],
)
def test_a_kill_loses_and_doubles_nothing(chain, victim, point):
    (chain.theirs / "payments.csv").write_bytes(chain.payments())
    with chain.stalled_at(point) as is_there:
        run = chain.firm.request(JOB)
        until(is_there)
        chain.kill(victim)
        if victim != "qfilestep":
            assert chain.firm.wait_for(run)["status"] == "ERROR"
    if chain.firm.wait_for(run)["status"] == "ERROR":
        assert chain.run()["status"] == "SUCCESS"
    assert chain.outcome() == (3, [1, 1, 1], [3])


def test_a_report_that_a_resumed_run_has_sent_is_not_sent_again(chain):
    (chain.theirs / "payments.csv").write_bytes(chain.payments())
    with chain.stalled_at("report") as is_there:
        run = chain.firm.request(JOB)
        until(is_there)
        chain.kill("step")
        chain.firm.wait_for(run)
    assert chain.firm.wait_for(chain.firm.request(JOB, resume=True))["status"] == "SUCCESS"
    assert chain.outcome() == (3, [1, 1, 1], [3])


def test_the_demos_chain_ends_in_a_report(installed):
    firm, text = installed.firm, (DEMO / "loading.yaml").read_text()
    demo = yaml.safe_load(text.replace("MACHINE", "M1").replace("FOLDER", str(firm.folder)))
    del demo["jobs"]["demo-vendor"]["schedule"]
    firm.apply(**demo)
    firm.request("demo-vendor")
    (asked,) = until(lambda: firm.get("runs", job="demo-payments-report"))
    assert firm.wait_for(asked["id"])["steps"][0]["rows"] == 10
