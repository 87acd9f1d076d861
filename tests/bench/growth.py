"""What the `wide-` benchmarks share: timing work at a small size and a large one, and printing how its cost grows."""

import re
import statistics
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_GONE = (OSError, psutil.Error, TypeError)  # a process that has ended, or is ending and has no memory


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    units: float


@contextmanager
def peak_memory(firm):
    """Yields a list whose largest number is then the most MB that one process held: a service, a step or a command."""
    roots = [psutil.Process(one["pid"]).parent() for one in firm.get("status")["processes"] if one["name"] == "console"]
    peaks, over = [], threading.Event()

    def processes():
        started = [one for one in psutil.Process().children() if one not in roots and _is_ours(one)]
        return [one for root in roots + started for one in (root, *root.children(recursive=True))]

    def look():
        with suppress(*_GONE):
            for one in processes():
                with suppress(*_GONE):
                    peaks.append(
                        int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{one.pid}/status").read_text())[1]) / 1024
                    )

    def watch():
        while not over.wait(0.2):
            look()

    for one in processes():
        with suppress(*_GONE):
            Path(f"/proc/{one.pid}/clear_refs").write_text("5")  # the kernel forgets the peak so far
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        over.set()
        watcher.join()
        look()


def _is_ours(process):
    with suppress(*_GONE):
        return process.name().startswith("qjs")
    return False


class Meter:
    """Times work on one installation, whose services have the servers to themselves.

    `units` is how much work a line stands for: by default the size, and 1 for what should not grow at all, such as a
    page of a list. Each method returns what the work gave, for the benchmark to check.
    """

    def __init__(self, firm, size):
        self.firm, self.size, self.costs = firm, size, {}

    def time(self, label, work, units=None, times=1):
        """The median of `times` tries."""
        seconds = []
        with peak_memory(self.firm) as peaks:
            for _ in range(times):
                began = time.perf_counter()
                found = work()
                seconds.append(time.perf_counter() - began)
        self.note(label, statistics.median(seconds), units, max(peaks))
        return found

    def note(self, label, seconds, units=None, megabytes=0):
        """A time that was found some other way, such as from a run's record."""
        self.costs[label] = Cost(seconds, megabytes, units or self.size)

    def command(self, *arguments, label=None, **options):
        label = label or " ".join(["qjs", *map(str, arguments)])
        return self.time(label, lambda: self.firm.qjs(*arguments), **options)

    def api(self, path, body=None, label=None, **options):
        """A GET or, with a body, a POST. Returns the response."""
        method = "GET" if body is None else "POST"
        return self._ask(label or f"{method} {path}", method, path, body, options)

    def page(self, path, label=None, units=1, times=5):
        address = self.firm.joining["QJS_URL"] + path
        return self._ask(label or f"page {path}", "GET", address, None, {"units": units, "times": times}).text

    def _ask(self, label, method, address, body, options):
        return self.time(
            label, lambda: self.firm.http.request(method, address, json=body).raise_for_status(), **options
        )


def report_growth(title, sizes, measure):
    """`measure(size)` returns its Meter. Growth is the cost of a unit of work at the large size over that at the small."""
    print(title, flush=True)
    small, large = (measure(size).costs for size in sizes)
    width = max(map(len, large))
    print(f"  {'':<{width}}{sizes[0]:>23,}{sizes[1]:>23,}  growth")
    for label, many in large.items():
        few = small[label]
        shown = "".join(
            f"{one.seconds * 1000:>11,.1f} ms" + (f"{one.megabytes:>6,.0f} MB" if one.megabytes else " " * 9)
            for one in (few, many)
        )
        growth = many.seconds / many.units / (few.seconds / few.units)
        print(f"  {label:<{width}}{shown}{growth:>7.2f}x{' in all' if many.units == few.units else ''}", flush=True)
