"""Which programs make up a local installation, with what ports and credentials."""

import json
import os
import secrets
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection, HTTPException

from qjs_cli.local.doors import outer_door
from qjs_cli.local.forking import Forked
from qjs_cli.local.home import DEFAULT_PORT, DEFAULT_SLOTS, Home, machine_name
from qjs_contracts.refusal import Refused
from qjs_infra.embedded.packages import install_servers
from qjs_infra.embedded.postgres import database_url, postgres
from qjs_infra.embedded.programs import Program, free_port, is_free
from qjs_infra.embedded.rabbitmq import api_url, broker_url, rabbitmq


@dataclass(frozen=True)
class Layout:
    servers: list[Program]
    services: list[Program]
    url: str
    machine: str
    notes: list[str]


def _is_healthy(port: int) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=2)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()


def switches_in_words(environment: dict[str, str]) -> list[str]:
    """What a person had stopped is still stopped after a start. Asked without the command's heavier client."""
    connection = HTTPConnection(environment["QJS_URL"].removeprefix("http://"), timeout=10)
    with closing(connection):
        connection.request("GET", "/api/v1/status", headers={"Authorization": f"Bearer {environment['QJS_TOKEN']}"})
        switches = json.load(connection.getresponse()).get("switches", [])

    def undo(name: str, state: str) -> str:
        return "resume" if name == "scheduler" else f"{'enable' if state == 'disabled' else 'executor resume'} {name}"

    return [
        f"Note: {one['name']} is still {one['state']}. To undo that: qjs {undo(one['name'], one['state'])}"
        for one in switches
    ]


def lay_out(
    home: Home, machine: str | None, slots: int | None, port: int | None, door: dict[str, str | None]
) -> Layout:
    """What is not given is as it was at the last start."""
    if port and not is_free(port):
        raise Refused(f"port {port} is in use. Choose another with --port.")
    kept = home.read("installation")
    kept["machine"] = machine_name(machine or kept.get("machine"))
    kept["slots"] = slots or kept.get("slots") or DEFAULT_SLOTS
    ports = kept.setdefault("ports", {"console": DEFAULT_PORT})
    ports["console"] = port or ports["console"]
    promised: list[int] = []

    def port_of(name: str) -> int:
        promised.append(port := free_port(ports.get(name), promised))
        ports[name] = port
        return port

    def generated(name: str) -> str:
        return str(kept.setdefault("generated", {}).setdefault(name, secrets.token_hex(24)))

    earlier = kept.get("environment", {})
    kept["door"] = kept.get("door", {}) | door
    # Other computers have been told this port, so it does not give way to another program as the rest do.
    outer = outer_door(kept["door"], ports["console"])
    promised += [ports["console"]] if outer else []
    kept["outer_url"], local_port = outer and outer.url, port_of("console on loopback" if outer else "console")
    listening = [*outer.options, "--local-port", str(local_port)] if outer else ["--port", str(local_port)]
    environment = {"QJS_URL": f"http://127.0.0.1:{local_port}", "QJS_TOKEN": f"qjs_{generated('token')}"}
    environment["QJS_SECRET_KEY"] = (
        os.environ.get("QJS_SECRET_KEY") or earlier.get("QJS_SECRET_KEY") or generated("key")
    )
    embedded = []
    for variable, build, url_of in (
        ("QJS_DATABASE_URL", postgres, database_url),
        ("QJS_BROKER_URL", rabbitmq, broker_url),
    ):
        name, given = build.__name__, os.environ.get(variable)
        # After `eval "$(qjs env)"` the variable names the embedded server, which is still ours to start.
        if given and kept.get("generated", {}).get(name, "\0") not in given:
            kept.setdefault("own", {})[variable] = given
        if variable in kept.get("own", {}):
            environment[variable] = kept["own"][variable]
        else:
            environment[variable] = url_of(port_of(name), generated(name))
            embedded.append(build)
    if rabbitmq in embedded:
        environment["QJS_BROKER_API_URL"] = api_url(port_of("rabbitmq api"))
    elif api := os.environ.get("QJS_BROKER_API_URL") or kept["own"].get("QJS_BROKER_API_URL"):
        environment["QJS_BROKER_API_URL"] = kept["own"]["QJS_BROKER_API_URL"] = api

    def service(name: str, *options: str) -> Program:
        probes = port_of(f"{name} probes")
        return Forked(
            name,
            ["qjs", "serve", name, *options],
            {**os.environ, **environment, "QJS_METRICS_HOST": "127.0.0.1", "QJS_METRICS_PORT": str(probes)},
            partial(_is_healthy, probes),
            metrics_url=f"http://127.0.0.1:{probes}/metrics",
        )

    services = [
        service("executor", "--machine", kept["machine"], "--slots", str(kept["slots"])),
        service("console", *listening),
        service("dispatcher"),
        service("notifier"),
        service("qfilestep"),
    ]
    # Written before any server is set up with these passwords.
    home.write("installation", kept | {"environment": environment})
    prefix = install_servers() if embedded else home.path
    more = {"postgres": [], "rabbitmq": [ports.get("rabbitmq api")]}
    servers = [
        build(prefix, home.path / (name := build.__name__), ports[name], generated(name), *more[name])
        for build in embedded
    ]
    return Layout(servers, services, environment["QJS_URL"], kept["machine"], outer.notes if outer else [])
