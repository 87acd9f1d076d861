"""Whether memory, connections and file handles stay flat under a steady load."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from statistics import median

import psutil

from tests.chaos.plant import SERVICES

_SAMPLES = 180
_ALLOWED = {"MB": 3, "connections": 2, "files": 3}


class Gauges:
    def __init__(self, plant):
        self._plant, self.samples = plant, defaultdict(list)

    def _sample(self, name):
        head = self._plant.parts[name].family()[0]
        links = [link for ends, link in self._plant.links.items() if ends.startswith(f"{name}>")]
        # A slot imports a kind of step when it first meets one, which for a seldom used slot may be late.
        for label, processes in ((name, [head]), (f"{name}'s largest slot", head.children())):
            if processes:
                self.samples[label, "MB"].append(max(one.memory_info().rss for one in processes) / 1e6)
                self.samples[label, "files"].append(max(one.num_fds() for one in processes))
        self.samples[name, "connections"].append(sum(link.connections for link in links))

    async def watch(self, seconds):
        began = time.monotonic()
        for number in range(1, _SAMPLES + 1):
            await asyncio.sleep(began + seconds * number / _SAMPLES - time.monotonic())
            for name in SERVICES:
                with suppress(psutil.Error, IndexError):
                    self._sample(name)
            self.samples["the firm's database", "connections"].append(self._plant.links["firm>postgres"].connections)


def trends(samples):
    """For each gauge, the medians of the second sixth of the time, when caches are warm, and of the last."""
    return {
        key: (median(values[len(values) // 6 : len(values) // 3]), median(values[-len(values) // 6 :]))
        for key, values in samples.items()
    }


def growth(samples):
    for (name, unit), (early, late) in trends(samples).items():
        if late > early + _ALLOWED[unit]:
            yield f"{name} grew from {early:.0f} to {late:.0f} {unit}"


def table(samples):
    rows = defaultdict(list)
    for (name, unit), (early, late) in trends(samples).items():
        digits = int(unit == "MB")
        rows[name].append(f"{early:.{digits}f} -> {late:.{digits}f} {unit}")
    return [f"  {name:26} {', '.join(figures)}" for name, figures in rows.items()]
