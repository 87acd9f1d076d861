"""The troubles, warnings and errors of an executor that has no way to the database."""

from typing import Annotated, Literal

from fastapi import APIRouter, Request
from pydantic import Field

from qjs_console.gateway.access import Inside, OwnIdentity, OwnMachine, body_of, parse
from qjs_console.gateway.messages import Message, Text
from qjs_infra.complaints import MOST_KEPT, Line, write_down

router = APIRouter()


class _Line(Message):
    age: float = Field(ge=0, le=1e9)
    level: Literal["warning", "error", "critical"]
    message: Text


class _Complaints(Message):
    troubles: dict[Annotated[str, Field(max_length=100)], Text] = Field(max_length=100)
    lines: list[_Line] = Field(max_length=MOST_KEPT)


@router.post("/{identity}/complaints")
async def complain(machine: OwnMachine, identity: OwnIdentity, gateway: Inside, request: Request) -> bool:
    given = parse(_Complaints, await body_of(request))
    lines = [Line(one.age, one.level, None, one.message) for one in given.lines]
    async with gateway.for_steps.begin() as db:
        return await write_down(db, gateway.vault, identity, given.troubles, lines)
