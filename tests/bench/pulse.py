"""A job that falls due every second, by which to see whether other work makes jobs late."""

import math
import time
from bisect import bisect_left
from contextlib import contextmanager

from tests.support.servers import until


class Pulse:
    def __init__(self, firm):
        self._file = firm.folder / "pulse"
        self._file.touch()
        firm.apply({"pulse": {"schedule": {"every": "1s"}, "steps": [{"shell": f"date +%s.%N >> {self._file}"}]}})
        until(self._starts)

    def _starts(self):
        return [float(line) for line in self._file.read_text().split()]

    @contextmanager
    def lateness(self, meter, label):
        """By the job's own clock: the longest wait from a second of this block to the next start."""
        began = time.time()
        yield
        seconds = range(math.floor(began), math.floor(time.time()) + 1)
        until(lambda: self._starts()[-1] >= seconds[-1])
        starts = self._starts()
        meter.note(label, max(starts[bisect_left(starts, second)] - second for second in seconds), units=1)
