"""What a slot asks of the system for its job's processes: above all to end them, however they detached themselves."""

import fcntl
import os
import signal
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

_PR_SET_CHILD_SUBREAPER = 36
_GIVE_UP_SECONDS = 5  # on a process that belongs to another user, or hangs in the kernel

USUAL_SCHEDULING: dict[str, Any] = {}
"""The options of posix_spawn that undo `stop_preempting` for a job."""


def adopt_orphans() -> None:
    """Have this process, not init, inherit its descendants' orphans. Elsewhere than Linux, a daemon can escape."""
    if sys.platform == "linux":
        import ctypes

        if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
            raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def stop_preempting() -> None:
    """When this thread is woken, it waits for a free core. In a burst, each interruption costs more than it saves."""
    with suppress(OSError):
        if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
            USUAL_SCHEDULING["scheduler"] = os.SCHED_OTHER, os.sched_param(0)


def tie_to_this_process(group: int, lifeline: int) -> None:
    """Have Linux kill a process group when this process dies, even if nobody is left to do so.

    `lifeline` is the reading end of a pipe. The group has inherited it, and only this process has the other end.
    """
    if sys.platform == "linux":
        with suppress(ProcessLookupError):
            fcntl.fcntl(lifeline, fcntl.F_SETOWN, -group)
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _signal_descendants(number: int, spare: Collection[int]) -> tuple[set[int], bool]:
    """Returns the descendants, and whether any of them was still alive."""
    import psutil

    found, alive = set(psutil.Process().children(recursive=True)), False
    for pid in spare:
        with suppress(psutil.Error):
            kept = psutil.Process(pid)
            found -= {kept, *kept.children(recursive=True)}
    for process in found:
        with suppress(psutil.Error):
            alive |= process.status() != psutil.STATUS_ZOMBIE
            process.send_signal(number)
    return {process.pid for process in found}, alive


def end_descendants(grace: float = 0, spare: Collection[int] = ()) -> set[int]:
    """SIGTERM, then after `grace` seconds SIGKILL until none is left. Returns their ids, for the caller to reap."""
    ended: set[int] = set()
    began = time.monotonic()
    number: int = signal.SIGTERM if grace else signal.SIGKILL
    while True:
        found, alive = _signal_descendants(number, spare)
        ended |= found
        waited = time.monotonic() - began
        if number == signal.SIGKILL and (not alive or waited > grace + _GIVE_UP_SECONDS):
            return ended
        number = 0 if alive and waited < grace else signal.SIGKILL
        time.sleep(0.02 if alive else 0)


def reap(wanted: int | None = None) -> tuple[int | None, bool]:
    """Collect the children that have ended. Returns the exit code of `wanted`, and whether any child remains."""
    code = None
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == wanted:
                code = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return code, False
    return code, True
