import shlex
import socket
import subprocess
from configparser import ConfigParser

from qjs_infra.embedded.programs import free_port
from tests.support.compose import ROOT
from tests.support.firm import OUTSIDE, QJS


def test_the_units_executor_answers_the_watchdog_even_while_the_servers_are_away(tmp_path):
    unit = ConfigParser(interpolation=None)
    unit.read(ROOT / "infra/deploy/qjs-executor@.service")
    _, *arguments = shlex.split(unit["Service"]["ExecStart"].replace("%i", "SCHED-3"))
    environment = {
        "QJS_DATABASE_URL": f"postgresql://127.0.0.1:{free_port()}/qjs",
        "QJS_BROKER_URL": f"amqp://127.0.0.1:{free_port()}/",
        "QJS_SECRET_KEY": "k" * 32,
        "NOTIFY_SOCKET": str(tmp_path / "notify"),
        "WATCHDOG_USEC": "200000",
    }
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(environment["NOTIFY_SOCKET"])
        systemd.settimeout(60)
        with subprocess.Popen([QJS, *arguments], env=OUTSIDE | environment) as executor:
            try:
                assert [systemd.recv(100) for _ in range(3)] == [b"WATCHDOG=1"] * 3
            finally:
                executor.terminate()
