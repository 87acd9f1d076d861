"""The `shell` step."""

import os
import re
import signal
from contextlib import suppress
from typing import Any

from qjs_contracts.placeholders import fill_script
from qjs_contracts.steps import defaults
from qjs_executor.workplace import Workplace, exit_failure

_REPORT_FILE = 97
_BROKEN_PIPE = 128 + signal.SIGPIPE

# `set -e -o pipefail`, which also reports the failing line, and forgives the broken pipe of `yes | head`: a pipeline
# whose last command succeeded and whose others only lost their reader. To forgive it, the trap turns -e off until the
# next command, and keeps a subshell that ends there from passing the status on.
_ON_ERROR = rf"""
_qjs_status=$? _qjs_line=$LINENO _qjs_parts="${{PIPESTATUS[*]}}"; if [[ $- != *e* ]]; then :;
elif [[ $_qjs_parts =~ ^((0|{_BROKEN_PIPE})\ )+0$ && $_qjs_status == {_BROKEN_PIPE} ]]; then
  echo forgiven 2>/dev/null >&{_REPORT_FILE} || :; set +e; _qjs_command=$BASH_COMMAND;
  ((BASH_SUBSHELL)) && [[ -z $(trap -p EXIT) ]] && trap "((\$? != {_BROKEN_PIPE})) || exit 0" EXIT;
  trap "[[ \$BASH_COMMAND == \"\$_qjs_command\" ]] || {{ set -e; trap - DEBUG; }}" DEBUG;
else echo "$_qjs_line $_qjs_status" 2>/dev/null >&{_REPORT_FILE} || :; fi
"""
# All on the script's first line, so that bash's line numbers are the writer's.
_STRICT = f"set -eE -o pipefail; shopt -s inherit_errexit; trap '{' '.join(_ON_ERROR.split())}' ERR; "


def run_shell(step: dict[str, Any], workplace: Workplace) -> None:
    environment = workplace.environment(step)
    secrets: dict[str, str] = {}

    def as_variable(kind: str, name: str) -> str:
        variable = f"QJS_PARAM_{name.upper()}"
        if kind == "secret":
            variable = secrets.setdefault(name, f"QJS_SECRET_{len(secrets) + 1}")
            environment[variable] = workplace.value(kind, name)
        return variable

    script = (_STRICT if step.get("strict", defaults.STRICT) else "") + fill_script(step["shell"], as_variable)
    read, write = os.pipe()
    try:
        for end in (read, write):
            os.set_blocking(end, False)
        code = workplace.run_program(step, ["bash", "-c", script, "script"], environment, {_REPORT_FILE: write})
        reports = b""
        with suppress(BlockingIOError):
            reports = os.read(read, 65536)
    finally:
        os.close(read)
        os.close(write)
    last = re.search(rb"(\d{1,6}) (\d{1,3})\n$", reports[-20:])
    line = int(last[1]) if last and int(last[2]) == code else None
    if code and not (code == _BROKEN_PIPE and reports.endswith(b"forgiven\n")):
        raise exit_failure("bash" if line or code < 0 else "the script", code, line)
