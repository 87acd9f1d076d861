"""Services as forks of the supervisor. They share its libraries, which makes them smaller and quicker to start."""

import atexit
import gc
import importlib
import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NoReturn

from setproctitle import setproctitle
from typer.main import get_command

from qjs_cli.main import app, main
from qjs_infra.embedded.programs import Program

_HANDLED = (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


@cache
def _load_what_all_need() -> Callable[..., object]:
    """Returns the `qjs` command, built once for all the forks."""
    # A collection would leave holes in the pages, and a fork that fills one no longer shares that page.
    gc.disable()
    for module in ("uvloop", "sqlalchemy.dialects.postgresql.asyncpg", "qjs_infra.service", "qjs_infra.state"):
        importlib.import_module(module)
    from qjs_contracts.configuration import Configuration
    from qjs_contracts.jobs import Job

    for model in (Configuration, Job):
        model.model_rebuild()
    command = get_command(app)
    gc.freeze()
    gc.enable()
    return command


@dataclass
class _Fork:
    pid: int
    code: int | None = None

    def poll(self) -> int | None:
        if self.code is None and (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
            self.code = os.waitstatus_to_exitcode(ended[1])
        return self.code


class Forked(Program):
    """Its arguments are those of the `qjs` command."""

    def start(self, log: Path) -> _Fork:
        _load_what_all_need()
        # Until the fork has its own handlers, a signal to it would be taken for one to the supervisor.
        signal.pthread_sigmask(signal.SIG_BLOCK, _HANDLED)
        try:
            return _Fork(os.fork() or self._serve(log))
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _HANDLED)

    def _serve(self, log: Path) -> NoReturn:
        code = 1
        try:
            os.setsid()
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            for stream in (1, 2):
                os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666), stream)
            signal.set_wakeup_fd(-1)
            os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # the supervisor's lock among them
            for number in _HANDLED:
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _HANDLED)
            os.chdir("/")
            setproctitle(" ".join(self.arguments))
            os.environ.update(self.environment)
            sys.argv = self.arguments
            main(_load_what_all_need())
        except SystemExit as end:
            code = end.code if isinstance(end.code, int) else int(end.code is not None)
        except BaseException:
            traceback.print_exc()
        finally:
            # A plain exit would unwind into the supervisor's code. The log's last lines are written by an exit handler.
            with suppress(BaseException):
                atexit._run_exitfuncs()
                sys.stderr.flush()
            os._exit(code)
