"""The `qfilestep` step. The qfilestep services do its work; it begins the batch, follows it, and stops it."""

import os
import select
import time
from typing import Any

from qjs_contracts.statuses import BATCH_UNDER_WAY, BatchStatus, Cause
from qjs_executor.guard import Failure
from qjs_executor.workplace import Workplace

_PROGRESS_SECONDS = 5
_STOP_SECONDS = 5
_POLL_SECONDS = 0.1


def _progress(news: dict[str, Any]) -> str:
    if not news["served"]:
        return "waiting for a qfilestep service. Start one with: qjs serve qfilestep"
    if news["resting"] and news["status"] != BatchStatus.CLOSING:
        return f"waiting, because {news['resting']}"
    if news["matches"] is None:
        return "selecting accounts"
    if news["status"] == BatchStatus.CLOSING:
        return "writing the workbook"
    return f"{news['done']:,} of {news['matches']:,} done" + (f", {news['failed']:,} failed" if news["failed"] else "")


def _follow(workplace: Workplace, request: dict[str, Any], seconds: float) -> dict[str, Any] | None:
    """How the batch stands, or None if the executor has not said within that time."""
    workplace.link.call({"call": "site.follow_batch", "arguments": request})
    while select.select([workplace.link], [], [], seconds)[0]:
        for reply in workplace.link.replies():
            return dict(reply.get("result") or {"status": BatchStatus.REFUSED, "detail": reply["refusal"]})
    return None


def _stop(workplace: Workplace) -> None:
    """Wait for the chunks in hand, so that no account changes after the run has ended."""
    deadline = time.monotonic() + _STOP_SECONDS
    while (left := deadline - time.monotonic()) > 0:
        news = _follow(workplace, {"step": workplace.step_number, "stop": True}, left)
        if news and news["status"] not in (BatchStatus.OPENING, BatchStatus.APPLYING):
            if news.get("matches") is not None:
                workplace.output.write(
                    f"Batch {news['id']}: stopped with {news['done']:,} of {news['matches']:,} done.\n".encode()
                )
            return
        time.sleep(_POLL_SECONDS)


def run_qfilestep(step: dict[str, Any], workplace: Workplace) -> None:
    request = {"step": workplace.step_number}
    workplace.pid = os.getpid()
    workplace.report()
    said, say_at = None, time.monotonic() + 1
    while (news := _follow(workplace, request, 2)) is None or news["status"] in BATCH_UNDER_WAY:
        if news and time.monotonic() >= say_at and said != (said := _progress(news)):
            workplace.output.write(f"Batch {news['id']}: {said}\n".encode())
            workplace.report()
            say_at = time.monotonic() + _PROGRESS_SECONDS
        time.sleep(_POLL_SECONDS)
        try:
            with workplace.guard.lock:
                workplace.guard.raise_if_stopped()
        except Failure:
            _stop(workplace)
            raise
    workplace.output.write("".join(f"{line}\n" for line in news.get("summary") or []).encode())
    if news["status"] != BatchStatus.DONE:
        raise Failure(Cause.ACCOUNTS, news["detail"] or f"its batch was {news['status']}", program="qfilestep")
