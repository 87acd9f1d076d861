"""The embedded RabbitMQ. It runs with no Erlang distribution, so its ports on loopback are the only way in."""

import os
from functools import partial
from pathlib import Path

from qjs_infra.embedded.programs import Program, accepts, free_port

USER = "qjs"
_NODE = "qjs@localhost"
_FLAGS = (
    "-noinput -boot start_sasl -s rabbit boot +B i +sbwt none +sbwtdcpu none +sbwtdio none"
    " -syslog logger [] -syslog syslog_error_logger false -kernel prevent_overlapping_partitions false"
)
_MANAGEMENT = """\
management.tcp.ip = 127.0.0.1
management.tcp.port = {port}
management.disable_stats = true
management_agent.disable_metrics_collector = true
"""


def broker_url(port: int, password: str) -> str:
    return f"amqp://{USER}:{password}@127.0.0.1:{port}/"


def api_url(port: int) -> str:
    return f"http://127.0.0.1:{port}"


def rabbitmq(prefix: Path, folder: Path, port: int, password: str, api_port: int | None = None) -> Program:
    """With `api_port`, it serves the management API, less the statistics, which cost memory and idle time."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / "enabled_plugins").write_text("[rabbitmq_management].\n" if api_port else "[].\n")
    (folder / "rabbitmq.conf").write_text(
        f"listeners.tcp.1 = 127.0.0.1:{port}\ndefault_user = {USER}\ndefault_pass = '{password}'\n"
        f"log.console.level = warning\n{_MANAGEMENT.format(port=api_port) if api_port else ''}"
    )
    environment = {
        "PATH": f"{prefix / 'bin'}{os.pathsep}{os.defpath}",
        "HOME": folder,
        "LANG": "C.UTF-8",
        "ERL_AFLAGS": f"-start_epmd false -dist_listen false -erl_epmd_port {free_port()}",
        "ERL_CRASH_DUMP_SECONDS": 0,
        "ERL_LIBS": prefix / "lib/rabbitmq/plugins",
        "RABBITMQ_HOME": prefix / "lib/rabbitmq",
        "RABBITMQ_NODENAME": _NODE,
        "RABBITMQ_CONFIG_FILE": folder / "rabbitmq.conf",
        "RABBITMQ_ADVANCED_CONFIG_FILE": folder / "advanced.config",
        "RABBITMQ_CONF_ENV_FILE": folder / "rabbitmq-env.conf",
        "RABBITMQ_ENABLED_PLUGINS_FILE": folder / "enabled_plugins",
        "RABBITMQ_MNESIA_BASE": folder / "data",
        "RABBITMQ_LOG_BASE": folder / "logs",
        "RABBITMQ_LOGS": "-",
    }
    arguments = [str(prefix / "lib/erlang/bin/erl"), "-sname", _NODE, *_FLAGS.split()]
    return Program(
        "rabbitmq", arguments, {key: str(value) for key, value in environment.items()}, partial(accepts, port)
    )
