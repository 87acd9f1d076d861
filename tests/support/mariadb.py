"""A real MariaDB on loopback."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import pymysql
import pytest

from qjs_infra.embedded.programs import free_port
from tests.support.servers import until

_PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])


@dataclass
class MariaDb:
    port: int

    def connect(self, database=None):
        return pymysql.connect(host="127.0.0.1", port=self.port, user="root", database=database, autocommit=True)

    def new_database(self):
        """Its URL, and a connection to it."""
        name = f"test_{secrets.token_hex(6)}"
        with self.connect() as connection:
            connection.cursor().execute(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        return f"mariadb://root@127.0.0.1:{self.port}/{name}", self.connect(name)


@contextmanager
def running_mariadb():
    if not (program := shutil.which("mariadbd", path=_PATH)):
        pytest.skip("MariaDB is not installed")
    with tempfile.TemporaryDirectory(prefix="qjs-mariadb-") as folder:
        server = MariaDb(free_port())
        options = ["--no-defaults", f"--datadir={folder}", *(["--user=root"] if os.geteuid() == 0 else [])]
        install = ["mariadb-install-db", *options, "--auth-root-authentication-method=normal", "--skip-test-db"]
        subprocess.run(install, check=True, capture_output=True, env=os.environ | {"PATH": _PATH})
        listening = [f"--port={server.port}", "--bind-address=127.0.0.1", f"--socket={folder}/socket"]

        def answers():
            with suppress(pymysql.Error), server.connect():
                return True

        with subprocess.Popen([program, *options, *listening], stderr=subprocess.DEVNULL) as process:
            try:
                until(answers)
                yield server
            finally:
                process.terminate()
