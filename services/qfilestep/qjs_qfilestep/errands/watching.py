"""The database triggers through which any program's change of a watched field reaches its rules."""

from typing import Any

import asyncpg

from qjs_contracts.accounts import watched_field
from qjs_contracts.refusal import Refused
from qjs_infra.database import describe
from qjs_qfilestep.catalog import Catalog, read_catalog
from qjs_qfilestep.desk import Desk
from qjs_qfilestep.firm import Connection, ensure_ledger, quoted
from qjs_qfilestep.rules.rulebook import Frozen

_INSTALLED = """
SELECT tgargs, tgname, tgrelid::regclass::text AS on_table
FROM pg_trigger WHERE tgfoid = to_regproc('qjs.note_field_change') AND tgparentid = 0
"""

_WHICH_DATABASE = "SELECT pg_postmaster_start_time(), current_database()"


async def installed_triggers(firm: Connection) -> dict[str, str]:
    """For each, the statement that removes it."""
    return {
        row["tgargs"].rstrip(b"\0").decode(): f"DROP TRIGGER {quoted(row['tgname'])} ON {row['on_table']}"
        for row in await firm.fetch(_INSTALLED)
    }


async def _admit(own: Connection, owner: Connection, name: str) -> None:
    """Let another connection's user put the ledger's function into triggers."""
    if await own.fetchrow(_WHICH_DATABASE) != await owner.fetchrow(_WHICH_DATABASE):
        raise Refused(f'the connection "{name}" does not lead to the same database as accounts.connection.')
    user = quoted(await owner.fetchval("SELECT current_user"))
    await own.execute(f"GRANT USAGE ON SCHEMA qjs TO {user}; GRANT EXECUTE ON FUNCTION qjs.note_field_change TO {user}")


async def _make_match(db: Connection, catalog: Catalog, wanted: dict[str, tuple[str, str]]) -> None:
    async with db.transaction():
        # The firm's programs queue behind a change of their table, so it must not wait long itself.
        await db.execute("SET LOCAL lock_timeout = '1s'")
        present = await installed_triggers(db)
        for trigger in present.keys() - wanted.keys():
            await db.execute(present[trigger])
        for trigger in wanted.keys() - present.keys():
            table = catalog.table(wanted[trigger][0])
            column = quoted(table.column(wanted[trigger][1]).name)
            # It is `on` in an undo, and in a batch that can change only the fields which it follows by itself.
            await db.execute(
                f"""CREATE TRIGGER {quoted(f"qjs_{wanted[trigger][1]}"[:63])} AFTER UPDATE ON {table.full_name} FOR EACH ROW
                    WHEN (OLD.{column}::text IS DISTINCT FROM NEW.{column}::text
                          AND current_setting('qjs.applying', true) IS DISTINCT FROM 'on')
                    EXECUTE FUNCTION qjs.note_field_change('{trigger}')"""
            )


async def watch(desk: Desk, request: dict[str, Any]) -> list[dict[str, Any]]:
    """`install` makes the triggers match the active rules, `remove` drops them all, and `list` only looks.

    Only the triggers go through the request's `connection`. The ledger belongs to the user who writes it.
    """
    frozen = Frozen.model_validate(request["frozen"])
    fields = {rule.trigger: field for rule in frozen.rules.values() if (field := watched_field(rule.trigger))}
    accounts = frozen.mapping()
    firm = await desk.firm(accounts)
    async with firm.acquire() as db:
        if request["action"] != "list":
            wanted = fields if request["action"] == "install" else {}
            name = request.get("connection") or accounts.connection
            owners = await desk.firm(accounts.model_copy(update={"connection": name}))
            catalog = await read_catalog(firm, accounts, {table for table, _ in wanted.values()})
            await ensure_ledger(db)
            async with owners.acquire() as owner:
                if owners is not firm:
                    await _admit(db, owner, name)
                try:
                    await _make_match(owner, catalog, wanted)
                except asyncpg.InsufficientPrivilegeError as error:
                    raise Refused(
                        f"{describe(error)}. Define a connection as the tables' owner, and run: "
                        f"qjs triggers {request['action']} --connection NAME"
                    ) from None
        present = await installed_triggers(db)
    rules = [rule.trigger for rule in frozen.rules.values()]
    return [
        {"trigger": one, "installed": one in present, "rules": rules.count(one)} for one in sorted({*fields, *present})
    ]
