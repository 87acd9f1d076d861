"""A firm's night on two machines, from a wheel that is installed outside the checkout."""

import functools
import site
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from qjs_infra.embedded.packages import server_prefix
from tests.support.firm import running_firm
from tests.support.servers import sql, until

NIGHT = """
connections:
  mail: {{url: "smtp://127.0.0.1:{smtp}", from: scheduler@example.com}}
jobs:
  backup:
    machine: M1
    schedule: &tonight {{at: "{due}"}}
    env: &database {{PGPASSWORD: "${{secret:firm}}", PGHOST: 127.0.0.1, PGPORT: {port}, PGUSER: qjs, PGDATABASE: firm}}
    steps:
      - shell: "{bin}/pg_dump | gzip > {folder}/firm.sql.gz"
  download:
    machine: M2
    schedule: *tonight
    steps:
      - command: [{python}, -c, "import urllib.request as u; u.urlretrieve('{vendor}', '{folder}/in.csv')"]
  import:
    machine: m1
    run_if_done: [download]
    env: *database
    steps:
      - command: [{bin}/psql, -c, "\\\\copy claim from {folder}/in.csv csv"]
  letters: &merge
    machine: M1
    schedule: *tonight
    exclusive: [WORDMERGE]
    steps:
      - shell: mkdir {folder}/word; sleep 0.5; rmdir {folder}/word
  notices:
    <<: *merge
    machine: M2
  failure:
    machine: M2
    schedule: *tonight
    steps:
      - shell: echo "the vendor said no"; exit 3
    notify: {{lan: [admin], on_error: [ops@example.com]}}
  overlong:
    machine: M1
    schedule: *tonight
    max_minutes: 0.02
    steps:
      - command: [sleep, 600]
"""


@pytest.fixture
def installed(tmp_path):
    """The wheel in an environment of its own, which borrows only the libraries from this one."""
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run(
        [*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, Path(__file__).parents[1]], check=True
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    subprocess.run(
        [*pip, "--python", tmp_path / "venv/bin/python", "install", "--no-deps", *tmp_path.glob("*.whl")], check=True
    )
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "libraries.pth").write_text("\n".join(site.getsitepackages()))
    assert {path.name[:3] for path in packages.iterdir() if path.is_dir()} == {"qjs"}
    return tmp_path / "venv/bin/qjs"


@pytest.fixture
def vendor(tmp_path):
    (tmp_path / "claims.csv").write_text("1,250\n2,75\n")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/claims.csv"
        server.shutdown()


def test_a_night_runs_on_two_machines(installed, vendor, mailbox, tmp_path):
    with running_firm(tmp_path, program=installed) as firm:
        firm.serve("executor", "--machine", "M2")
        server = urlsplit(firm.joining["QJS_DATABASE_URL"])
        books = server._replace(path="/firm").geturl()
        sql(server.geturl(), "CREATE DATABASE firm")
        sql(books, "CREATE TABLE claim (id int PRIMARY KEY, amount int)")
        firm.qjs("secret", "set", "firm", given=server.password)
        places = {"folder": tmp_path, "bin": server_prefix() / "bin", "python": sys.executable, "vendor": vendor}
        due = (datetime.now(UTC) + timedelta(seconds=8)).isoformat()
        (tmp_path / "night.yaml").write_text(NIGHT.format(smtp=mailbox.port, port=server.port, due=due, **places))
        firm.qjs("apply", tmp_path / "night.yaml")

        until(lambda: sum(bool(run["finished_at"]) for run in firm.get("runs")) == 7 and mailbox.messages)
        assert {run["job"]: (run["machine"], run["status"], run["cause"]) for run in firm.json("runs")} == {
            "backup": ("M1", "SUCCESS", None),
            "download": ("M2", "SUCCESS", None),
            "import": ("M1", "SUCCESS", None),
            "letters": ("M1", "SUCCESS", None),
            "notices": ("M2", "SUCCESS", None),
            "failure": ("M2", "ERROR", "exit"),
            "overlong": ("M1", "ERROR", "timeout"),
        }
        assert [job["name"] for job in firm.json("jobs") if job["hold"]] == ["failure", "overlong"]
        assert sql(books, "SELECT sum(amount) FROM claim")[0][0] == 325
        assert b"CREATE TABLE public.claim" in subprocess.check_output(["gunzip", "-c", tmp_path / "firm.sql.gz"])
        assert "the vendor said no" in mailbox.messages[0].get_content()
        assert "failure failed on M2" in firm.qjs("inbox")
