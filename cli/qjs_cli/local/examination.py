"""What `qjs doctor` finds out by itself, when the console or its database does not answer."""

import asyncio
import logging
from collections.abc import Mapping

from qjs_cli.local.home import Home
from qjs_cli.local.supervisor import SUPERVISOR, living
from qjs_console.checks import run_checks
from qjs_console.checks.installation import Check, failed, passed
from qjs_console.checks.servers import broker_at
from qjs_contracts.refusal import Refused
from qjs_infra.database import DATABASE_ERRORS, Database, describe, fetch_value
from qjs_infra.schema import formats
from qjs_infra.vault import Vault

_END_OF_LOG = 2000


def _last_words(home: Home, name: str) -> str:
    try:
        with home.log(name).open("rb") as log:
            log.seek(max(log.seek(0, 2) - _END_OF_LOG, 0))
            return f" {home.log(name)} ends: {log.read().decode(errors='replace').strip().splitlines()[-1][:300]}"
    except (OSError, IndexError):
        return ""


def processes(home: Home) -> list[Check]:
    recorded = home.read("processes")
    if not (SUPERVISOR in recorded and living(recorded.pop(SUPERVISOR))):
        return [failed("qjs up", f"It is not running from {home.path}. Start it with: qjs up --detach")]
    dead = [name for name, entry in recorded.items() if not living(entry)]
    checks = [
        failed(f"process {name}", f"It has ended, and is being started again.{_last_words(home, name)}")
        for name in dead
    ]
    return checks or [passed("qjs up", "All its processes are there.")]


async def _servers(settings: Mapping[str, str]) -> list[Check]:
    engine = Database(settings["QJS_DATABASE_URL"], "doctor", patience=10).engine()
    broker, key = settings.get("QJS_BROKER_URL"), settings.get("QJS_SECRET_KEY")
    try:
        async with engine.begin() as db:
            if not await fetch_value(db, "SELECT to_regclass('qjs_version') IS NOT NULL"):
                raise Refused("It answers, but no service has set it up yet.")
            if (found := await fetch_value(db, "SELECT version_num FROM qjs_version")) != formats()[-1]:
                raise Refused(
                    f"It has format {found}, and this qjs has {formats()[-1]}. Run one version everywhere, the newer."
                )
            return await run_checks(db, broker, Vault(key) if key else None)
    except Refused as refusal:
        trouble = str(refusal)
    except (*DATABASE_ERRORS, ValueError) as error:
        trouble = f"PostgreSQL cannot be used ({describe(error)}). Nothing starts until it is back."
    finally:
        await engine.dispose()
    return [failed("database", trouble), *([await broker_at(broker)] if broker else [])]


def servers(settings: Mapping[str, str]) -> list[Check]:
    logging.getLogger("aiormq").setLevel(logging.CRITICAL)  # it would say again what the check says
    return asyncio.run(_servers(settings))
