"""A step's call from another computer. The paths that it names are that computer's, and never reach this disk."""

import shutil
from collections.abc import AsyncIterator
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse

from qjs_console.gateway.access import Id, Inside, OwnIdentity, parse
from qjs_console.gateway.messages import CallHead
from qjs_contracts.refusal import Refused
from qjs_infra.calls.caller import Files, carry_out, under_way
from qjs_infra.calls.site import check_size
from qjs_infra.parcels import Arriving, pack
from qjs_infra.state import read_state

router = APIRouter()


class _Carried(Files):
    """The files that came with a call, and those that go back with its answer, in a folder of their own."""

    def __init__(self) -> None:
        self.folder = TemporaryDirectory(prefix="qjs-call-")
        self._came: dict[str, Path] = {}
        self.going: dict[str, Path] = {}

    def _place(self, among: dict[str, Path], path: str) -> Path:
        return among.setdefault(path, Path(self.folder.name, str(len(self._came) + len(self.going))))

    def arriving(self, path: str) -> Path:
        return self._place(self._came, path)

    def source(self, path: str) -> Path:
        if path not in self._came:
            raise Refused(f"{PurePosixPath(path).name} did not come with the call")
        return self._came[path]

    def target(self, path: str) -> Path:
        return self._place(self.going, path)


@router.post("/{identity}/runs/{run}/{attempt}/calls")
async def call(identity: OwnIdentity, gateway: Inside, run: Id, attempt: Id, request: Request) -> StreamingResponse:
    arriving, files = Arriving(request.stream()), _Carried()
    try:
        head = parse(CallHead, await arriving.head())
        if head.files:
            async with gateway.for_steps.connect() as db:
                await under_way(db, identity, run, attempt)
                state = await read_state(db)
            for path, size in head.files.items() if head.call != "queries.remember_rows" else ():
                check_size(PurePosixPath(path).name, size, state)
            if sum(head.files.values()) > shutil.disk_usage(files.folder.name).free // 2:
                raise Refused("the console has too little room in its folder for temporary files (TMPDIR)")
            await arriving.save(head.files, files.arriving)
        answer = await carry_out(
            gateway.for_steps, gateway.vault, identity, run, attempt, head.call, head.arguments, files
        )
        length, pieces = pack(answer, files.going if "result" in answer else {})
    except BaseException:
        files.folder.cleanup()
        raise

    async def then_tidy() -> AsyncIterator[bytes]:
        with files.folder:
            async for piece in pieces:
                yield piece

    return StreamingResponse(
        then_tidy(), headers={"Content-Length": str(length)}, media_type="application/octet-stream"
    )
