"""Installing PostgreSQL and RabbitMQ from conda-forge into a cache, once."""

import asyncio
import fcntl
import hashlib
import os
import platform
import subprocess
import sys
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from qjs_contracts.refusal import Refused

if TYPE_CHECKING:
    from rattler import RepoDataRecord

_SPECS = ["postgresql=18.6", "rabbitmq-server=4.2.5"]


def _pins() -> str | None:
    """Other platforms get the same two versions, with their dependencies solved on the spot."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return None
    return (files("qjs_infra.embedded") / "linux-64.txt").read_text()


def server_prefix() -> Path:
    """Root's cache lies outside its home, which the user that PostgreSQL then runs as cannot enter."""
    default = "/var/cache/qjs" if os.geteuid() == 0 else platformdirs.user_cache_dir("qjs")
    digest = hashlib.sha256((_pins() or str(_SPECS)).encode()).hexdigest()
    return Path(os.environ.get("QJS_CACHE") or default).absolute() / f"servers-{digest[:10]}"


def install_servers() -> Path:
    prefix = server_prefix()
    # In a process of its own, so that the installer's memory and threads do not stay with the supervisor.
    if not (prefix / ".complete").exists():
        subprocess.call([sys.executable, "-m", __name__], umask=0o022)
    # Not by the exit status: the installer's process can die on its way out, after its work is done.
    if not (prefix / ".complete").exists():
        raise Refused(
            "PostgreSQL and RabbitMQ could not be installed. Check the network, name a mirror of conda-forge in "
            "QJS_CONDA_CHANNEL, or set QJS_DATABASE_URL and QJS_BROKER_URL to servers of your own."
        )
    return prefix


async def _records() -> "list[RepoDataRecord]":
    import rattler

    channel = rattler.Channel(os.environ.get("QJS_CONDA_CHANNEL") or "conda-forge")
    if (pins := _pins()) is None:
        return await rattler.solve([channel], _SPECS, virtual_packages=rattler.VirtualPackage.detect())
    records = []
    for subdirectory, file, sha256 in (line.split() for line in pins.splitlines() if not line.startswith("#")):
        name, version, build = file.removesuffix(".conda").rsplit("-", 2)
        package = rattler.PackageRecord(
            name, version, rattler.BuildString(build), 0, subdirectory, sha256=bytes.fromhex(sha256)
        )
        url = f"{channel.base_url.rstrip('/')}/{subdirectory}/{file}"
        records.append(rattler.RepoDataRecord(package, file, url, channel.base_url))
    return records


def _tell(line: str) -> None:
    """Unbuffered, so that a closed pipe fails neither the installation nor this process's exit."""
    with suppress(OSError):
        os.write(2, os.fsencode(f"{line}\n"))


async def _install(prefix: Path) -> None:
    import rattler

    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            _tell(f"Installing PostgreSQL and RabbitMQ into {prefix.parent} (150 MB, once) ...")
            await rattler.install(
                await _records(), prefix, cache_dir=prefix.parent / "packages", execute_link_scripts=False
            )
            (prefix / ".complete").touch()
            _tell("Installed.")


if __name__ == "__main__":
    try:
        asyncio.run(_install(server_prefix()))
    except Exception as error:
        sys.exit(f"{error}")
