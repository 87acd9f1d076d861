"""The marks of the folders that a machine watches."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request

from qjs_console.gateway.access import Id, Inside, OwnMachine, body_of, parse
from qjs_console.gateway.messages import MarkChange, SetAside
from qjs_contracts.refusal import Forbidden
from qjs_infra import watch_marks
from qjs_infra.watch_marks import Mark, Watched

router = APIRouter(prefix="/watches")


@router.get("")
async def watched(machine: OwnMachine, gateway: Inside) -> list[Watched]:
    return await watch_marks.watched(gateway.for_steps, machine)


async def _own_watch(machine: OwnMachine, gateway: Inside, job: Id) -> Watched:
    for found in await watch_marks.watched(gateway.for_steps, machine, job):
        return found
    raise Forbidden(f"{machine} watches no folder for that job.")


OwnWatch = Annotated[Watched, Depends(_own_watch)]


@router.get("/{job}")
async def read_mark(own: OwnWatch, gateway: Inside) -> Mark:
    return await watch_marks.read(gateway.for_steps, own.id)


@router.put("/{job}")
async def write_mark(own: OwnWatch, gateway: Inside, request: Request) -> bool:
    change = parse(MarkChange, await body_of(request))
    if change.request and not change.request.params.keys() <= {own.watch.get("param")}:
        raise Forbidden(f"the watch of {own.name} sets no such parameter.")
    mark = await watch_marks.read(gateway.for_steps, own.id)
    if mark.value != change.before or change.value.run not in (None, mark.value.get("run")):
        return False
    given = change.model_dump(exclude_unset=True)
    return await watch_marks.write(gateway.for_steps, mark, given["value"], given["request"])


@router.post("/{job}/set-aside")
async def set_aside(own: OwnWatch, gateway: Inside, request: Request) -> None:
    await watch_marks.set_aside(gateway.for_steps, own.id, parse(SetAside, await body_of(request)).detail)
