"""compose.yaml as Compose itself reads it, and its services as processes, each on a loopback address of its own."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from qjs_infra.embedded.packages import server_prefix
from qjs_infra.embedded.programs import free_port
from tests.support.firm import QJS
from tests.support.servers import until

ROOT = Path(__file__).parents[2]
_PATH = {"PATH": f"{QJS.parent}{os.pathsep}{os.environ['PATH']}"}


@cache
def _program():
    """From conda-forge, into the cache that has the servers. `config` needs no engine."""
    import rattler

    async def install():
        channel = os.environ.get("QJS_CONDA_CHANNEL") or "conda-forge"
        records = await rattler.solve(
            [channel], ["docker-compose=5.5"], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, cache_dir=prefix.parent / "packages", show_progress=False)

    prefix = server_prefix().with_name("compose-5.5")
    if not (prefix / "bin/docker-compose").exists():
        asyncio.run(install())
    return prefix / "bin/docker-compose"


def checkout(folder):
    """Apart from the real one, which may have a .env."""
    for name in ("compose.yaml", "Makefile"):
        shutil.copy(ROOT / name, folder)
    (folder / "infra").symlink_to(ROOT / "infra")
    return folder


def make_secrets(folder, *settings, stdin=subprocess.DEVNULL):
    command = ["make", "secrets", f"PYTHON={sys.executable}", *settings]
    return subprocess.run(command, cwd=folder, env=_PATH, stdin=stdin, capture_output=True, text=True)


def compose(folder, *arguments, env=None):
    return subprocess.run([_program(), *arguments], cwd=folder, env=_PATH | (env or {}), capture_output=True, text=True)


def services_of(folder, *options, env=None):
    done = compose(folder, *options, "config", "--format", "json", env=env)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@dataclass
class Container:
    """One replica. Only addresses differ from what the file lists, and it inherits nothing but PATH."""

    service: dict
    address: str
    moved: dict[str, str]
    home: Path
    process: subprocess.Popen | None = None

    def _here(self, text):
        text = text.replace("127.0.0.1:", f"{self.address}:")
        for listed, real in self.moved.items():
            text = text.replace(listed, real) if "/" in listed else real if text == listed else text
        return self.address if text == "0.0.0.0" else text

    def _options(self):
        environment = {name: self._here(value) for name, value in self.service["environment"].items()}
        assert not [value for value in environment.values() if "://" in value and "127." not in value]
        return {"env": _PATH | {"HOME": str(self.home)} | environment, "cwd": self.home}

    def start(self):
        self.home.mkdir(exist_ok=True)
        with (self.home / "log").open("a") as log:
            command = list(map(self._here, self.service["command"]))
            self.process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True, **self._options())

    def exec(self, *command, given=None):
        return subprocess.run(command, input=given, capture_output=True, text=True, **self._options())

    def is_healthy(self):
        form, *command = self.service["healthcheck"]["test"]
        assert form == "CMD"
        return self.exec(*map(self._here, command)).returncode == 0

    def wait_until_healthy(self):
        until(lambda: self.process.poll() is not None or self.is_healthy(), 120, every=0.5)
        assert self.process.poll() is None, (self.home / "log").read_text()


class Stack:
    def __init__(self, folder, database_url, servers):
        """The servers stand in for the two images, and are reached only by the names and passwords that those get."""
        self.folder, self.containers = folder, {}
        self.services = services_of(folder, env={"QJS_PORT": str(free_port())})
        database, broker = (self.services[name]["environment"] for name in ("postgres", "rabbitmq"))
        probes = free_port()
        self._moved = {
            "postgresql://{POSTGRES_USER}:{POSTGRES_PASSWORD}@postgres:5432/{POSTGRES_DB}".format(
                **database
            ): database_url,
            "amqp://{RABBITMQ_DEFAULT_USER}:{RABBITMQ_DEFAULT_PASS}@rabbitmq:5672/".format(
                **broker
            ): servers.broker_url,
            "http://rabbitmq:15672": getattr(servers, "broker_api_url", f"http://127.0.0.1:{free_port()}"),
            "9100": str(probes),
            ":9100/": f":{probes}/",
        }

    def add(self, name):
        number = sum(map(len, self.containers.values())) + 2
        container = Container(self.services[name], f"127.0.0.{number}", self._moved, self.folder / f"{name}.{number}")
        self.containers.setdefault(name, []).append(container)
        container.start()
        return container

    def scale(self, *names):
        for container in [self.add(name) for name in names]:
            container.wait_until_healthy()

    def up(self):
        assert self.add("migrate").process.wait(120) == 0
        self.scale(*(name for name, one in self.services.items() if "migrate" in one.get("depends_on", ())))

    def qjs(self, *arguments, given=None):
        """As `docker compose exec console qjs ...`."""
        done = self.containers["console"][0].exec("qjs", *arguments, given=given)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def down(self):
        """Returns the exit statuses."""
        processes = [one.process for replicas in self.containers.values() for one in replicas]
        for process in processes:
            process.terminate()
        return {process.wait(60) for process in processes}
