"""The embedded PostgreSQL."""

import os
import pwd
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from qjs_contracts.refusal import Refused
from qjs_infra.embedded.programs import Program, accepts

USER = DATABASE = "qjs"
_ENVIRONMENT = {"PATH": os.defpath, "LANG": "C"}


def database_url(port: int, password: str) -> str:
    return f"postgresql://{USER}:{password}@127.0.0.1:{port}/{DATABASE}"


def _unprivileged(folder: Path) -> tuple[str, dict[str, Any]]:
    """PostgreSQL refuses root. Returns the folder as its user can reach it, and how to start a program as that user."""
    if os.geteuid() != 0:
        return str(folder), {}
    if folder.stat().st_uid == 0:
        try:
            account = pwd.getpwnam("qjs")
        except KeyError:
            account = pwd.getpwnam("nobody")
        for path in (folder, *folder.rglob("*")):
            os.chown(path, account.pw_uid, account.pw_gid, follow_symlinks=False)
    # Through an open handle, because that user may not pass through the folders above, which are root's alone.
    handle, owner = os.open(folder, os.O_RDONLY), folder.stat()
    options = {"user": owner.st_uid, "group": owner.st_gid, "extra_groups": [], "pass_fds": [handle]}
    return f"/proc/self/fd/{handle}", options


def _create(prefix: Path, folder: Path, reachable: str, options: dict[str, Any], password: str) -> None:
    """Made beside its place and then moved there, so that an interrupted start leaves no half-made database."""

    def run(program: str, *arguments: str, given: str | None = None) -> None:
        done = subprocess.run(
            [prefix / "bin" / program, *arguments],
            input=given,
            capture_output=True,
            text=True,
            env=_ENVIRONMENT,
            cwd="/",
            check=False,
            **options,
        )
        if done.returncode:
            raise Refused(f"PostgreSQL could not be set up in {folder}:\n{done.stderr.strip()}")

    shutil.rmtree(folder / "new", ignore_errors=True)
    new = f"{reachable}/new"
    run(
        "initdb", new, "-U", USER, "-A", "reject", "-E", "UTF8", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"
    )
    (folder / "new" / "pg_hba.conf").write_text("host all all 127.0.0.1/32 scram-sha-256\n")
    run(
        "postgres",
        "--single",
        "-D",
        new,
        "-c",
        "exit_on_error=on",
        "postgres",
        given=f"ALTER ROLE {USER} PASSWORD '{password}'\nCREATE DATABASE {DATABASE}\n",
    )
    (folder / "new").rename(folder / "data")


def postgres(prefix: Path, folder: Path, port: int, password: str) -> Program:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    reachable, options = _unprivileged(folder)
    if not (folder / "data").exists():
        try:
            _create(prefix, folder, reachable, options, password)
        except PermissionError:
            raise Refused(
                f"PostgreSQL's user cannot reach {prefix}. Set QJS_CACHE to a folder that all may read."
            ) from None

    def is_ready() -> bool:
        with suppress(OSError, IndexError):
            lines = (folder / "data" / "postmaster.pid").read_text().splitlines()
            return lines[7].strip() == "ready" and accepts(port)
        return False

    settings = {"listen_addresses": "127.0.0.1", "port": port, "unix_socket_directories": "", "max_connections": 300}
    arguments = [str(prefix / "bin" / "postgres"), "-D", f"{reachable}/data"]
    arguments += [f"--{name}={value}" for name, value in settings.items()]
    return Program("postgres", arguments, _ENVIRONMENT, is_ready, signal.SIGINT, options)
