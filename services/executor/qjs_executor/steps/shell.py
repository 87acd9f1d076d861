"""The `shell` step."""

import os
import re
import signal
from contextlib import suppress
from typing import Any

from qjs_contracts.placeholders import fill
from qjs_executor.workplace import Workplace, exit_failure

_REPORT_FILE = 97
_BROKEN_PIPE = 128 + signal.SIGPIPE

# `set -e -o pipefail`, which also reports the failing line, and forgives the broken pipe of `yes | head`. To forgive
# it the trap has to turn -e off, so from then on it does the exiting itself. All on the script's first line, so
# that bash's line numbers are the writer's.
_STRICT = (
    "set -eE -o pipefail; trap '_qjs_status=$? _qjs_line=$LINENO; if [[ $- == *e* || ${_qjs_strict-} ]]; then"
    f' echo "$_qjs_line $_qjs_status" 2>/dev/null >&{_REPORT_FILE} || :;'
    f" if ((_qjs_status == {_BROKEN_PIPE})); then _qjs_strict=1; set +e; else exit $_qjs_status; fi; fi' ERR; "
)


def run_shell(step: dict[str, Any], workplace: Workplace) -> None:
    environment = workplace.environment(step)
    secrets: dict[str, str] = {}

    def as_variable(kind: str, name: str) -> str:
        """A value reaches the script as a variable, so it is never read as code."""
        variable = f"QJS_PARAM_{name.upper()}"
        if kind == "secret":
            variable = secrets.setdefault(name, f"QJS_SECRET_{len(secrets) + 1}")
            environment[variable] = workplace.value(kind, name)
        return f"${{{variable}}}"

    script = (_STRICT if step.get("strict", True) else "") + fill(step["shell"], as_variable)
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
    if code and not (line and code == _BROKEN_PIPE):
        raise exit_failure("bash" if line or code < 0 else "the script", code, line)
