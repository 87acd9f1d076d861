"""Sending a stored file, and the links that mails carry in place of large attachments."""

from urllib.parse import quote

from fastapi import APIRouter, HTTPException
from fastapi.responses import StreamingResponse
from sqlalchemy.ext.asyncio import AsyncEngine

from qjs_console.api.access import Db, Secrets
from qjs_infra.database import fetch_one
from qjs_infra.files import linked_file, read_file

links = APIRouter(include_in_schema=False)  # outside the API, and its prefix


def download(engine: AsyncEngine, file_id: int, name: str, size: int) -> StreamingResponse:
    disposition = f"attachment; filename*=UTF-8''{quote(name.rpartition('/')[2])}"
    headers = {"Content-Length": str(size), "Content-Disposition": disposition, "X-Content-Type-Options": "nosniff"}
    return StreamingResponse(read_file(engine, file_id), media_type="application/octet-stream", headers=headers)


@links.get("/files/{link}")
async def linked(db: Db, vault: Secrets, link: str) -> StreamingResponse:
    file = await fetch_one(db, "SELECT id, name, size FROM file WHERE id = :id", id=linked_file(vault, link))
    if file is None:
        raise HTTPException(404, "this link is wrong, or has expired.")
    return download(db.engine, *file)
