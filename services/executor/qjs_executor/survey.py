"""Looking, for `qjs doctor`, at the folders, servers and programs that this machine's jobs use. It changes nothing."""

import asyncio
import os
import shutil
import socket
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from qjs_executor.transfers.watching import apart
from qjs_infra.surveys import Finding, Findings, Survey

_PATIENCE_SECONDS = 4
_LITTLE_ROOM = 100 << 20

Trouble = tuple[str, bool] | None
"""What is wrong, and whether that is minor."""


def _folder(path: str) -> Trouble:
    os.scandir(path).close()
    if not os.access(path, os.W_OK | os.X_OK):
        return "the executor's user cannot write there", True
    free = shutil.disk_usage(path).free
    return (f"only {free >> 20} MB are free", free >> 20 > 0) if free < _LITTLE_ROOM else None


def _server(host: str, port: int) -> Trouble:
    socket.create_connection((host, port), _PATIENCE_SECONDS + 1).close()
    return None


def _program(name: str) -> Trouble:
    return None if shutil.which(name) else ("it is not there, or may not be run", False)


class Surveyor:
    def __init__(self, next_survey: Callable[[Findings | None], Awaitable[Survey | None]]) -> None:
        self._next_survey = next_survey
        self._looks: dict[tuple[Any, ...], asyncio.Task[Trouble]] = {}

    async def _trouble(self, look: Callable[..., Trouble], *at: Any) -> Trouble:
        """A share that hangs keeps its thread, so it is not given a second."""
        if (key := (look, *at)) not in self._looks:
            self._looks[key] = asyncio.create_task(apart(partial(look, *at)))
            self._looks[key].add_done_callback(
                lambda task: (self._looks.pop(key), task.cancelled() or task.exception())
            )
        try:
            return await asyncio.wait_for(asyncio.shield(self._looks[key]), _PATIENCE_SECONDS)
        except TimeoutError:
            return f"it did not answer within {_PATIENCE_SECONDS} seconds", False
        except (OSError, ValueError) as error:
            return (getattr(error, "strerror", None) or "it cannot be used").lower(), False

    async def _carry_out(self, survey: Survey) -> Findings:
        looks = {
            **{("folder", name): self._trouble(_folder, path) for name, path in survey.folders.items()},
            **{("server", name): self._trouble(_server, *address) for name, address in survey.servers.items()},
            **{("program", name): self._trouble(_program, name) for name in survey.programs},
        }
        troubles = [
            Finding(kind=kind, name=name, trouble=found[0], is_minor=found[1])
            for (kind, name), found in zip(looks, await asyncio.gather(*looks.values()), strict=True)
            if found
        ]
        return Findings(id=survey.id, troubles=troubles, clock=time.time())

    async def answer(self) -> None:
        findings = None
        while survey := await self._next_survey(findings):
            findings = await self._carry_out(survey)
