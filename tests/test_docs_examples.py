"""A reader who follows the manual, page by page, on the demo. Each server that it names is replaced by one of ours."""

import os
import re
import subprocess
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl

import pytest
import yaml

from tests.support.endpoint import Endpoint
from tests.support.firm import OUTSIDE, QJS, running_firm
from tests.support.letters import write_template
from tests.support.mailbox import Mailbox
from tests.support.manual import PAGES, blocks, spans
from tests.support.old_schedulers import as_dbf
from tests.support.servers import script

TYPED = re.compile(r"""qjs |curl |eval "\$\(qjs |crontab -l \| qjs |cd "\$QJS_HOME|\(umask 077; qjs """)
"""Other lines install things, or need Docker."""
NOT_TYPED = re.compile(r"qjs (up|serve|resume|doctor|restore \S+$)|--here| JOB\b")
"""They would start or replace an installation, or stand for the reader's own job."""

FROM_NOTHING = "first-night.md"
"""It cannot be followed on the demo, and its commands need the reader's own servers and passwords."""

JOBS_RUN = {
    "accounts.md": ["idle-accounts"],
    "documents.md": ["judgments"],
    "integration.md": ["post-totals"],
    "loading.md": ["import-claims"],
    "notices.md": ["mail-log"],
    "programs.md": ["backup", "pack"],
    "reports.md": ["overdue", "worked", "worked-csv", "expire", "statements", "to-bureau", "court-dates"],
}
"""The other jobs call a firm's own programs or a vendor's server, or wait for files."""

MORE_TABLES = """
DROP TABLE IF EXISTS claim, client, quote, old_quote;
CREATE TABLE claim (claim_id text PRIMARY KEY);
CREATE TABLE client AS SELECT 'CLIENT1' AS client, 'One' AS name, 'one@example.com' AS email, true AS active;
CREATE TABLE quote AS SELECT current_date - 1 AS expires;
CREATE TABLE old_quote (LIKE quote);
UPDATE dlegal SET courtdate = current_date + 10 WHERE code = '1';
"""
FILES = {
    "password.txt": "a-password",
    "firm.yaml": "folders: {forms: /srv/firm/forms}",
    "firm/logs/totals.csv": "1",
    "firm/incoming/claims-1.csv": "claim_id\nC000001\n",
}
FOLDERS = ("backup", "forms", "incoming", "logs", "mailing", "outgoing")


class Reader:
    def __init__(self, firm, mailbox, endpoint):
        self.firm, self.mailbox, self.endpoint = firm, mailbox, endpoint
        self.folder = firm.folder / "srv"
        self.books = firm.joining["QJS_DATABASE_URL"].rpartition("/")[0] + "/demo_firm"
        self.accounts = firm.get("definitions/accounts/accounts")["definition"]

    def settle_in(self):
        """What the examples take for granted."""
        script(self.books, MORE_TABLES)
        for name in ("backup", "backups", *(f"firm/{name}" for name in FOLDERS)):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        for name, text in FILES.items():
            (self.folder / name).write_text(self.ours(text))
        for day in (-1, 0, 1):  # wherever midnight falls
            (self.folder / f"firm/logs/SOL-{datetime.now(UTC) + timedelta(day):%Y%m%d}-1.txt").write_text("1")
        for name in ("judgment", "cover", "garnish-ny"):
            write_template(self.folder / f"firm/forms/{name}.docx", "Dear {{ dname.name }}")
        (self.folder / "ts_jobs.dbf").write_bytes(as_dbf([{"taskid": 1, "runprog": 'do day2task with "A", "B"'}]))
        for secret in ("erp", "hook"):
            self.firm.http.put(f"secrets/{secret}", json={"value": "whsec_c2VjcmV0"}).raise_for_status()
        self.firm.http.put("users/clerk", json={}).raise_for_status()
        self.firm.apply(
            {name: {"machine": "SCHED-1"} for name in ("backup", "letters", "payment-report")},
            connections={"firm": {"url": self.books}},
            folders={name: str(self.folder / "firm" / name) for name in FOLDERS},
        )

    def ours(self, text):
        text = re.sub(r"postgresql://[^\"]*", self.books, text).replace("/srv/", "/tmp/")
        text = re.sub(r"(?<![\w/])/tmp/|(?<=sqlite://)/tmp/", f"{self.folder}/", text)
        text = re.sub(r"https://(hooks|erp)\.example\.com", self.endpoint.url, text)
        address = self.endpoint.url.removeprefix("http://")
        return re.sub(r"(url: \"?(?!http|postgresql|sqlite)\w+://(?:[^\s/\"]*@)?)[\w.:-]+", rf"\g<1>{address}", text)

    def apply(self, text):
        """An example's own mail server, or its provider of tokens, is never reached."""
        (self.folder / "jobs.yaml").write_text(text := self.ours(text))
        self.firm.post("services/mail/disable")
        applied = self.firm.post("definitions", {"files": [{"text": text}]})
        self.firm.apply(connections=self.mailbox.connection())
        self.firm.post("services/mail/enable")
        assert [warning for warning in applied["warnings"] if "not checked" in warning] == []

    def type(self, text):
        """At a terminal, where each question is answered with yes."""
        lines = [line.partition(" # ")[0].strip() for line in self.ours(text).splitlines()]
        typed = "\n".join(line for line in lines if TYPED.match(line) and not NOT_TYPED.search(line))
        typed = typed.replace("undo 1", "undo $(qjs batches demo-idle --json | jq '.[0].id')")
        typed = typed.replace("SCHED-2/1", "SCHED-1/1")
        before = 'crontab() { echo "0 3 * * * true"; }; curl() { command curl --fail --noproxy "*" "$@"; }'
        keyboard, terminal = os.openpty()
        with open(keyboard, "wb", 0) as keys, open(terminal, "rb") as stdin:  # noqa: PTH123
            keys.write(b"y\n")
            done = subprocess.run(
                ["bash", "-exo", "pipefail", "-c", f"shopt -s inherit_errexit; {before}\n{typed}"],
                env=OUTSIDE | self.firm.env | {"PATH": f"{QJS.parent}:{OUTSIDE['PATH']}"},
                cwd=self.folder,
                stdin=stdin,
                capture_output=True,
                text=True,
                timeout=120,  # as when a command asks for more than a yes
                start_new_session=True,
            )
        assert done.returncode == 0, f"{done.stdout}\n{done.stderr}"


@pytest.fixture(scope="module")
def reader(servers, tmp_path_factory):
    options = ("--machine", "SCHED-1", "--demo", "--demo-size", 30)
    with ExitStack() as stack:
        mailbox, endpoint = stack.enter_context(Mailbox()), stack.enter_context(Endpoint())
        firm = stack.enter_context(running_firm(tmp_path_factory.mktemp("manual"), *options, servers=servers))
        firm.post("scheduler/pause")
        (reader := Reader(firm, mailbox, endpoint)).settle_in()
        yield reader
        if any(one["name"] == "crm" for one in firm.get("subscribers")):  # the broker outlives this installation
            firm.http.delete("subscribers/crm")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page) and page != FROM_NOTHING])
def test_the_examples_of_a_page_work_in_their_order(reader, page):
    reader.firm.apply(accounts=reader.accounts)
    for language, text in blocks(page):
        if language == "yaml":
            reader.apply(text)
        elif language == "sh":
            reader.type(text)
    for job in JOBS_RUN.get(page, []):  # one at a time, since a dump fails if a pack swaps an index under it
        run = reader.firm.wait_for(reader.firm.request(job, ignore_parents=True))
        assert (run["status"], run["quiet"]) == ("SUCCESS", False), (run["job"], run["detail"])


async def test_the_files_of_a_first_night_apply_to_an_empty_installation(office):
    for text in (text for language, text in blocks(FROM_NOTHING) if language == "yaml"):
        applied = await office.try_apply(text)
        assert applied.is_success, applied.text
    assert (await office.job("month-end"))["next_run"].startswith("2027-04-01T00:00")  # 20:00 in New York


def test_the_readmes_job_makes_its_backup(reader):
    examples = blocks("README.md")
    for old in reader.folder.glob("backup-*.tgz"):
        old.unlink()
    reader.apply(dict(examples)["yaml"])
    reader.type(examples[-1][1])
    assert reader.firm.get("runs", job="backup")[0]["status"] == "SUCCESS"
    assert len(list(reader.folder.glob("backup-*.tgz"))) == 1


def test_the_example_of_an_expression_has_a_value(reader):
    ((_, expression),) = blocks("expressions.md")
    assert reader.firm.post("eval", {"expression": expression.strip(), "account": "00000001"})["type"] == "L"


def test_each_form_of_schedule_has_times(reader):
    next_year = str(datetime.now(UTC).year + 1)
    forms = [span for span in spans("schedules.md") if span.startswith("{")]
    schedules = [yaml.load(form.replace("2027", next_year), yaml.BaseLoader) for form in forms]
    tried = [reader.firm.post("outlooks", {"name": "a", "definition": {"schedule": one}}) for one in schedules]
    assert [form for form, found in zip(forms, tried, strict=True) if not found["times"]] == ["{startup: true}"]


def test_each_call_is_a_route_of_the_api_and_those_that_only_read_are_answered(reader):
    routes = reader.firm.get("openapi.json")["paths"]
    pattern = r"(GET|POST|PUT|PATCH|DELETE) (?:/api/v1)?/?([^?\s]+)\??(\S*)"
    calls = [found.groups() for page in PAGES for span in spans(page) if (found := re.fullmatch(pattern, span))]
    assert len(calls) > 10
    for method, path, query in calls:
        shape = re.sub(r"\{\w+\}|\b[A-Z]+\b", "{}", f"/api/v1/{path}")
        known = [one.get(method.lower()) for route, one in routes.items() if re.sub(r"\{\w+\}", "{}", route) == shape]
        assert any(known), (method, path)
        assert dict(parse_qsl(query)).keys() <= {one["name"] for one in known[0].get("parameters", [])}, (path, query)
        if method == "GET" and "{}" not in shape:
            reader.firm.get(path, **dict(parse_qsl(query)))
