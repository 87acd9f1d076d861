"""The columns that a file's values go into."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from qjs_contracts.refusal import Refused, did_you_mean

NUMBERS = ("integer", "decimal", "float")


@dataclass(frozen=True)
class Column:
    name: str
    kind: str = "text"
    """A format's type, or `float`, `instant` (a time with its zone), or `other`, which the database checks."""
    length: int | None = None
    digits: int | None = None
    """Before the decimal mark."""
    scale: int | None = None
    bounds: tuple[int, int] | None = None
    not_null: bool = False
    default: str | None = None
    """In SQL."""
    is_key: bool = False
    holds_text: bool = False
    """In the table, whatever type the format gives it."""
    rules: dict[str, Any] = field(default_factory=dict)
    """Its entry in the format."""
    declared: str = ""
    """Its type as the database names it."""

    @property
    def headings(self) -> list[str]:
        return [self.name, *self.rules.get("heading", [])]


def plain(name: str) -> str:
    """What "Claim ID", "claim_id" and "ClaimId" have in common."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name.strip()


def name_for(heading: str) -> str:
    """Of a new table's column."""
    return re.sub(r"\W+", "_", unicodedata.normalize("NFKC", heading).lower()).strip("_") or heading.strip()


class Headings:
    """Finds columns by name or heading. The same spelling comes before a like one, and the first column before others."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._same, self._alike = (
            {fold(heading): one for one in reversed(columns) for heading in one.headings} for fold in (str.strip, plain)
        )

    def find(self, heading: str) -> Column | None:
        return self._same.get(heading.strip()) or self._alike.get(plain(heading))

    def named(self, name: str, owner: str) -> Column:
        if found := self.find(name):
            return found
        raise Refused(f'{owner} has no column "{name}".{did_you_mean(name, (one.name for one in self._columns))}')


def named(columns: list[Column], name: str, owner: str) -> Column:
    return Headings(columns).named(name, owner)


def under_format(columns: list[Column], entries: list[dict[str, Any]], table: str) -> list[Column]:
    """The table's columns that the format lists, in its order."""
    chosen, headings = [], Headings(columns)
    for entry in entries:
        column = headings.named(entry["name"], f"the table {table}")
        kind = entry.get("type", column.kind)
        is_narrower = (kind, column.kind) in (("datetime", "instant"), ("decimal", "float"))
        chosen.append(replace(column, kind=column.kind if is_narrower else kind, rules=entry))
    return chosen or columns
