"""Routes for mail and webhooks."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body

from qjs_console import journal
from qjs_console.api.access import Admin, Db, Engine, Limit, MaybeId, Operator, Viewer
from qjs_console.errands import add_errand, wait_for_errand
from qjs_console.fields import MOST_ID
from qjs_console.views import Delivery, Done, MailTest
from qjs_contracts.events import Event
from qjs_contracts.recipients import Sender
from qjs_contracts.refusal import Forbidden, Refused
from qjs_contracts.statuses import Role
from qjs_infra.transitions import log_event

router = APIRouter(tags=["deliveries"])
Number = Annotated[int | None, Body(ge=0, le=MOST_ID)]


@router.get("/deliveries")
async def deliveries(
    caller: Viewer,
    db: Db,
    run: MaybeId = None,
    limit: Limit = 50,
    status: Literal["pending", "failed", "cancelled"] | None = None,
    before: MaybeId = None,
) -> list[Delivery]:
    """Each mail to each recipient, and each webhook, with the server's answer."""
    return await journal.list_deliveries(db, run, limit, status, before)


def _check_choice(delivery: int | None, run: int | None) -> None:
    if (delivery is None) == (run is None):
        raise Refused("give either a delivery or a run.")


@router.post("/deliveries/cancel")
async def cancel(caller: Operator, db: Db, delivery: Number = None, run: Number = None) -> Done:
    """One delivery that waits, or all of a run's mail that does. A mail that the server is taking still goes."""
    _check_choice(delivery, run)
    return Done(messages=await journal.cancel(db, caller.name, delivery, run))


@router.post("/deliveries/resend")
async def resend(
    caller: Operator, db: Db, delivery: Number = None, run: Number = None, to: Annotated[Sender | None, Body()] = None
) -> Done:
    """One delivery, or all of a run's that have failed or were cancelled."""
    _check_choice(delivery, run)
    if to and not caller.role.covers(Role.ADMIN):
        raise Forbidden("only an administrator may send it to another address.")
    if to and run is not None:
        raise Refused("another address goes with one delivery, since a run's may each be meant for someone else.")
    made = await journal.resend(db, caller.name, delivery, run, [to] if to else [])
    return Done(messages=[f"It will be sent again, as delivery {number}." for number in made])


@router.post("/mail/test")
async def test_mail(caller: Admin, engine: Engine, to: Annotated[Sender, Body(embed=True)]) -> MailTest:
    """Have a notifier send one mail now, and say how far it got."""
    async with engine.begin() as db:
        errand = await add_errand(db, "test_mail", {"to": to, "by": caller.name}, "notifier")
        await log_event(db, Event.MAIL_TESTED, actor=caller.name, detail=f"to {to}")
    return MailTest.model_validate(await wait_for_errand(engine, errand, "notifier"))
