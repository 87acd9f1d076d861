"""The ledger is an audit trail, and is kept as long as that is."""

from qjs_infra.database import execute, fetch_value
from qjs_infra.state import TRUSTED_NOW, read_state
from qjs_qfilestep.desk import Desk
from qjs_qfilestep.firm import has_ledger

_OLDEST = "DELETE FROM qjs.batch WHERE uid = (SELECT uid FROM qjs.batch WHERE selected_at < $1 LIMIT 1) RETURNING true"


async def prune_ledger(desk: Desk) -> None:
    async with desk.engine.begin() as db:
        configuration = (state := await read_state(db)).configuration
        if state.why_resting("qfilestep"):
            return
        before = await fetch_value(db, TRUSTED_NOW) - configuration.settings.keep_audit
        await execute(db, "DELETE FROM batch WHERE ended_at < :before AND NOT unpublished", before=before)
    if configuration.accounts:
        async with (await desk.firm(configuration.accounts)).acquire() as firm:
            while await has_ledger(firm) and await firm.fetchval(_OLDEST, before):
                pass
