"""A format's checks of a column's values. Look-ups are made in the database."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from itertools import filterfalse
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


def _tests(values: Values, rules: Mapping[str, Any]) -> Iterator[Test]:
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
        self._is_required, self._tests = rules.get("required", False), list(_tests(values, rules))
        self._limits = [_limit(values, key, rules[key], today) for key in ("min", "max") if key in rules]
        self._is_number, self._low, self._high = values.column.kind in NUMBERS, rules.get("min"), rules.get("max")

    def _are_well_within_limits(self, values: Sequence[str]) -> bool:
        """A quick look at the two ends. Floats keep the order of numbers but may tie, so a tie is looked into."""
        if not self._limits or not (given := list(filter(None, values))):
            return True
        if not self._is_number:
            return all(passes(min(given)) and passes(max(given)) for passes, _ in self._limits)
        numbers = list(map(float, given))
        return float(self._low or "-inf") < min(numbers) and max(numbers) < float(self._high or "inf")

    def apply(self, rows: Sequence[int], cells: Sequence[str], values: Sequence[str], problems: Problems) -> None:
        failed = {"": "is empty"} if self._is_required and not all(values) else {}
        tests = self._tests if self._are_well_within_limits(values) else self._limits + self._tests
        distinct = set(values) - {""} if tests else set()
        for passes, cause in reversed(tests):
            failed |= dict.fromkeys(filterfalse(passes, distinct), cause)
        if failed:
            for row, cell, value in zip(rows, cells, values, strict=True):
                if value in failed:
                    problems.add(row, self._name, cell, failed[value], is_warning=self._is_warning)
