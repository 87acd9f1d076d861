"""What an expression can see."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement


@dataclass(frozen=True)
class Scope:
    """Either callback may raise Refused, which is reported at its place in the expression."""

    now: datetime  # naive: the installation's wall clock
    exact: bool = True
    # From a lower-cased table, or None, and column to an element of the reflected type. None without an account.
    column: Callable[[str | None, str], ColumnElement[Any]] | None = None
    # From a task's code to whether the account has such a task open.
    open_task: Callable[[ColumnElement[str]], ColumnElement[bool]] | None = None
