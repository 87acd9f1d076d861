"""The texts of `bulk_mail` and `events`, which name a query's columns, as far as they can be checked without running it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from qjs_contracts.foxpro.variables import date_fault_in
from qjs_contracts.refusal import no_such
from qjs_contracts.steps.queries import BulkMail, RowEvents
from qjs_contracts.yaml_tree import Path

_WORD = re.compile(r"[^\W\d]\w*")
_HIDES_ITS_COLUMNS = re.compile(r"(?<!\()\*|\*(?!\))|\b(?:table|values|call|show|pragma)\b")


class Columns:
    """Those that a query may give. Unless it has a * or the like, each is spelled somewhere in it."""

    def __init__(self, query: str) -> None:
        self._query = query.lower()
        self._are_spelled = not _HIDES_ITS_COLUMNS.search(self._query)
        self._words = set(_WORD.findall(self._query))

    def may_have(self, name: str) -> bool:
        if not self._are_spelled:
            return True
        return name.lower() in (self._words if _WORD.fullmatch(name) else self._query)

    def lack(self, name: str) -> str | None:
        return None if self.may_have(name) else no_such("column of the query", name, self._words)

    def as_variables(self, texts: Iterable[str]) -> set[str]:
        """All that these texts might rightly name."""
        return self._words if self._are_spelled else {word for text in texts for word in _WORD.findall(text)}


def columns_of(settings: BulkMail | RowEvents) -> Columns:
    return Columns(settings.recipients if isinstance(settings, BulkMail) else settings.query)


def texts_in(part: Any) -> Iterator[str]:
    if isinstance(part, str):
        yield part
    elif isinstance(part, Mapping):
        yield from (text for inner in part.values() for text in texts_in(inner))


def column_problems(settings: BulkMail | RowEvents, variables: Iterable[str]) -> Iterator[tuple[Path, str]]:
    """Of the keys that name a column. `variables` are those that the step has apart from the row."""
    columns = columns_of(settings)
    if isinstance(settings, BulkMail):
        named = [("to", settings.to)]
    else:
        named = [("key", name) for name in settings.key] + ([("account", settings.account)] if settings.account else [])
        due = settings.task and settings.task.due
        is_column = due and re.fullmatch(r"[\w ]+", due) and columns.may_have(due)
        if due and not is_column and (fault := date_fault_in(due, frozenset(variables))):
            yield ["task", "due"], f"this is neither a column of the query nor a date that needs none: {fault}"
    yield from (([key], lack) for key, name in named if (lack := columns.lack(name)))
