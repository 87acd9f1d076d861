"""The route behind `qjs doctor`."""

from fastapi import APIRouter, Request

from qjs_console.api.access import Db, Secrets, Viewer
from qjs_console.bulk import in_bulk
from qjs_console.checks import Check, run_checks

router = APIRouter(tags=["control"])


@router.get("/checks")
async def checks(caller: Viewer, db: Db, vault: Secrets, request: Request) -> list[Check]:
    """Whether the installation has what its jobs need. It asks the machines and the mail server, so it takes a moment."""
    with in_bulk():
        return await run_checks(db, getattr(request.app.state, "broker_url", None), vault)
