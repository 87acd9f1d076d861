"""The `command` step."""

from typing import Any

from qjs_executor.workplace import Workplace, exit_failure


def run_command(step: dict[str, Any], workplace: Workplace) -> None:
    arguments = list(map(workplace.fill, step["command"]))
    if code := workplace.run_program(step, arguments, workplace.environment(step)):
        raise exit_failure(arguments[0], code)
