"""The installation as it stands, as far as some files need it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.configuration import Configuration, Definitions
from qjs_contracts.documents import Document
from qjs_infra.database import fetch, fetch_column
from qjs_infra.state import read_state
from qjs_infra.vault import Vault

# Jobs with run statements or QFileSteps, which a change of programs or rules bears on.
_CALLERS = """
SELECT job.key, job.name, revision.definition FROM job JOIN revision ON revision.id = job.revision_id
WHERE job.deleted_at IS NULL AND (revision.work IS NOT NULL OR revision.definition @? '$.steps[*].qfilestep')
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


async def stored_callers(db: AsyncConnection, documents: list[Document]) -> list[Document]:
    """The other jobs that these files may change or break, as a file of their own."""
    given = [document.definitions for document in documents]
    if not any(one.programs or one.rules or one.accounts for one in given):
        return []
    named = {
        name.casefold() for one in given for own, job in one.jobs.items() for name in (own, job.renamed_from or own)
    }
    tree = {"jobs": {row.name: row.definition for row in await fetch(db, _CALLERS) if row.key not in named}}
    return [Document(None, tree, Definitions.model_validate(tree))]


async def read_present(db: AsyncConnection, vault: Vault, documents: list[Document]) -> Present:
    given = [document.definitions for document in documents]
    jobs = [(name, job) for one in given for name, job in one.jobs.items()]
    named = [name.casefold() for name, _ in jobs] + [job.renamed_from.casefold() for _, job in jobs if job.renamed_from]
    # Other jobs matter only where they are named, and as the nearest name to one that does not exist.
    with_others = any(
        job.run_if_done or job.run_if_failed or job.run or any(any(step.uses()) for step in job.steps)
        for _, job in jobs
    )
    with_others = with_others or any(one.rules or one.webhooks or one.formats for one in given)
    known = await fetch(
        db,
        f"""SELECT key, job.id, job.name, revision.definition, revision.work
            FROM job {"LEFT" if with_others else ""} JOIN unnest(CAST(:named AS text[])) named (key) USING (key)
            LEFT JOIN revision ON revision.id = job.revision_id AND named.key IS NOT NULL
            WHERE job.deleted_at IS NULL""",
        named=named,
    )
    links = (
        await fetch(db, "SELECT child_id, parent_id FROM dependency UNION SELECT child_id, parent_id FROM fallback")
        if with_others
        else []
    )
    state = await read_state(db)
    return Present(
        state.now,
        state.configuration,
        {row.key: KnownJob(row.id, row.name, row.definition, row.work) for row in known},
        [(link.child_id, link.parent_id) for link in links],
        {row.key: (row.name, row.definition) for row in await fetch(db, "SELECT key, name, definition FROM rule")},
        await vault.read_all(db),
        {row.key: row.name for row in await fetch(db, "SELECT key, name FROM machine")},
        set(await fetch_column(db, "SELECT key FROM person")),
    )
