"""Work that holds every job in memory at once."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_before_each: list[tuple[int, int, int]] = []


@contextmanager
def in_bulk() -> Iterator[None]:
    """No full collection starts meanwhile. Each would find nothing, and stop every page for as long as it looked."""
    _before_each.append(gc.get_threshold())
    gc.set_threshold(*gc.get_threshold()[:2], 2**30)
    try:
        yield
    finally:
        gc.set_threshold(*_before_each.pop())  # whichever ends last takes what the first one found
