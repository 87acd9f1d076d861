"""A format's checks of a column's values. Look-ups are made in the database."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import Any

from qjs_contracts.refusal import Refused
from qjs_executor.loading.columns import NUMBERS
from qjs_executor.loading.problems import Problems, Wrong
from qjs_executor.loading.values import DATES, Values

Test = tuple[Callable[[str], Any], str]
"""What is true of a good value, and what is said of another."""
_MOST_NAMED = 12


def _limit(values: Values, key: str, given: str, today: date) -> Test:
    column, is_date = values.column, given == "today" or "-" in given[1:]
    if column.kind not in (DATES if is_date else NUMBERS):
        raise Refused(f'the format gives {column.name} the {key} "{given}", but its type is {column.kind}')
    if is_date:
        day = today.isoformat() if given == "today" else given
        if key == "min":
            return (lambda value: value[:10] >= day), f"is before {day}"
        return (lambda value: value[:10] <= day), f"is after {day}"
    number = Decimal(given)
    if key == "min":
        return (lambda value: Decimal(value) >= number), f"is less than {given}"
    return (lambda value: Decimal(value) <= number), f"is more than {given}"


def _tests(values: Values, rules: Mapping[str, Any], today: date) -> Iterator[Test]:
    yield from (_limit(values, key, rules[key], today) for key in ("min", "max") if key in rules)
    if longest := rules.get("max_length"):
        yield (lambda value: len(value) <= longest), f"is longer than {longest} characters"
    if pattern := rules.get("pattern"):
        yield re.compile(pattern).fullmatch, f"does not match {pattern}"
    if listed := rules.get("one_of"):
        comparable: Callable[[str], Any] = Decimal if values.column.kind in NUMBERS else str
        try:
            allowed = {comparable(values.value(one)) for one in listed}
        except (Wrong, ArithmeticError):
            raise Refused(f"the format's one_of for {values.column.name} has a value that it cannot hold") from None
        names = ", ".join(listed[:_MOST_NAMED]) + ", ..." * (len(listed) > _MOST_NAMED)
        yield (lambda value: comparable(value) in allowed), f"is not one of {names}"


class Checks:
    def __init__(self, values: Values, rules: Mapping[str, Any], today: date, *, is_warning: bool) -> None:
        self._name, self._is_warning = values.column.name, is_warning
        self._is_required, self._tests = rules.get("required", False), list(_tests(values, rules, today))

    def apply(self, rows: Sequence[int], cells: Sequence[str], values: Sequence[str], problems: Problems) -> None:
        failed = {"": "is empty"} if self._is_required and "" in values else {}
        distinct = set(values) - {""} if self._tests else set()
        for passes, cause in reversed(self._tests):
            failed |= {value: cause for value in distinct if not passes(value)}
        if failed:
            for row, cell, value in zip(rows, cells, values, strict=True):
                if value in failed:
                    problems.add(row, self._name, cell, failed[value], is_warning=self._is_warning)
