"""Replacing an installation's tables with a backup's, in one transaction."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_cli.restoring.ledger import account_for_later_batches
from qjs_cli.restoring.loose_ends import settle, tell_administrators
from qjs_cli.restoring.staging import keep_revocations, keep_subscribers, reseal, stage, unstage
from qjs_console.checks.installation import some
from qjs_console.people import Caller, admit_owner
from qjs_console.tokens import TokenRequest, issue_token
from qjs_contracts.refusal import Refused
from qjs_contracts.statuses import Role
from qjs_infra.backup_file import BackupReader, Manifest
from qjs_infra.backups import RESTORE, for_copying, numbered_tables, stored_columns
from qjs_infra.database import Database, execute, fetch, fetch_value, is_contention
from qjs_infra.schema import ensure_schema
from qjs_infra.vault import Vault

_LOCK_SECONDS = 60
_IDS_A_SECOND, _ROUND_NUMBER = 1000, 1_000_000

_CONTENTS = """
SELECT (SELECT count(*) FROM job WHERE deleted_at IS NULL) AS jobs, (SELECT count(*) FROM run) AS runs,
       EXISTS (SELECT FROM event WHERE actor IS NOT NULL AND type <> 'BackupTaken') AS is_used
"""

_UNDER_WAY = """
SELECT 'run ' || run.id || ' of ' || job.name FROM {0}.run JOIN {0}.job ON job.id = job_id JOIN {0}.process ON process.id = executor_id
WHERE status IN ('SPAWNED', 'STARTED', 'RUNNING') AND ended_at IS NULL AND renewed_at > {0}.qjs_now() - lease
UNION ALL
SELECT 'batch ' || id FROM {0}.batch WHERE status IN ('opening', 'applying', 'closing', 'undoing') AND EXISTS (
    SELECT FROM {0}.process WHERE service = 'qfilestep' AND ended_at IS NULL AND renewed_at > {0}.qjs_now() - lease / 3)
LIMIT 10
"""

_ADMINISTRATORS = """
SELECT name, EXISTS (
    SELECT FROM token WHERE person_key = person.key AND revoked_at IS NULL AND scope = 'full' AND expires_at IS NULL
) AS has_token
FROM person WHERE role = 'admin' ORDER BY added_at
"""


@dataclass(frozen=True)
class Target:
    database: Database
    vault: Vault | None
    token: str | None


async def _refuse_while_work_is_under_way(db: AsyncConnection, schema: str) -> None:
    """Its executor would be cut off, and the restored history would not know what it had done."""
    if work := await fetch(db, _UNDER_WAY.format(schema)):
        raise Refused(
            f"work is under way: {', '.join(row[0] for row in work)}.",
            "Run `qjs pause` and wait for it, or end it with `qjs terminate RUN`. Then restore again.",
        )


async def _lock_everything(db: AsyncConnection, schema: str, tables: str) -> None:
    """The services take these locks in any order, so this gives way and tries again."""
    deadline = time.monotonic() + _LOCK_SECONDS
    await execute(db, "SET LOCAL lock_timeout = '500ms'")
    while True:
        try:
            async with db.begin_nested():
                await execute(db, f"SELECT {schema}.qjs_take_turn()")
                await execute(db, f"LOCK {tables}")
                return
        except DBAPIError as error:
            if not is_contention(error):
                raise
            if time.monotonic() > deadline:
                raise Refused("the database has been busy for a minute, perhaps with a backup. Try again.") from None
            await asyncio.sleep(0.1)


async def _swap(db: AsyncConnection, schema: str, tables: str) -> None:
    routines = await fetch_value(db, f"SELECT routines FROM {schema}.scheduler")
    await execute(db, "UPDATE pg_temp.scheduler SET routines = :routines", routines=routines)
    await execute(db, f"TRUNCATE {tables}")
    for name, columns in stored_columns().items():
        listed = ", ".join(f'"{column}"' for column in columns)
        # Or every old event would be posted to the webhooks once more.
        await execute(db, f"ALTER TABLE {schema}.{name} DISABLE TRIGGER USER")
        await execute(db, f"INSERT INTO {schema}.{name} ({listed}) SELECT {listed} FROM pg_temp.{name}")
        await execute(db, f"ALTER TABLE {schema}.{name} ENABLE TRIGGER USER")


async def _pass_the_ids_used_since(db: AsyncConnection, manifest: Manifest) -> None:
    """Ledgers, subscribers, links in mails and executors have seen numbers that the backup knows nothing of."""
    elapsed = (await fetch_value(db, "SELECT qjs_now()") - manifest.made_at).total_seconds()
    for name in numbered_tables():
        sequence = await fetch_value(db, "SELECT pg_get_serial_sequence(:name, 'id')", name=name)
        present = await fetch_value(db, f"SELECT greatest(last_value, (SELECT max(id) FROM {name})) FROM {sequence}")
        highest = max(present, manifest.last_ids.get(name, 0) + int(max(elapsed, 0) * _IDS_A_SECOND))
        await execute(db, f"ALTER SEQUENCE {sequence} RESTART {(highest // _ROUND_NUMBER + 1) * _ROUND_NUMBER + 1}")


async def _let_an_administrator_in(db: AsyncConnection, own_token: str | None) -> list[str]:
    """Every token that is known here may have been issued since the backup, and every older one revoked."""
    if own_token:
        await admit_owner(db, own_token)
    administrators = await fetch(db, _ADMINISTRATORS)
    if not administrators or any(one.has_token for one in administrators):
        return []
    issued = await issue_token(
        db, Caller(RESTORE, Role.ADMIN), administrators[0].name, TokenRequest(label="after a restore")
    )
    return [
        f"No administrator had a token left. Set QJS_TOKEN to this new one of {administrators[0].name}: {issued.token}"
    ]


async def restore(
    backup: BackupReader,
    target: Target,
    confirm: Callable[[str], None],
    earlier_keys: Sequence[Vault] = (),
    *,
    without_secrets: bool = False,
) -> list[str]:
    """Returns what people must know before they resume it."""
    engine = for_copying(target.database).engine()
    try:
        await ensure_schema(engine)
        async with engine.begin() as db:
            schema = await fetch_value(db, "SELECT quote_ident(current_schema)")
            await _refuse_while_work_is_under_way(db, schema)
            (present,) = await fetch(db, _CONTENTS)
        if present.is_used or present.jobs:
            confirm(f"Replace this installation, with its {present.jobs:,} jobs and {present.runs:,} runs?")
        async with engine.begin() as db:
            await stage(db, backup)
            if (lost := await reseal(db, target.vault, earlier_keys)) and not without_secrets:
                raise Refused(
                    f"the secrets in {backup.name} ({some(lost)}) need the key of the installation that made it.",
                    "Give that QJS_SECRET_KEY as QJS_BACKUP_KEY. If it is lost, add --without-secrets, and set them again.",
                    *([] if target.vault else ["Set QJS_SECRET_KEY too, to the key that the services will have."]),
                )
            tables = ", ".join(f"{schema}.{name}" for name in stored_columns())
            await _lock_everything(db, schema, tables)
            await _refuse_while_work_is_under_way(db, schema)
            revoked = await keep_revocations(db, schema, backup.manifest.made_at)
            unsubscribed = await keep_subscribers(db, schema)
            await _swap(db, schema, tables)
            await unstage(db)
            await _pass_the_ids_used_since(db, backup.manifest)
            news = await settle(db, backup.manifest)
            news += [f"Secrets to set again, with qjs secret set: {', '.join(lost)}."] if lost else []
            news += [f"Tokens and credentials that were revoked since, and stay so: {revoked:,}."] if revoked else []
            news += [f"Subscribers that were removed since, and stay so: {some(unsubscribed)}."] if unsubscribed else []
            await tell_administrators(db, news)
            news += await _let_an_administrator_in(db, target.token)
        return news + await account_for_later_batches(target.database, engine, target.vault)
    finally:
        await engine.dispose()
