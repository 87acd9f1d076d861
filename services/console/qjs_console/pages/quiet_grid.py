"""Quiet hours as the 168 hours of a week, from Monday."""

from dataclasses import dataclass, field

from qjs_contracts.quiet_hours import seconds_of_week

_HOURS = 7 * 24


@dataclass
class QuietGrid:
    ticked: set[int] = field(default_factory=set)
    whole: list[str] = field(default_factory=list)
    """The periods that `ticked` stands for, as they were written."""
    exact: dict[str, list[int]] = field(default_factory=dict)
    """The periods that a grid of hours cannot hold, each with the hours that it touches."""


def quiet_grid(periods: list[str]) -> QuietGrid:
    grid = QuietGrid()
    for period in periods:
        spans = seconds_of_week(period)
        hours = [hour % _HOURS for start, end in spans for hour in range(start // 3600, -(-end // 3600))]
        if any(start % 3600 or end % 3600 for start, end in spans):
            grid.exact[period] = hours
        else:
            grid.ticked.update(hours)
            grid.whole.append(period)
    return grid
