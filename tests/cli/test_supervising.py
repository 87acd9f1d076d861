"""The parts of `qjs up`, without its servers."""

import os
import socket
import subprocess
import sys

import pytest
import trustme

from qjs_cli.local.doors import outer_door
from qjs_cli.local.home import Home
from qjs_cli.local.layout import lay_out
from qjs_infra.embedded.programs import free_port
from qjs_infra.listening import Door

# The service ends at once, so it is started again and again, on a disk where nothing more can be recorded.
SUPERVISING = """
import atexit, os, signal, sys
from qjs_cli.local import forking
from qjs_cli.local.home import Home
from qjs_cli.local.layout import Layout
from qjs_cli.local.supervisor import Supervisor, take_home

def service(_):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    atexit.register(print, "last words", end="", file=sys.stderr)
    if (home.path / "again").exists():
        os.kill(os.getppid(), signal.SIGTERM)
    elif (home.path / "processes.draft").is_dir():
        (home.path / "again").touch()
    sys.exit(0)

def spoil():
    (home.path / "logs").rename(home.path / "old logs")
    (home.path / "processes.draft").mkdir()

forking.main, forking._load_what_all_need, home = service, lambda: None, Home()
with take_home(home):
    Supervisor(home, Layout([], [forking.Forked("notifier", ["qjs"], {}, lambda: True)], "", "", [])).run(spoil)
"""


def test_a_service_is_restarted_though_that_cannot_be_recorded_and_its_last_lines_reach_its_log(tmp_path):
    environment = os.environ | {"QJS_HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", SUPERVISING], env=environment, check=True, timeout=120)
    assert "last words" in (tmp_path / "logs/notifier.log").read_text()


def test_no_two_programs_are_given_one_port_and_a_taken_one_is_given_up(tmp_path, monkeypatch):
    for name, value in {"HOME": tmp_path, "DATABASE_URL": "postgresql://own", "BROKER_URL": "amqp://own"}.items():
        monkeypatch.setenv(f"QJS_{name}", str(value))
    home, shared, kept = Home(), free_port(), free_port()
    with socket.create_server(("127.0.0.1", taken := free_port())):
        ports = {"console": shared, "executor probes": shared, "notifier probes": taken, "qfilestep probes": kept}
        home.write("installation", {"ports": ports})
        lay_out(home, "M1", None, None, {})
    ports = home.read("installation")["ports"]
    assert len(set(ports.values()) - {taken}) == len(ports) == 6
    assert (ports["console"], ports["qfilestep probes"]) == (shared, kept)


@pytest.mark.parametrize(
    ("host", "names", "expected"),
    [
        ("0.0.0.0", ["localhost", "*.example.com", "scheduler.example.com"], "scheduler.example.com"),
        ("192.0.2.7", ["scheduler.example.com"], "scheduler.example.com"),
        ("192.0.2.7", ["scheduler.example.com", "192.0.2.7"], "192.0.2.7"),
        ("::", ["2001:db8::7"], "[2001:db8::7]"),
        ("127.0.0.1", ["scheduler.example.com", "localhost"], "localhost"),
    ],
)
def test_others_are_given_a_name_that_the_certificate_is_made_out_to(tmp_path, monkeypatch, host, names, expected):
    monkeypatch.setattr(Door, "open", lambda door: open(os.devnull))  # noqa: PTH123, SIM115
    trustme.CA().issue_cert(*names).private_key_and_cert_chain_pem.write_to_path(pem := str(tmp_path / "both.pem"))
    door = outer_door({"host": host, "tls-cert": pem, "tls-key": pem}, port := free_port())
    assert door.url == f"https://{expected}:{port}"
