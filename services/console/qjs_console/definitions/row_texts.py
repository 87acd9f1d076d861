"""The texts of `bulk_mail` and `events`, which name a query's columns, as far as they can be checked without running it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from qjs_contracts.foxpro.variables import date_fault_in
from qjs_contracts.refusal import no_such
from qjs_contracts.steps.queries import BulkMail, RowEvents
from qjs_contracts.yaml_tree import Path

_WORD = re.compile(r"[^\W\d]\w*")
_TOKEN = re.compile(r"""--\s[^\n]*|'[^']*'|"[^"]*"|`[^`]*`|\w+|\S""")
_NAME = re.compile(r'[^\W\d]\w*|"[^"]+"|`[^`]+`')
_READ_BY_DIALECT = re.compile(r"[\\$#]|/\*|--\S|--\n")
_ROWS_WITHOUT_A_SELECT = {"table", "values"}
_NAMED_OTHERWISE = {"true", "false", "null", "rowid", "oid", "_rowid_"}


def _selected(tokens: list[str]) -> Iterator[list[str]]:
    """Each item of each SELECT, at any depth."""
    for start in (place + 1 for place, token in enumerate(tokens) if token == "select"):
        item, depth = list[str](), 0
        for token in islice(tokens, start, None):
            if depth == 0 and token in ("from", ")", ";"):
                break
            if depth == 0 and token == ",":
                yield item
                item = []
            elif item or token != "distinct":
                item.append(token)
                depth += (token == "(") - (token == ")")
        yield item


def _name_of(item: list[str]) -> str | None:
    """Unless the database chooses it, as PostgreSQL calls `trim(a)` btrim."""
    is_column = len(item) % 2 and set(item[1::2]) <= {"."} and item[-1] not in _NAMED_OTHERWISE
    return item[-1].strip('"`') if (is_column or item[-2:-1] == ["as"]) and _NAME.fullmatch(item[-1]) else None


def _names_in(query: str) -> set[str] | None:
    tokens = [token for token in _TOKEN.findall(query) if not token.startswith("--")]
    if _READ_BY_DIALECT.search(query) or tokens[:1] not in (["select"], ["with"]):
        return None
    names = [_name_of(item) for item in _selected(tokens)]
    return set(filter(None, names)) if all(names) and _ROWS_WITHOUT_A_SELECT.isdisjoint(tokens) else None


class Columns:
    """Those that a query may give. That is any at all, unless it selects only columns and what it names with AS."""

    def __init__(self, query: str) -> None:
        self._names = _names_in(query.lower())

    def may_have(self, name: str) -> bool:
        return not self._names or name.lower() in self._names

    def lack(self, name: str) -> str | None:
        return None if self.may_have(name) else no_such("column of the query", name, self._names or ())

    def as_variables(self, texts: Iterable[str]) -> set[str]:
        """All that these texts might rightly name."""
        return self._names or {word for text in texts for word in _WORD.findall(text)}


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
        if due and not columns.may_have(due) and (fault := date_fault_in(due, frozenset(variables))):
            yield ["task", "due"], f"this is neither a column of the query nor a date that needs none: {fault}"
    yield from (([key], lack) for key, name in named if (lack := columns.lack(name)))
