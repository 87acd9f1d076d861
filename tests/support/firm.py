"""A running installation, started and used through the `qjs` command."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import httpx
import psutil

from qjs_cli.demo.firm import DATABASE as DEMO_DATABASE
from qjs_infra.embedded.programs import free_port
from tests.support.office import defined
from tests.support.servers import sql, until

QJS = Path(sys.executable).with_name("qjs")
OUTSIDE = {name: value for name, value in os.environ.items() if not name.startswith("QJS_") or name == "QJS_CACHE"}


def qjs(*arguments, env=None, given=None, program=QJS, text=True):
    return subprocess.run(
        [program, *map(str, arguments)], env=OUTSIDE | (env or {}), input=given, capture_output=True, text=text, cwd="/"
    )


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Firm:
    def __init__(self, folder, env, program=QJS):
        self.folder, self.program = folder, program
        self.env = {"QJS_HOME": str(folder / "home"), **env}
        self._served = []

    def try_qjs(self, *arguments, **options):
        return qjs(*arguments, env=self.env, program=self.program, **options)

    def qjs(self, *arguments, **options):
        done = self.try_qjs(*arguments, **options)
        assert done.returncode == 0, f"{done.stdout}\n{done.stderr}"
        return done.stdout

    def json(self, *arguments):
        return json.loads(self.qjs(*arguments, "--json"))

    def up(self, *options):
        self.qjs("up", "--detach", "--machine", "M1", "--port", free_port(), *options)
        self.joining = self.json("env")
        self.http = httpx.Client(
            base_url=f"{self.joining['QJS_URL']}/api/v1",
            headers={"Authorization": f"Bearer {self.joining['QJS_TOKEN']}"},
            timeout=600,
            trust_env=False,
        )

    def start(self, service, *options, env=None):
        with (self.folder / f"{service}-{len(self._served)}.log").open("w") as log:
            environment = OUTSIDE | self.env | self.joining | (env or {})
            process = subprocess.Popen([self.program, "serve", service, *options], env=environment, stderr=log, cwd="/")
        self._served.append(process)
        return process

    def serve(self, service, *options, env=None):
        process = self.start(service, *options, env=env)
        until(lambda: any(one["pid"] == process.pid for one in self.get("status")["processes"]))
        return process

    def close(self):
        for process in self._served:
            with suppress(ProcessLookupError):
                process.send_signal(signal.SIGCONT)
                process.terminate()
        for process in self._served:
            process.wait(60)
        self.qjs("down")

    def get(self, path, **query):
        return self.http.get(path, params=query).raise_for_status().json()

    def post(self, path, body=None):
        response = self.http.post(path, json=body)
        assert response.is_success, response.text
        return response.json()

    def apply(self, jobs=None, **sections):
        return self.post("definitions", {"files": [{"text": json.dumps({"jobs": defined(jobs or {}), **sections})}]})

    def request(self, job, **body):
        return self.post(f"jobs/{job}/runs", body)["id"]

    def wait_for(self, run_id, *statuses):
        """The run, once it has one of these statuses: by default, a final one."""

        def reached():
            with suppress(httpx.HTTPError):
                run = self.get(f"runs/{run_id}")
                return run if run["status"] in (statuses or ("SUCCESS", "ERROR", "SKIPPED")) else None

        return until(reached)

    def run(self, name, job, **body):
        self.apply({name: job})
        return self.wait_for(self.request(name, **body))

    def output(self, run):
        return self.http.get(f"runs/{run['id']}/output").raise_for_status().content

    def pid(self, name):
        return next(
            one["pid"]
            for one in json.loads(self.try_qjs("status", "--json").stdout)["processes"]
            if one["name"] == name
        )


@contextmanager
def running_firm(folder, *options, servers=None, env=None, program=QJS):
    """On a new database of the given servers or, with none, on servers of its own."""
    with servers.database() if servers else nullcontext() as url:
        urls = {"QJS_DATABASE_URL": url, "QJS_BROKER_URL": servers.broker_url} if servers else {}
        urls |= {"QJS_BROKER_API_URL": servers.broker_api_url} if servers else {}
        firm = Firm(folder, {"QJS_SHUTDOWN_SECONDS": "1", **urls, **(env or {})}, program)
        try:
            firm.up(*options)
            yield firm
        finally:
            firm.close()
            if servers and "--demo" in options:  # the next demo on these servers would find it
                sql(url, f"DROP DATABASE IF EXISTS {DEMO_DATABASE} WITH (FORCE)")
