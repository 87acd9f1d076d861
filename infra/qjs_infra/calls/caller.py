"""Carrying out a step's calls."""

import importlib
import pkgutil
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_contracts.grants import Grant
from qjs_contracts.refusal import Forbidden, Refused
from qjs_contracts.steps.kinds import STEP_KINDS
from qjs_infra import calls
from qjs_infra.database import Record, describe, fetch_one, is_contention, is_outage
from qjs_infra.logs import log
from qjs_infra.state import State, read_state
from qjs_infra.vault import Vault

_MODULES = {module.name for module in pkgutil.iter_modules(calls.__path__)}
FORKED = tuple(STEP_KINDS.keys() - {"command", "shell", "run", "qfilestep"})
"""The kinds of step that have a `Site`."""

PINNED = """
SELECT run.job_id, coalesce(request, '{}') AS request,
       definition || jsonb_build_object('steps', coalesce(work, definition -> 'steps')) AS job,
       (SELECT jsonb_object_agg(name, sealed) FROM secret WHERE name = ANY (revision.secrets)) AS secrets
FROM run JOIN revision ON revision.id = run.revision_id WHERE run.id = :run
"""
_UNDER_WAY = f"""{PINNED}
AND attempt = :attempt AND executor_id + 0 = :executor AND status || '' IN ('SPAWNED', 'STARTED', 'RUNNING')
"""


class Files:
    """Where the paths that a step names are to be found: here, on the executor's own disk."""

    def source(self, path: str) -> Path:
        return Path(path)

    def target(self, path: str) -> Path:
        return Path(path)


@dataclass(frozen=True)
class Call:
    """Given to each function of this package, in a transaction that commits before the step gets its answer."""

    db: AsyncConnection
    vault: Vault
    state: State
    files: Files
    grant: Grant
    executor: int
    job_id: int
    run: int
    attempt: int
    lineage: list[int]
    """The runs that this one resumes, and then itself. The first names the work, over all retries and resumes."""


Answering = TypeVar("Answering", bound=Callable[..., Awaitable[Any]])
_OFFERED: dict[str, tuple[Callable[..., Awaitable[Any]], tuple[str, ...]]] = {}


def asked_by(*kinds: str) -> Callable[[Answering], Answering]:
    """Offer a function to the runs that have a step of one of these kinds."""

    def offer(function: Answering) -> Answering:
        _OFFERED[f"{function.__module__.rpartition('.')[2]}.{function.__name__}"] = function, kinds
        return function

    return offer


def require(granted: object, what: str) -> None:
    if not granted:
        raise Forbidden(f"this run's definition does not use {what}")


def grant_of(pinned: Record, vault: Vault, state: State) -> Grant:
    secrets = {name: vault.open(name, sealed) for name, sealed in (pinned.secrets or {}).items()}
    return Grant(pinned.job, pinned.request, secrets, state.configuration)


async def under_way(db: AsyncConnection, executor: int, run: int, attempt: int) -> Record:
    if (row := await fetch_one(db, _UNDER_WAY, run=run, attempt=attempt, executor=executor)) is None:
        raise Refused("the run is no longer under way")
    return row


async def carry_out(
    engine: AsyncEngine,
    vault: Vault,
    executor: int,
    run: int,
    attempt: int,
    name: str,
    arguments: dict[str, Any],
    files: Files | None = None,
) -> dict[str, Any]:
    """`name` is `module.function`. Raises ConnectionError where trying again may do."""
    try:
        if (module := name.partition(".")[0]) in _MODULES:
            importlib.import_module(f"qjs_infra.calls.{module}")
        if name not in _OFFERED:
            raise Refused(f'no call is called "{name}"')
        function, kinds = _OFFERED[name]
        async with engine.begin() as db:
            row, state = await under_way(db, executor, run, attempt), await read_state(db)
            grant, lineage = grant_of(row, vault, state), [*row.request.get("lineage", []), run]
            require(grant.of_kind(*kinds), name)
            call = Call(db, vault, state, files or Files(), grant, executor, row.job_id, run, attempt, lineage)
            return {"result": to_jsonable_python(await function(call, **arguments))}
    except Refused as refusal:
        return {"refusal": str(refusal)}
    except Exception as error:
        if is_outage(error) or is_contention(error):
            raise ConnectionError(describe(error)) from error
        log.error("a step's call failed", run=run, call=name, exc_info=error)
        return {"refusal": f"{name}: {describe(error)}"}
