"""One function for each kind of step. It returns when the step is done, and raises Failure when it is not."""

from collections.abc import Callable
from typing import Any

from qjs_executor.steps.command import run_command
from qjs_executor.steps.qfilestep import run_qfilestep
from qjs_executor.steps.shell import run_shell
from qjs_executor.workplace import Workplace

STEPS: dict[str, Callable[[dict[str, Any], Workplace], None]] = {
    "command": run_command,
    "shell": run_shell,
    "qfilestep": run_qfilestep,
}
