"""Waiting for something that the console knows of."""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from qjs_cli.console_client import Unavailable
from qjs_contracts.statuses import FINAL, Status

T = TypeVar("T")

WORK_IS_OVER = (*FINAL, Status.RAN)
_OUTAGE_SECONDS = 120


def polls(ask: Callable[[], T], pause: Callable[[T], bool] = lambda _: True) -> Iterator[T]:
    """Ask again and again, quickly at first, and through a restart of the console or the database."""
    wait, last_answer = 0.02, None
    while True:
        try:
            answer = ask()
        except Unavailable:
            if last_answer is None or time.monotonic() - last_answer > _OUTAGE_SECONDS:
                raise
            time.sleep(0.5)
            continue
        last_answer = time.monotonic()
        yield answer
        if pause(answer):
            time.sleep(wait)
            wait = min(wait * 1.3, 0.3)
