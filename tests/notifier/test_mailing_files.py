"""Reports as their recipients get them, and steps that talk to other systems."""

import base64
import io
import json
import os
import socket
import tempfile
import zipfile
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import parse_qs

import httpx
import pytest
from aiosmtpd.smtp import AuthResult

from tests.support.endpoint import Endpoint
from tests.support.mailbox import Mailbox, attachments
from tests.support.servers import sql, until

pytestmark = pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")


@pytest.fixture
def logs(firm, tmp_path):
    firm.apply(folders={"logs": str(tmp_path)}, settings={"public_url": firm.joining["QJS_URL"]})
    return tmp_path


def mail_file(firm, mailbox, file, connection=None, **report):
    firm.apply(connections=mailbox.connection(**(connection or {})))
    return firm.run("mail-log", {"steps": [], "report": {"to": "desk@example.com", "file": file, **report}})


def test_a_job_with_no_steps_mails_a_file_under_its_templates(firm, logs, mailbox):
    (logs / "r\u00e9sum\u00e9 1.txt").write_bytes(b"one\r\n.\n\xff")
    report = {
        "to": "'D\u00e9sk, night', 'desk@example.com'; 'Other', 'other@example.com'",
        "from": "Reports <reports@example.com>",
        "reply_to": "office@example.com",
        "subject": "{job} for {dtos(date())} \u2013 ${param:who}",
        "message": "Dear ${param:who},\n\nhere it is.",
        "file": "logs/r*.txt",
    }
    firm.apply(connections=mailbox.connection(footer="The firm, run {run}"))
    run = firm.run(
        "mail-log",
        {"steps": [], "params": {"who": ""}, "report": report},
        params={"who": "<b>{1/0}\nBcc: x@example.com"},
    )
    first, second = mailbox.messages
    assert (run["status"], first["To"], second["To"]) == (
        "SUCCESS",
        '"D\u00e9sk, night" <desk@example.com>',
        "Other <other@example.com>",
    )
    assert (first["From"], first["Reply-To"], first["Bcc"]) == (
        "Reports <reports@example.com>",
        "office@example.com",
        None,
    )
    assert first["Subject"] == f"mail-log for {datetime.now(UTC):%Y%m%d} \u2013 <b>{{1/0}} Bcc: x@example.com"
    assert first.get_body(["plain"]).get_content().splitlines()[-4:] == [
        "here it is.",
        "",
        "-- ",
        f"The firm, run {run['id']}",
    ]
    assert "<p>Dear &lt;b&gt;{1/0}<br>" in first.get_body(["html"]).get_content()
    assert attachments(first) == attachments(second) == {"r\u00e9sum\u00e9 1.txt": b"one\r\n.\n\xff"}


def test_no_match_is_an_error_that_goes_to_the_other_recipients(firm, logs, mailbox):
    run = mail_file(firm, mailbox, "'logs/SOL-' + Dtos(Date()) + '-*.txt'", on_error="ops@example.com")
    assert run["detail"] == f'no file matches "logs/SOL-{datetime.now(UTC):%Y%m%d}-*.txt"'
    assert [message["To"] for message in until(lambda: mailbox.messages)] == ["ops@example.com"]
    firm.qjs("release", "mail-log")


def test_a_large_attachment_is_zipped_under_the_chosen_extension(firm, logs, mailbox):
    (logs / "big.csv").write_bytes(b"a,b\n" * 2**20)
    mail_file(firm, mailbox, "logs/big.csv", {"zip_extension": "piz"})
    assert (
        zipfile.ZipFile(io.BytesIO(attachments(mailbox.messages[0])["big.csv.piz"])).read("big.csv") == b"a,b\n" * 2**20
    )


@pytest.mark.parametrize("announced", [True, False])
def test_past_the_servers_limit_the_mail_carries_a_link(firm, logs, announced):
    (logs / "noise.bin").write_bytes(noise := os.urandom(200_000))
    with Mailbox(data_size_limit=100_000 if announced else 2**25) as mailbox:
        mailbox.most_bytes = 100_000
        assert mail_file(firm, mailbox, "logs/noise.bin")["status"] == "SUCCESS"
    (link,) = (
        word for word in mailbox.messages[0].get_body(["plain"]).get_content().split() if word.startswith("http")
    )
    with httpx.Client(trust_env=False) as client:
        assert (client.get(link).content, client.get(link[:-9] + "A" * 9).status_code) == (noise, 404)


def test_with_no_public_address_the_delivery_fails_says_why_and_can_be_sent_again(firm, logs, mailbox):
    sql(
        firm.joining["QJS_DATABASE_URL"],
        "UPDATE scheduler SET configuration = configuration #- '{settings,public_url}'",
    )
    (logs / "noise.bin").write_bytes(noise := os.urandom(2**20))
    run = mail_file(firm, mailbox, "logs/noise.bin", {"max_mb": 1})
    assert (run["cause"], "noise.bin is 1.0 MB" in run["detail"], "public_url" in run["detail"]) == ("mail", True, True)
    firm.apply(connections=mailbox.connection())
    firm.qjs("resend", "--run", run["id"])
    assert attachments(until(lambda: mailbox.messages)[0]) == {"noise.bin": noise}
    until(lambda: [one["status"] for one in firm.json("deliveries", "--run", run["id"])] == ["sent", "failed"])
    assert firm.try_qjs("resend", "--run", run["id"]).returncode == 2
    firm.qjs("release", "mail-log")


def test_only_if_rows_sends_nothing_for_commands_that_printed_nothing(firm, mailbox):
    firm.apply(connections=mailbox.connection())
    for script in ("true", "echo '<late>'"):
        assert (
            firm.run(
                "cron-like", {"steps": {"shell": script}, "report": {"to": "a@example.com", "only_if_rows": True}}
            )["status"]
            == "SUCCESS"
        )
    assert [message.get_body(["plain"]).get_content().strip() for message in mailbox.messages] == ["<late>"]


class OAuthMailbox(Mailbox):
    token = "first"

    async def auth_XOAUTH2(self, server, arguments):
        expected = f"user=scheduler@example.com\1auth=Bearer {self.token}\1\1"
        return AuthResult(success=base64.b64decode(arguments[1]).decode() == expected, handled=False)


def test_oauth_signs_in_keeps_a_new_refresh_token_and_a_test_mail_names_the_stage_that_fails(firm):
    answers = iter(
        [
            (400, {"error": "invalid_client"}),
            (200, {"access_token": "first", "refresh_token": "r2"}),
            (200, {"access_token": "second"}),
        ]
    )

    def token_server(request):
        status, answer = next(answers)
        return status, json.dumps(answer | {"expires_in": 3600}).encode()

    def stage(to="a@example.com"):
        return json.loads(firm.try_qjs("test-mail", to, "--json").stdout)["failed"]

    with Endpoint(token_server) as tokens, OAuthMailbox(auth_required=True, auth_require_tls=False) as mailbox:
        oauth = {
            "provider": "microsoft",
            "token_url": tokens.url,
            "client_id": "app",
            "client_secret": "hunter2",
            "refresh_token": "r1-secret",
        }
        firm.apply(connections=mailbox.connection(oauth=oauth))
        mailbox.refusals["gone@example.com"] = "550 No such user"
        assert [stage(), stage(), stage("gone@example.com")] == ["OAuth token", None, "recipient"]
        mailbox.token = "second"
        assert [stage(), stage()] == ["sign-in", None]
    failed = firm.try_qjs("test-mail", "a@example.com")
    assert (failed.returncode, failed.stdout.splitlines()[-1][:19]) == (1, "FAILED  connection:")
    forms = [parse_qs(request.body.decode()) for request in tokens.requests]
    assert [form["refresh_token"] for form in forms] == [["r1-secret"], ["r1-secret"], ["r2"]]
    assert forms[0]["scope"] == ["https://outlook.office.com/SMTP.Send offline_access"]
    assert "hunter2" not in firm.qjs("export")


def test_an_http_step_posts_a_runs_file_and_its_values_stay_values(firm, logs):
    (logs / "totals.csv").write_text("a,b\n")
    firm.qjs("secret", "set", "api", given="key-123456")
    with Endpoint(lambda request: (200, request.headers.get("x-key", "saved").encode())) as endpoint:
        text = f"""
        connections: {{erp: {{url: "{endpoint.url}/v1", user: firm, password: swordfish}}}}
        jobs:
          post:
            machine: M1
            params: {{who: "a/b?c\\"d"}}
            steps:
              - attach: logs/totals.csv
              - http: {{connection: erp, url: "in/${{param:who}}", file: "*", headers: {{X-Key: "${{secret:api}}"}}}}
              - http: {{url: "{endpoint.url}", json: {{n: 5, code: "5", zip: 007, ok: true, who: "${{param:who}}"}}, save_as: answer.txt}}
        """
        firm.qjs("apply", "-", given=text)
        run = firm.json("run", "post", "--wait")
    assert firm.qjs("apply", "-", given=firm.qjs("export", "post")).startswith("No change")
    file, value = endpoint.requests
    assert (file.path, file.body, file.headers["content-type"]) == ("/v1/in/a%2Fb%3Fc%22d", b"a,b\n", "text/csv")
    assert (file.headers["x-key"], base64.b64decode(file.headers["authorization"][6:])) == (
        "key-123456",
        b"firm:swordfish",
    )
    assert json.loads(value.body) == {"n": 5, "code": "5", "zip": "007", "ok": True, "who": 'a/b?c"d'}
    assert b"200 OK\n***" in firm.output(run)
    assert [one["name"] for one in firm.json("files", run["id"])] == ["totals.csv", "answer.txt"]


def test_an_http_step_fails_on_a_bad_status_and_can_be_stopped_while_it_waits(firm):
    firm.apply(
        {"repair": {"run_if_failed": "call", "steps": {"shell": "echo $QJS_FAILED_JOB $QJS_FAILED_RUN"}}, "call": {}}
    )
    with Endpoint(lambda request: (503, b"later")) as endpoint:
        run = firm.run("call", {"steps": {"http": {"url": f"{endpoint.url}/x?key=1"}}})
    assert (run["cause"], run["detail"]) == ("step", f"GET {endpoint.url}/x was answered with 503 Service Unavailable")
    assert firm.output(firm.wait_for(firm.get("runs", job="repair")[0]["id"])) == f"call {run['id']}\n".encode()
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        run = firm.run(
            "call", {"steps": {"http": {"url": f"http://127.0.0.1:{deaf.getsockname()[1]}"}}, "max_minutes": 0.02}
        )
    assert run["cause"] == "timeout"


def test_zipped_and_plain_files_go_together_and_none_lies_on_the_disk_meanwhile(firm, logs):
    files = {"a.txt": b"first", "b.txt": b"large " * 500_000, "c.txt": (mark := os.urandom(777))}
    for name, content in files.items():
        (logs / name).write_bytes(content)
    lying = []

    class Watchful(Mailbox):
        async def handle_DATA(self, *arguments):
            lying.extend(Path(tempfile.gettempdir()).glob("qjs-mail-*/*"))
            return await super().handle_DATA(*arguments)

    with Watchful() as mailbox:
        mail_file(firm, mailbox, "logs/*.txt")
    got = attachments(*mailbox.messages)
    got["b.txt"] = zipfile.ZipFile(io.BytesIO(got.pop("b.txt.zip"))).read("b.txt")
    assert (got, mark in map(Path.read_bytes, lying)) == (files, False)
