"""Routes for subscribers, and for the description of the events that they get."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Request
from pydantic import BaseModel, ConfigDict, Field

from qjs_console import subscribers
from qjs_console.api.access import Admin, Db, Viewer
from qjs_console.errands import Unanswered
from qjs_console.fields import PlainText
from qjs_console.subscribers import Subscriber, Subscription
from qjs_console.views import Done
from qjs_contracts.asyncapi import asyncapi_document
from qjs_contracts.subscriptions import DEFAULT_MESSAGES, FEWEST_MESSAGES, MOST_MESSAGES
from qjs_infra.broker_admin import BrokerAdmin, BrokerAdminError, broker_admin

router = APIRouter(tags=["subscribers"])


class NewSubscriber(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: PlainText
    events: list[PlainText] = Field([], max_length=100, description="Types or routing keys. By default, all.")
    max_messages: int = Field(DEFAULT_MESSAGES, ge=FEWEST_MESSAGES, le=MOST_MESSAGES)


async def _admin(request: Request) -> AsyncIterator[BrokerAdmin]:
    state = request.app.state
    try:
        async with broker_admin(getattr(state, "broker_url", ""), getattr(state, "broker_api_url", None)) as admin:
            yield admin
    except BrokerAdminError as error:
        raise Unanswered(str(error)) from None


Rabbit = Annotated[BrokerAdmin, Depends(_admin, scope="function")]


@router.get("/asyncapi.json", include_in_schema=False)
async def asyncapi() -> dict[str, Any]:
    """Like openapi.json, it says nothing about this installation, and needs no token."""
    return asyncapi_document()


@router.get("/subscribers")
async def list_subscribers(caller: Viewer, db: Db) -> list[Subscriber]:
    return await subscribers.list_subscribers(db)


@router.post("/subscribers", status_code=201)
async def add_subscriber(caller: Admin, db: Db, admin: Rabbit, request: Request, new: NewSubscriber) -> Subscription:
    """A bounded durable queue, and a user of the broker that can only read it."""
    url = request.app.state.broker_url
    return await subscribers.add_subscriber(db, admin, url, caller.name, new.name, new.events, new.max_messages)


@router.post("/subscribers/{name}/password")
async def change_password(caller: Admin, db: Db, admin: Rabbit, request: Request, name: str) -> Subscription:
    return await subscribers.change_password(db, admin, request.app.state.broker_url, caller.name, name)


@router.post("/subscribers/{name}/replay", status_code=202)
async def replay(caller: Admin, db: Db, name: str, since: Annotated[PlainText, Body(embed=True)]) -> Done:
    """`since` is a time, or how long ago."""
    return Done(messages=await subscribers.replay(db, caller.name, name, since))


@router.delete("/subscribers/{name}")
async def remove_subscriber(caller: Admin, db: Db, admin: Rabbit, name: str) -> Done:
    await subscribers.remove_subscriber(db, admin, caller.name, name)
    return Done(messages=[f"{name} is removed, with its user and its queue."])
