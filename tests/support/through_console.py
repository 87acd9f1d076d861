"""Executors that have only their machine's credential.

As a plugin (`pytest -p tests.support.through_console`), it makes M1 of every `firm` such a machine.
"""

import subprocess

from tests.support.firm import OUTSIDE, Firm
from tests.support.servers import until

# On a busy computer, the console takes longer to start again than the usual lease.
_PATIENT = {"QJS_LEASE_SECONDS": "300", "QJS_SHUTDOWN_SECONDS": "1"}


def join(firm, environment, *options):
    """Start an executor that knows this environment, and nothing of the installation's home."""
    with (firm.folder / f"machine-{len(firm._served)}.log").open("w") as log:
        process = subprocess.Popen(
            [firm.program, "serve", "executor", *options],
            env=OUTSIDE | _PATIENT | {"QJS_HOME": str(firm.folder / "no home")} | environment,
            stderr=log,
            cwd="/",
            start_new_session=True,
        )
    firm._served.append(process)
    until(lambda: process.poll() is not None or process.pid in [one["pid"] for one in firm.get("status")["processes"]])
    assert process.poll() is None, log.name
    return process


def pytest_configure():
    plain_up = Firm.up

    def up(self, *options):
        plain_up(self, "--machine", "SERVER", "--slots", "1", *options)
        join(self, self.json("machine", "add", "M1"))

    Firm.up = up
