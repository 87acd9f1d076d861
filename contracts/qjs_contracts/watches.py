"""Watched folders: the job key, and when what is in a folder calls for a run."""

import re
from collections.abc import Sequence
from collections.abc import Set as AbstractSet
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field, field_validator

from qjs_contracts.fields import Duration, Strict, VariableName, short_for
from qjs_contracts.paths import is_expression
from qjs_contracts.steps.transfers import SETTLE, MostFiles, Settle


class Watch(Strict):
    """Starts the job when a file has settled. The job's machine looks, so a network share will do."""

    files: str = Field(min_length=1, description="In a named folder, with * and ? in the last part.")
    param: VariableName | None = Field(
        None, description="Makes a run for each file, with its full path in this parameter of the job."
    )
    set_aside: str | None = Field(None, description="A folder for the files that no job watches for.")
    max_files: MostFiles = 100
    settle: Settle = SETTLE
    every: Duration = Field(timedelta(seconds=1), description="How often the folder is looked at.")

    @field_validator("files", "set_aside")
    @classmethod
    def _is_plain(cls, name: str) -> str:
        if is_expression(name) or "{" in name:
            raise ValueError("a watch takes a plain path, with no expression or parameter")
        if re.search(r"[*?].*[\\/]", name):
            raise ValueError("* and ? can only be in the last part of a watched path")
        return name


WatchOrFiles = Annotated[Watch, short_for("files", Watch)]
Outcome = Literal["done", "failed", "undone"]
"""Of a watch's last run: `undone` if it was skipped, or failed and the job has since been released."""


def still_dealt_with(
    seen: AbstractSet[str], offered: Sequence[str], outcome: Outcome | None, present: AbstractSet[str]
) -> set[str]:
    """Which files need no run. `offered` are those of the last run, and `outcome` is None if that was judged before."""
    # A run that took some of its files away and left others has met its limit on files.
    cut_short = outcome == "done" and not present >= set(offered)
    again = offered if outcome == "undone" or cut_short else ()
    return set(seen & present).difference(again)
