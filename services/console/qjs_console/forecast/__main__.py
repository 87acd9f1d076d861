"""The process that works out one forecast: the present on standard input, and the forecast on standard output.

A thread would hold the interpreter's lock against the pages, and leave its memory behind.
"""

import gc
import sys

from pydantic_core import from_json, to_json

from qjs_console.forecast.simulation import Night
from qjs_console.forecast.summary import Summary, is_missing


def main() -> None:
    gc.disable()  # nearly all that it makes is needed to the end
    present = from_json(sys.stdin.buffer.read())
    night, dispatched = Night(present), present["dispatched"]
    del present
    night.play()
    summary = Summary(night)
    # Each row stays text until a page shows it.
    rows = [
        (row.machine.lower(), row.job.casefold(), bool(row.waits_for), is_missing(row), row.model_dump_json())
        for row in summary.rows
    ]
    sys.stdout.buffer.write(to_json({"outlook": summary.outlook(dispatched), "rows": rows}))


if __name__ == "__main__":
    main()
