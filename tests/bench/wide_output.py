"""One job that prints far more than is kept."""

import random
import re
import time

from tests.bench.growth import Meter, report_growth
from tests.bench.scheduling import product

_BLOCK = 10 << 20


def _lines():
    """Text that deflates about as badly as a log full of numbers."""
    chance = random.Random(1)
    return b"".join(b"%09d imported %s\n" % (n, chance.randbytes(22).hex().encode()) for n in range(_BLOCK // 64))


def _with_cap(meter, cap, block):
    firm, total, label = meter.firm, meter.size << 20, f"cap of {cap} MB:"
    firm.apply(settings={"max_output_mb": cap})
    time.sleep(2.5)  # an executor hears of it when it renews its lease
    meter.command("run", "loud", "--wait", label=f"{label} qjs run --wait")
    run, kept = firm.get("jobs/loud/current-run")["id"], min(cap, meter.size)
    printed = meter.time(f"{label} qjs logs", lambda: firm.qjs("logs", run, text=False), units=kept)
    assert meter.api(f"runs/{run}/log", label=f"{label} GET its log", units=kept).content == printed
    head, cut, tail = re.split(rb"\n\[qjs: ([\d,]+) bytes of output were cut here\]\n", printed)
    assert len(head) + int(cut.replace(b",", b"")) + len(tail) == total
    assert len(head) == cap << 19 <= len(tail) < (cap + 1) << 19
    assert (block * 11).startswith(head)
    assert (block * 11).endswith(tail)
    assert "loud" in meter.page(f"/runs/{run}", f"{label} page of the run")
    shown = meter.api(f"runs/{run}/output?tail=200000", label=f"{label} GET the end that it shows", units=1, times=5)
    assert shown.content == block[-200_000:]


def measure(servers, megabytes):
    with product(servers) as firm:
        (file := firm.folder / "lines").write_bytes(block := _lines())
        firm.apply({"loud": {"steps": [{"command": ["cat", *[str(file)] * (megabytes // 10)]}]}})
        meter = Meter(firm, megabytes)
        for cap in (10, 100):
            _with_cap(meter, cap, block)
        return meter


def measure_output(servers, rounds):
    report_growth("Megabytes of output from one job", (110, 1030), lambda megabytes: measure(servers, megabytes))
