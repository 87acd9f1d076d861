"""The `backup` step."""

import os
import re
import shutil
import subprocess
from datetime import UTC
from pathlib import Path
from typing import Any

from psycopg.conninfo import conninfo_to_dict, make_conninfo

from qjs_contracts.refusal import Refused
from qjs_executor.account_records import open_postgresql
from qjs_executor.folders import DRAFT_PREFIX, sync_to_disk
from qjs_executor.site import Site
from qjs_executor.upkeep_turns import wait_for_turn


def _programs(site: Site, server: int) -> Path:
    """The folder of the oldest pg_dump that can read this server, whose dumps that server can then restore."""
    on_path = [Path(found).parent] if (found := shutil.which("pg_dump")) else []
    versions = {}
    for folder in (Path(site.call("upkeep.embedded_programs")), *Path("/usr/lib/postgresql").glob("*/bin"), *on_path):
        if (folder / "pg_dump").exists():
            said = subprocess.run([folder / "pg_dump", "--version"], capture_output=True, text=True).stdout
            if (version := re.search(r"\d+", said)) and int(version[0]) >= server:
                versions[folder] = int(version[0])
    if not versions:
        raise Refused(f"this machine has no pg_dump of version {server} or later. Install postgresql-client-{server}")
    return min(versions, key=versions.__getitem__)


def source_for_pg_dump(dsn: str) -> str:
    """Our own libpq reports this default as if it had been asked for, and a pg_dump before 16 does not know it."""
    options = conninfo_to_dict(dsn)
    return make_conninfo(
        "", **{key: value for key, value in options.items() if (key, value) != ("sslcertmode", "allow")}
    )


def _run(*command: str | Path, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=os.environ | (env or {}))
    if done.returncode:
        raise Refused(" ".join(done.stderr.split())[-1000:] or f"{Path(command[0]).name} ended with {done.returncode}")
    return done.stdout


def run(settings: dict[str, Any], site: Site) -> None:
    folder = site.folders.path(site.file_name(settings["to"]))
    with open_postgresql(site, settings.get("connection")) as database:
        wait_for_turn(database.connection, site, to_dump=True)
        _dump(database.connection.info, folder, settings["keep"], site)


def _dump(about: Any, folder: Path, keep: int, site: Site) -> None:
    source, password, name, server = about.dsn, about.password, about.dbname, about.server_version // 10_000
    programs = _programs(site, server)
    # With the job's name in it, a nightly and a monthly job can share a folder and each keep its own number.
    stem = re.sub(r"[^\w.-]", "_", f"{name}-{site.job}")
    draft, path = (
        folder / f"{DRAFT_PREFIX}{stem}",
        folder / f"{stem}-{site.now().astimezone(UTC):%Y%m%dT%H%M%S.%f}Z.dump",
    )
    folder.mkdir(parents=True, exist_ok=True)
    try:
        draft.unlink(missing_ok=True)
        draft.touch(0o600)
        options = ["--format=custom", "--no-password", "--lock-wait-timeout=10min", f"--file={draft}"]
        _run(programs / "pg_dump", *options, f"--dbname={source_for_pg_dump(source)}", env={"PGPASSWORD": password})
        _run(programs / "pg_restore", f"--file={os.devnull}", draft)  # unpacks every row
        tables = _run(programs / "pg_restore", "--list", draft).count(" TABLE DATA ")
        if not tables:
            raise Refused(f"the database {name} has no tables, so its dump is not kept and no older one is removed")
        sync_to_disk(draft)
        draft.replace(path)
        sync_to_disk(folder)
    finally:
        draft.unlink(missing_ok=True)
    site.say(f"Dumped {tables:,} tables into {path} ({path.stat().st_size:,} bytes), and read it back.")
    own = re.compile(rf"{re.escape(stem)}-\d{{8}}T\d{{6}}\.\d{{6}}Z\.dump")
    older = sorted((one for one in folder.iterdir() if own.fullmatch(one.name) and one != path), reverse=True)
    for old in older[keep - 1 :]:
        old.unlink()
        site.say(f"Removed {old.name}.")
