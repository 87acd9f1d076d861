"""Running a step in a fork of its slot.

So its libraries and its memory go when it ends, and it is stopped as a command is. The slot passes its calls to the
executor.
"""

import importlib
import os
import signal
import socket
import sys
import tempfile
import traceback
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from qjs_contracts.refusal import Refused
from qjs_contracts.statuses import Cause
from qjs_contracts.steps import defaults
from qjs_executor.guard import Failure
from qjs_executor.process_tree import USUAL_SCHEDULING
from qjs_executor.site import NOTHING_TO_DO, Site
from qjs_executor.wire import Unpacker, pack
from qjs_executor.workplace import Workplace, exit_failure
from qjs_infra.scratch import scratch_folder


def _outcome(kind: str, site: Site) -> dict[str, Any]:
    try:
        settings = site.call("definitions.settings", step=site.step)
        result = importlib.import_module(f"qjs_executor.steps.{kind}").run(settings, site)
    except (Refused, Failure) as error:
        return {"failure": str(error), "line": getattr(error, "line", None)}
    except OSError as error:
        return {
            "failure": f"{error.filename}: {error.strerror}" if error.filename else str(error) or type(error).__name__
        }
    except Exception as error:
        traceback.print_exc()
        return {"failure": f"{type(error).__name__}: {error}"}
    return {"facts": site.facts, "nothing": result == NOTHING_TO_DO}


def _be_the_step(
    kind: str, step: dict[str, Any], workplace: Workplace, link: socket.socket, lifeline: int, scratch: Path
) -> None:
    try:
        os.setsid()
        if USUAL_SCHEDULING:
            os.sched_setscheduler(0, *USUAL_SCHEDULING["scheduler"])
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        # Unwinds the step, so that its drafts are removed and its transactions rolled back.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
        for target in (1, 2):
            os.dup2(workplace.output_pipe, target)
        for kept, next_kept in pairwise(sorted((2, link.fileno(), lifeline, 1024))):
            os.closerange(kept + 1, next_kept)
        os.environ.update(workplace.environment(step), TMPDIR=(folder := str(scratch)))
        tempfile.tempdir = folder
        site = Site(workplace, link, scratch)
        outcome = _outcome(kind, site)
        sys.stdout.flush()
        link.sendall(pack({"outcome": outcome}))
        os._exit(0)
    finally:
        os._exit(1)


def run_forked(kind: str, step: dict[str, Any], workplace: Workplace) -> dict[str, Any]:
    """Returns what there is to add to the step's entry in the history."""
    scratch = (tidying := ExitStack()).enter_context(scratch_folder())
    ours, its = socket.socketpair()
    unpacker, outcome = Unpacker(), dict[str, Any]()

    def start(lifeline: int) -> int:
        if not (pid := os.fork()):
            _be_the_step(kind, step, workplace, its, lifeline, scratch)
        return pid

    def from_the_step() -> None:
        for message in unpacker.feed(ours.recv(1 << 20)):
            if "outcome" in message:
                outcome.update(message["outcome"])
            else:
                workplace.link.call(message)

    def from_the_executor() -> None:
        for reply in workplace.link.replies():
            if isinstance(result := reply.get("result"), dict) and "secrets" in result:
                workplace.masker.add(result["secrets"])
            with suppress(TimeoutError):  # the step was stopped before it had read its answer
                ours.sendall(pack(reply))

    ours.settimeout(5)
    try:
        code = workplace.run_child(
            step, kind, start, {ours.fileno(): from_the_step, workplace.link.fileno(): from_the_executor}
        )
    finally:
        ours.close()
        its.close()
        tidying.close()
    if not outcome:
        raise exit_failure(kind, code or 1)
    if "failure" in outcome:
        raise Failure(Cause.STEP, outcome["failure"], program=kind, line=outcome.get("line"))
    if outcome["nothing"] and step.get("if_nothing") == "fail":
        raise Failure(Cause.STEP, "it found nothing to do", program=kind)
    facts: dict[str, Any] = outcome["facts"]
    return facts | ({"nothing": step.get("if_nothing", defaults.IF_NOTHING)} if outcome["nothing"] else {})
