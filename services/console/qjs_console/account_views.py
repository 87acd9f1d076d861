"""What the API answers with about rules, batches and accounts."""

from typing import Any, Literal, Self

from pydantic import model_validator

from qjs_console.views import Instant, View
from qjs_contracts.statuses import BatchStatus


class Value(View):
    type: Literal["C", "N", "D", "T", "L", "NULL"]
    value: str | bool | int | float | None

    @model_validator(mode="after")
    def _null_has_no_type(self) -> Self:
        if self.value is None:
            self.type = "NULL"
        return self


class RuleView(View):
    name: str
    trigger: str
    active: bool
    order: int = 50
    group: str | None = None
    description: str = ""
    condition: str | None = None
    actions: list[dict[str, Any]]
    author: str
    made_at: Instant


class RuleCount(View):
    name: str
    count: int


class AccountFailure(View):
    account: str
    rule: str | None
    cause: str


class AccountChange(View):
    """For a note, a task, a mail or a request, `before` or `after` holds the whole of it as JSON."""

    rule: str | None
    kind: str
    table: str | None
    column: str | None
    before: str | None
    after: str | None


class LedgerEntry(AccountChange):
    at: Instant | None
    batch: int
    trigger: str
    job: str | None
    undone: bool


class Sample(View):
    account: str
    changes: list[AccountChange]


class Preview(View):
    trigger: str
    matches: int
    accounts_changed: int
    rules: list[RuleCount]
    samples: list[Sample]
    failures: list[AccountFailure]
    notes: list[str]


class LeftAlone(AccountChange):
    account: str


class Undone(View):
    restored: int
    kept: int
    sent: int
    left: list[LeftAlone]


class BatchView(View):
    id: int
    trigger: str
    job: str | None
    run: int | None
    status: BatchStatus
    matches: int | None
    done: int
    failed: int
    detail: str | None
    published: bool
    made_at: Instant
    ended_at: Instant | None
    rules: list[RuleCount] = []
    failures: list[AccountFailure] = []
    undo: Undone | None = None


class FirmColumn(View):
    table: str
    name: str
    type: str


class WatchedField(View):
    trigger: str
    installed: bool
    rules: int
