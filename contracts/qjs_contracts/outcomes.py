"""What a run's steps, taken together, say about it. Each entry is one of a run's `steps`."""

from collections.abc import Mapping, Sequence
from typing import Any

Steps = Sequence[Mapping[str, Any]]

REPORT_VARIABLES = ("job", "description", "run", "machine", "rows")
"""What the texts of any report may name."""
PERIOD_VARIABLES = ("from_date", "to_date", "until_date")
"""What a `range` adds."""


def _succeeded(steps: Steps) -> list[Mapping[str, Any]]:
    return list({step["step"]: step for step in steps if step["status"] == "SUCCESS"}.values())


def files_by_step(steps: Steps) -> dict[int, list[str]]:
    """The names that each step kept its files under, the last time that it succeeded."""
    return {step["step"]: step.get("kept", []) for step in _succeeded(steps)}


def outdated_files(steps: Steps) -> set[str]:
    """Those of a step that has since run again, and has named its files otherwise."""
    current = {name for names in files_by_step(steps).values() for name in names}
    return {name for step in steps for name in step.get("kept", [])} - current


def is_quiet(steps: Steps) -> bool:
    """It looked for work and found none, so nobody is told, and no dependant starts."""
    done = _succeeded(steps)
    return bool(done) and (all(step.get("nothing") for step in done) or done[-1].get("nothing") == "stop")


def rows_of(steps: Steps) -> int | None:
    """Those of the reports, where there are any, since a script or a file beside them does not say what they found."""
    counted = [step for step in _succeeded(steps) if "rows" in step]
    reports = [step for step in counted if step.get("is_report")]
    return sum(step["rows"] for step in reports or counted) if counted else None


def report_is_due(report: Mapping[str, Any] | None, steps: Steps) -> bool:
    if not report or is_quiet(steps):
        return False
    rows = rows_of(steps)
    # A step that finds nothing may print that it has.
    printed = any(step.get("printed") and not step.get("nothing") for step in _succeeded(steps))
    found = printed if rows is None else rows > 0
    return found or not report.get("only_if_rows")
