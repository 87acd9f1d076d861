"""Work that holds every job in memory at once."""

import asyncio
import ctypes
import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager

_LARGE = 1.0
"""Seconds of CPU. Less work leaves too little behind to be worth a collection."""
_ANSWERED_WITHIN = 2.0
_before_each: list[tuple[int, int, int]] = []


def _give_back() -> None:
    """The request's text lies in cycles, and the C library keeps what is freed unless it is asked."""
    if not _before_each:
        gc.collect()
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)


@contextmanager
def in_bulk() -> Iterator[None]:
    """No full collection starts meanwhile. Each would find nothing, and stop every page for as long as it looked."""
    _before_each.append(gc.get_threshold())
    gc.set_threshold(*gc.get_threshold()[:2], 2**30)
    began = time.process_time()
    try:
        yield
    finally:
        gc.set_threshold(*_before_each.pop())  # whichever ends last takes what the first one found
        if time.process_time() - began >= _LARGE:
            asyncio.get_running_loop().call_later(_ANSWERED_WITHIN, _give_back)
