"""A column's date order or decimal mark, settled by the first of its values that can be read in only one way."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from qjs_executor.loading.readers.rows import Batch, Exact

Readings = Callable[[str], Mapping[str, Any]]


class Evidence(NamedTuple):
    convention: str
    row: int
    value: str


class Conventions:
    """It reads the file by itself, once, and only as far ahead as a question needs."""

    def __init__(self, batches: Iterator[Batch]) -> None:
        self._batches = batches
        self._open: dict[int, Readings] = {}
        self._settled: dict[int, Evidence] = {}

    def watch(self, position: int, readings: Readings) -> None:
        self._open[position] = readings

    def of(self, position: int) -> Evidence | None:
        while position in self._open and (batch := next(self._batches, None)):
            for watched, readings in list(self._open.items()):
                values = batch.columns[watched]
                telling = (one for one in values if not isinstance(one, Exact) and not one.isdecimal())
                for value in dict.fromkeys(telling):
                    if len(found := readings(value.strip())) == 1:
                        self._settled[watched] = Evidence(min(found), batch.numbers[values.index(value)], value)
                        del self._open[watched]
                        break
        return self._settled.get(position)

    def of_the_others(self, conventions: tuple[str, ...]) -> Evidence | None:
        """What the settled columns say, if they agree."""
        found = {one.convention: one for one in self._settled.values() if one.convention in conventions}
        return next(iter(found.values())) if len(found) == 1 else None
