"""An installation with a firm's database of its own, for the `wide-` benchmarks of data."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.bench.growth import Meter
from tests.support.firm import running_firm


@contextmanager
def books_and_meter(servers, size):
    """The connection `books` leads to an empty database, and the named folder `ours` is empty too."""
    with (
        servers.database() as url,
        tempfile.TemporaryDirectory() as folder,
        running_firm(Path(folder), "--slots", 2, servers=servers) as firm,
    ):
        (firm.folder / "ours").mkdir()
        firm.apply(connections={"books": {"url": url}}, folders={"ours": str(firm.folder / "ours")})
        yield url, Meter(firm, size)


def run_job(meter, job, label=None, **options):
    """Times it through the command, and returns the run's number."""
    meter.command("run", job, "--wait", label=label, **options)
    return meter.firm.get("runs", job=job, limit=1)[0]["id"]
