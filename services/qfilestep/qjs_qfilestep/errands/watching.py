"""The database triggers through which any program's change of a watched field reaches its rules."""

from typing import Any

from qjs_contracts.accounts import watched_field
from qjs_qfilestep.catalog import read_catalog
from qjs_qfilestep.desk import Desk
from qjs_qfilestep.firm import Connection, ensure_ledger, quoted
from qjs_qfilestep.rules.rulebook import Frozen

_INSTALLED = """
SELECT tgargs, tgname, tgrelid::regclass::text AS on_table
FROM pg_trigger WHERE tgfoid = to_regproc('qjs.note_field_change') AND tgparentid = 0
"""


async def installed_triggers(firm: Connection) -> dict[str, str]:
    """For each, the statement that removes it."""
    return {
        row["tgargs"].rstrip(b"\0").decode(): f"DROP TRIGGER {quoted(row['tgname'])} ON {row['on_table']}"
        for row in await firm.fetch(_INSTALLED)
    }


async def watch(desk: Desk, request: dict[str, Any]) -> list[dict[str, Any]]:
    """`install` makes the triggers match the active rules, `remove` drops them all, and `list` only looks."""
    frozen = Frozen.model_validate(request["frozen"])
    fields = {rule.trigger: field for rule in frozen.rules.values() if (field := watched_field(rule.trigger))}
    firm = await desk.firm(frozen.mapping())
    async with firm.acquire() as db:
        if request["action"] != "list":
            wanted = fields if request["action"] == "install" else {}
            catalog = await read_catalog(firm, frozen.mapping(), {table for table, _ in wanted.values()})
            await ensure_ledger(db)
            async with db.transaction():
                # The firm's programs queue behind a change of their table, so it must not wait long itself.
                await db.execute("SET LOCAL lock_timeout = '1s'")
                present = await installed_triggers(db)
                for trigger in present.keys() - wanted.keys():
                    await db.execute(present[trigger])
                for trigger in wanted.keys() - present.keys():
                    table = catalog.table(wanted[trigger][0])
                    column = quoted(table.column(wanted[trigger][1]).name)
                    # A rule's own changes set off their rules inside its batch.
                    await db.execute(
                        f"""CREATE TRIGGER {quoted(f"qjs_{wanted[trigger][1]}"[:63])} AFTER UPDATE ON {table.full_name} FOR EACH ROW
                            WHEN (OLD.{column}::text IS DISTINCT FROM NEW.{column}::text
                                  AND current_setting('qjs.applying', true) IS DISTINCT FROM 'on')
                            EXECUTE FUNCTION qjs.note_field_change('{trigger}')"""
                    )
        present = await installed_triggers(db)
    rules = [rule.trigger for rule in frozen.rules.values()]
    return [
        {"trigger": one, "installed": one in present, "rules": rules.count(one)} for one in sorted({*fields, *present})
    ]
