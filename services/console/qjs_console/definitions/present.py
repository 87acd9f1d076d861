"""The installation as it stands, as far as some files need it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.configuration import Configuration, Definitions
from qjs_contracts.definition_files import DefinitionFile
from qjs_infra.database import fetch, fetch_column
from qjs_infra.state import read_state
from qjs_infra.vault import Vault

# Jobs with run statements or QFileSteps, which a change of programs or rules bears on.
_CALLERS = """
SELECT job.key, job.name, revision.definition FROM job JOIN revision ON revision.id = job.revision_id
WHERE job.deleted_at IS NULL AND (revision.work IS NOT NULL OR revision.definition @? '$.steps[*].qfilestep')
"""

_NAMES = "SELECT key, name FROM job WHERE deleted_at IS NULL"
_SOME_JOBS = """
SELECT key, id, name FROM job WHERE deleted_at IS NULL AND key = ANY (:keys)
UNION SELECT key, id, name FROM job WHERE deleted_at IS NULL AND id = ANY (:ids)
"""
_NAMED_JOBS = """
SELECT key, job.id, job.name, revision.definition, revision.work
FROM unnest(CAST(:named AS text[])) named (key) JOIN job USING (key) JOIN revision ON revision.id = job.revision_id
WHERE job.deleted_at IS NULL
"""

_ANCESTRY = """
WITH RECURSIVE above (child_id, parent_id) AS (
    SELECT CAST(NULL AS bigint), id FROM job WHERE key = ANY (:parents) AND deleted_at IS NULL
    UNION
    SELECT link.* FROM above, LATERAL (
        SELECT child_id, parent_id FROM dependency WHERE child_id = above.parent_id
        UNION SELECT child_id, parent_id FROM fallback WHERE child_id = above.parent_id) link
)
SELECT * FROM above WHERE child_id IS NOT NULL
"""


@dataclass(frozen=True, slots=True)
class KnownJob:
    id: int
    name: str
    definition: dict[str, Any] | None
    """Loaded, like `work`, only for the jobs that the files name."""
    work: list[dict[str, Any]] | None


@dataclass(frozen=True)
class Present:
    now: datetime
    configuration: Configuration
    jobs: dict[str, KnownJob]
    parents: list[tuple[int, int]]
    rules: dict[str, tuple[str, dict[str, Any]]]
    """Each one's name and definition."""
    secrets: dict[str, str]
    machines: dict[str, str]
    users: set[str]
    read_names: Callable[[], dict[str, str]]
    """Of all jobs, by key. It waits for the database, so it is for the thread that plans."""


async def stored_callers(db: AsyncConnection, files: list[DefinitionFile]) -> list[DefinitionFile]:
    """The other jobs that these files may change or break, as a file of their own."""
    given = [file.definitions for file in files]
    if not any(one.programs or one.rules or one.accounts for one in given):
        return []
    named = {
        name.casefold() for one in given for own, job in one.jobs.items() for name in (own, job.renamed_from or own)
    }
    tree = {"jobs": {row.name: row.definition for row in await fetch(db, _CALLERS) if row.key not in named}}
    return [DefinitionFile(None, tree, Definitions.model_validate(tree))]


async def read_present(db: AsyncConnection, vault: Vault, files: list[DefinitionFile]) -> Present:
    """Of the jobs: those that the files define, and their ancestors, through which alone they could close a cycle."""
    jobs = [(name, job) for file in files for name, job in file.definitions.jobs.items()]
    named = {name.casefold() for own, job in jobs for name in (own, job.renamed_from or own)}
    parents = list({name.casefold() for _, job in jobs for name in job.run_if_done + job.run_if_failed} - named)
    links = await fetch(db, _ANCESTRY, parents=parents)
    others = await fetch(db, _SOME_JOBS, keys=parents, ids=[link.parent_id for link in links])
    known = {key: KnownJob(number, name, None, None) for key, number, name in others}
    known |= {key: KnownJob(*job) for key, *job in await fetch(db, _NAMED_JOBS, named=list(named))}
    state, loop = await read_state(db), asyncio.get_running_loop()
    return Present(
        state.now,
        state.configuration,
        known,
        [(link.child_id, link.parent_id) for link in links],
        {row.key: (row.name, row.definition) for row in await fetch(db, "SELECT key, name, definition FROM rule")},
        await vault.read_all(db),
        {row.key: row.name for row in await fetch(db, "SELECT key, name FROM machine")},
        set(await fetch_column(db, "SELECT key FROM person")),
        lambda: {row.key: row.name for row in asyncio.run_coroutine_threadsafe(fetch(db, _NAMES), loop).result()},
    )
