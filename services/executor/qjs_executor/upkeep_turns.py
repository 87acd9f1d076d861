"""Keeping a dump and a pack of one database apart: pg_dump fails when an index that it has listed is replaced."""

import time
from typing import Any

from qjs_contracts.advisory_locks import Advisory
from qjs_executor.site import Site


def wait_for_turn(db: Any, site: Site, *, to_dump: bool) -> None:
    """The turn lasts as long as the connection. Dumps share theirs."""
    # A statement that waited would keep a snapshot, and a concurrent reindex waits for all that are older.
    ask, said = f"SELECT pg_try_advisory_lock{'_shared' * to_dump}({Advisory.UPKEEP})", False
    while not db.execute(ask).fetchone()[0]:
        if not said:
            site.say(f"Waiting for a {'pack' if to_dump else 'backup or another pack'} of this database to end.")
            said = True
        time.sleep(0.5)
