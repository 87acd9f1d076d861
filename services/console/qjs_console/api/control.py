"""Routes for the scheduler, its services and its executors."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body

from qjs_console import control
from qjs_console.api.access import Admin, Db, Limit, Operator, Turn, Viewer
from qjs_console.log_books import LogLine, read_log
from qjs_console.views import Done, MachineView, StatusView
from qjs_contracts.configuration import ServiceName
from qjs_contracts.statuses import Switched
from qjs_infra.conditions import Condition, Kind

router = APIRouter(tags=["control"])
_EXECUTOR_STATES = {"pause": Switched.PAUSED, "end": Switched.ENDED, "kill": Switched.KILLED, "resume": None}


@router.get("/status")
async def status(caller: Viewer, db: Db) -> StatusView:
    return await control.read_status(db)


@router.get("/machines")
async def machines(caller: Viewer, db: Db) -> list[MachineView]:
    return await control.list_machines(db)


@router.get("/conditions")
async def conditions(caller: Viewer, db: Db) -> list[Condition]:
    """How each machine, executor and service stands."""
    return await control.list_conditions(db)


@router.get("/conditions/{kind}/log")
async def log(caller: Viewer, db: Db, kind: Kind, name: str, limit: Limit = 50) -> list[LogLine]:
    """Its events, and its own warnings and errors. Newest first."""
    return await read_log(db, control.find_condition(await control.list_conditions(db), kind, name), limit)


@router.post("/scheduler/reset")
async def reset(caller: Admin, db: Turn) -> Done:
    return Done(messages=await control.reset(db, caller.name))


@router.post("/scheduler/{action}")
async def switch_scheduler(caller: Operator, db: Turn, action: Literal["pause", "resume"]) -> Done:
    return Done(messages=[await control.set_paused(db, caller.name, action == "pause")])


@router.post("/services/{service}/{action}")
async def switch_service(
    caller: Operator, db: Turn, service: ServiceName, action: Literal["disable", "enable"]
) -> Done:
    return Done(messages=[await control.set_disabled(db, caller.name, service, action == "disable")])


@router.post("/executors/{action}")
async def switch_executors(
    caller: Operator,
    db: Turn,
    action: Literal["pause", "resume", "end", "kill"],
    target: Annotated[str, Body(embed=True, description="An executor such as SCHED-1/2, or a whole machine.")],
) -> Done:
    return Done(messages=await control.switch_executors(db, caller.name, target, _EXECUTOR_STATES[action]))
