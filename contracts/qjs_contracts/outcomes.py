"""What a run's steps, taken together, say about it. Each entry is one of a run's `steps`."""

from collections.abc import Mapping, Sequence
from typing import Any

Steps = Sequence[Mapping[str, Any]]


def _succeeded(steps: Steps) -> list[Mapping[str, Any]]:
    return list({step["step"]: step for step in steps if step["status"] == "SUCCESS"}.values())


def is_quiet(steps: Steps) -> bool:
    """It looked for work and found none, so nobody is told, and no dependant starts."""
    done = _succeeded(steps)
    return bool(done) and (all(step.get("nothing") for step in done) or done[-1].get("nothing") == "stop")


def report_is_due(report: Mapping[str, Any] | None, steps: Steps) -> bool:
    if not report or is_quiet(steps):
        return False
    done = _succeeded(steps)
    sign = "rows" if any("rows" in step for step in done) else "printed"
    return not report.get("only_if_rows") or any(step.get(sign) for step in done)
