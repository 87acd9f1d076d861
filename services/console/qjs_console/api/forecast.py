"""The route for the forecast."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request

from qjs_console.api.access import Limit, Viewer
from qjs_console.forecast.keeper import MORNING, Keeper, Only
from qjs_console.forecast.views import Forecast

router = APIRouter(tags=["forecast"])


async def _keeper(request: Request) -> Keeper:
    state = request.app.state
    if not hasattr(state, "forecasts"):
        state.forecasts = Keeper(state.engine)
    keeper: Keeper = state.forecasts
    return keeper


Forecasts = Annotated[Keeper, Depends(_keeper)]
Hour = Annotated[int, Query(ge=0, le=23, description="The hour at which the night ends, in the installation's zone.")]
Offset = Annotated[int, Query(ge=0, le=10**9)]


@router.get("/forecast")
async def forecast(
    caller: Viewer,
    forecasts: Forecasts,
    until: Hour = MORNING,
    wait: Annotated[bool, Query(description="Answer only once the forecast is current.")] = False,
    machine: str | None = None,
    search: str = "",
    only: Only | None = None,
    offset: Offset = 0,
    limit: Limit = 100,
) -> Forecast:
    """The latest forecast, at once. If it is out of date, asking for it starts work on the next."""
    return await forecasts.look(until, wait=wait, machine=machine, search=search, only=only, offset=offset, limit=limit)
