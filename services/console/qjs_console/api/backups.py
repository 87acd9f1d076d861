"""The route behind `qjs backup`."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse

from qjs_console.api.access import Admin, Db
from qjs_contracts.events import Event
from qjs_infra.backups import backup_stream
from qjs_infra.transitions import log_event

router = APIRouter(tags=["control"])


@router.get("/backup", response_class=StreamingResponse)
async def backup(caller: Admin, db: Db, request: Request) -> StreamingResponse:
    """The whole installation at one instant, as a file for `qjs restore`. Secrets stay encrypted."""

    async def parts() -> AsyncIterator[bytes]:
        async with aclosing(backup_stream(request.app.state.database)) as stream:
            async for part in stream:
                yield part

    await log_event(db, Event.BACKUP_TAKEN, actor=caller.name)
    headers = {"Content-Disposition": 'attachment; filename="qjs.backup"', "Cache-Control": "no-store"}
    return StreamingResponse(parts(), media_type="application/octet-stream", headers=headers)
