"""The route that tests a connection."""

from typing import Annotated

from fastapi import APIRouter, Body

from qjs_console.api.access import Admin, Engine, Secrets
from qjs_console.connections import ConnectionTest, try_connection
from qjs_console.fields import PlainText

router = APIRouter(tags=["connections"])


@router.post("/connections/{name}/test")
async def connection_test(
    caller: Admin,
    engine: Engine,
    vault: Secrets,
    name: str,
    machine: Annotated[PlainText | None, Body(embed=True, description="Where from. By default, any.")] = None,
) -> ConnectionTest:
    """Sign in to its server, change nothing there, and say how far that got."""
    return await try_connection(engine, vault, caller.name, name, machine)
