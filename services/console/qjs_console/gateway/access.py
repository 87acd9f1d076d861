"""What a route of the gateway may ask for. No body is read until its sender is known."""

import json
from dataclasses import replace
from typing import Annotated, TypeVar

from fastapi import Depends, HTTPException, Path, Request
from pydantic import ValidationError

from qjs_console.credentials import Holder, holder_of
from qjs_console.fields import MOST_ID
from qjs_console.gateway.messages import Message
from qjs_console.gateway.news import News
from qjs_contracts.refusal import Forbidden, Refused
from qjs_infra.database import BY_INDEX, Database, fetch_value
from qjs_infra.parcels import MOST_HEAD_BYTES
from qjs_infra.vault import Vault

M = TypeVar("M", bound=Message)
Id = Annotated[int, Path(ge=0, le=MOST_ID)]


class Gateway:
    """It has connections of its own, so that a lease waits neither behind a page nor behind a large file."""

    def __init__(self, database: Database, vault: Vault) -> None:
        self.vault = vault
        self.engine = replace(database, session=BY_INDEX, patience=30).engine(check=True)
        self.for_steps = replace(database, session={}, patience=600).engine(check=True)
        self.news = News(database, self.engine)

    async def close(self) -> None:
        await self.news.close()
        await self.engine.dispose()
        await self.for_steps.dispose()


async def _gateway(request: Request) -> Gateway:
    gateway: Gateway = request.app.state.gateway
    return gateway


Inside = Annotated[Gateway, Depends(_gateway)]


async def _holder(request: Request, gateway: Inside) -> Holder:
    async with gateway.engine.connect() as db:
        holder = await holder_of(db, request.headers.get("authorization", "").removeprefix("Bearer "))
    if holder is None:
        raise HTTPException(401, "the credential is missing, wrong or revoked.", {"WWW-Authenticate": "Bearer"})
    return holder


Holding = Annotated[Holder, Depends(_holder)]


async def _machine(holder: Holding) -> str:
    if holder.machine is None:
        raise Forbidden("this needs the credential of a machine.")
    return holder.machine


async def _identity(holder: Holding, gateway: Inside, identity: Id) -> int:
    async with gateway.engine.connect() as db:
        if await fetch_value(db, "SELECT credential_id FROM process WHERE id = :id", id=identity) != holder.credential:
            raise HTTPException(410, "no executor with this credential has that identity.")
    return identity


OwnMachine = Annotated[str, Depends(_machine)]
OwnIdentity = Annotated[int, Depends(_identity)]


def parse(model: type[M], text: bytes) -> M:
    try:
        return model.model_validate(json.loads(text))
    except ValidationError as invalid:
        raise Refused(*(f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in invalid.errors())) from None
    except (ValueError, RecursionError):
        raise Refused("the message is not JSON.") from None


async def body_of(request: Request) -> bytes:
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or int(length) > MOST_HEAD_BYTES or "transfer-encoding" in request.headers:
        raise Refused(f"a message needs a Content-Length of {MOST_HEAD_BYTES >> 20} MB at most.")
    return await request.body()
