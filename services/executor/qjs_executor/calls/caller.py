"""Carrying out a step's calls."""

import asyncio
import importlib
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_jsonable_python
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_contracts.refusal import Refused
from qjs_infra.database import describe, fetch_one, is_contention, is_outage
from qjs_infra.logs import log
from qjs_infra.state import State, read_state
from qjs_infra.vault import Vault

_RUN = """
SELECT job_id, asked_by, coalesce(request -> 'lineage', '[]') AS lineage FROM run
WHERE id = :run AND attempt = :attempt AND executor_id + 0 = :executor AND status || '' IN ('SPAWNED', 'STARTED', 'RUNNING')
"""


@dataclass(frozen=True)
class Call:
    """Given to each function of this package, in a transaction that commits before the step gets its answer."""

    db: AsyncConnection
    vault: Vault
    state: State
    executor: int
    job_id: int
    run: int
    attempt: int
    lineage: list[int]
    """The runs that this one resumes, and then itself. The first names the work, over all retries and resumes."""


async def carry_out(
    engine: AsyncEngine, vault: Vault, executor: int, run: int, attempt: int, name: str, arguments: dict[str, Any]
) -> dict[str, Any]:
    """`name` is `module.function`. It waits out an outage, for as long as the run lasts."""
    module, _, function = name.partition(".")
    while True:
        try:
            async with engine.begin() as db:
                row = await fetch_one(db, _RUN, run=run, attempt=attempt, executor=executor)
                if row is None:
                    raise Refused("the run is no longer under way")
                call = Call(db, vault, await read_state(db), executor, row.job_id, run, attempt, [*row.lineage, run])
                found = getattr(importlib.import_module(f"qjs_executor.calls.{module}"), function)
                return {"result": to_jsonable_python(await found(call, **arguments))}
        except Refused as refusal:
            return {"refusal": str(refusal)}
        except Exception as error:
            if not (is_outage(error) or is_contention(error)):
                log.error("a step's call failed", run=run, call=name, exc_info=error)
                return {"refusal": f"{name}: {describe(error)}"}
        await asyncio.sleep(0.25)
