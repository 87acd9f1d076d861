"""The tables. `migrations/` builds them, and a test fails when the two differ.

Runs, locks, events and output have no foreign keys: they are written thousands a second, and the jobs and
revisions that they point to are never removed.
"""

from qjs_infra.tables import (
    access,
    accounts,
    edits,
    files,
    health,
    listing,
    machines,
    notices,
    scheduling,
    subscribers,
)
from qjs_infra.tables.columns import metadata

__all__ = [
    "access",
    "accounts",
    "edits",
    "files",
    "health",
    "listing",
    "machines",
    "metadata",
    "notices",
    "scheduling",
    "subscribers",
]
