"""The forecast as a timeline for each machine."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby
from typing import Literal
from zoneinfo import ZoneInfo

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from qjs_console.api.access import Viewer
from qjs_console.api.forecast import Forecasts, Hour, Offset
from qjs_console.forecast.keeper import MORNING, Only
from qjs_console.forecast.views import Outlook, Spans
from qjs_console.pages.frame import Page

router = APIRouter()
_ROWS = 50
_WIDTH = 1000
_THINNEST = 4
_MOST_MARKS = 8


@dataclass(frozen=True)
class Axis:
    """From the making of the forecast to the end of its night, as 0 to 1000."""

    outlook: Outlook
    zone: ZoneInfo

    def x(self, at: datetime) -> float:
        return round(_WIDTH * (at - self.outlook.made_at) / (self.outlook.shown_until - self.outlook.made_at), 1)

    def marks(self) -> list[tuple[float, str]]:
        """Round times, none so near an end that its label would be cut."""
        start, minutes = self.outlook.made_at, (self.outlook.shown_until - self.outlook.made_at) // timedelta(minutes=1)
        step = next((step for step in (15, 30, 60, 120, 180, 240) if minutes / step <= _MOST_MARKS), 480)
        first = start.replace(minute=0, second=0, microsecond=0)
        quarters = (first + timedelta(minutes=minute) for minute in range(0, minutes + 60, 15))
        times = ((self.x(at), at.astimezone(self.zone)) for at in quarters)
        return [(x, f"{at:%H:%M}") for x, at in times if 40 < x < 960 and (at.hour * 60 + at.minute) % step == 0]

    def bars(self, spans: Spans, top: int, height: int) -> str:
        """An SVG path."""
        scale = _WIDTH / (self.outlook.shown_until - self.outlook.made_at).total_seconds()
        boxes = (
            (min(start * scale, _WIDTH - _THINNEST), max((end - start) * scale, _THINNEST)) for start, end in spans
        )
        return "".join(f"M{x:.0f} {top}h{width:.0f}v{height}h-{width:.0f}z" for x, width in boxes)


def _roughly(seconds: float) -> str:
    """A forecast is not good to the second."""
    if round(seconds) < 60:
        return f"{seconds:.0f} s" if seconds >= 1 else "a moment"
    hours, minutes = divmod(round(seconds / 60), 60)
    return " ".join(f"{amount} {unit}" for amount, unit in ((hours, "h"), (minutes, "min")) if amount)


@router.get("/forecast")
async def forecast(
    caller: Viewer,
    page: Page,
    forecasts: Forecasts,
    until: Hour = MORNING,
    machine: str = "",
    search: str = "",
    only: Only | Literal[""] = "",
    offset: Offset = 0,
) -> HTMLResponse:
    found = await forecasts.look(until, machine=machine, search=search, only=only or None, offset=offset, limit=_ROWS)
    machines = {one.name: one for one in found.outlook.machines} if found.outlook else {}
    return page.show(
        "forecast/night.html",
        forecast=found,
        outlook=found.outlook,
        axis=found.outlook and Axis(found.outlook, page.state.configuration.zone),
        to_the_minute=lambda at: at.replace(second=0, microsecond=0),
        roughly=_roughly,
        lanes=[(machines[name], list(jobs)) for name, jobs in groupby(found.jobs, lambda job: job.machine)],
        until=until,
        machine=machine,
        search=search,
        only=only,
        offset=offset,
        rows=_ROWS,
    )
