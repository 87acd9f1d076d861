"""Where a firm keeps its accounts."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from qjs_contracts.fields import Name, Strict

SYSTEM = "SYSTEM"


def _identifier(name: str) -> str:
    if not re.fullmatch(r"[^\W\d][\w$]{0,62}", name := name.strip()):
        raise ValueError(f'"{name[:80]}" cannot be the name of a table or a column')
    return name.lower()


Identifier = Annotated[str, AfterValidator(_identifier)]
"""Tables and columns match whatever their case."""


def parse_trigger(given: str) -> str:
    """`SYSTEM.NAME` or `TABLE.COLUMN`, in capitals. A name alone is one of SYSTEM."""
    if not re.fullmatch(r"([\w$]{1,63}\.)?[\w$-]{1,63}", name := given.strip().upper()):
        raise ValueError(
            f'"{given[:80]}" is not a trigger. Write SYSTEM.QFSNOWORK, or a field such as DLEGAL.COURTDATE'
        )
    return name if "." in name else f"{SYSTEM}.{name}"


def watched_field(trigger: str) -> tuple[str, str] | None:
    """The table and column whose change this trigger stands for."""
    table, _, column = trigger.partition(".")
    return None if table == SYSTEM else (table.lower(), column.lower())


Trigger = Annotated[str, AfterValidator(parse_trigger)]


class Notes(Strict):
    """The table that holds the notes of accounts."""

    table: Identifier = Field(description="Its name.")
    date: Identifier | None = Field(None, description="The column for a note's date, or date and time.")
    text: Identifier = Field(description="The column for its text.")
    also: dict[Identifier, str] = Field({}, description="Expressions for other columns of a new note.")


class Tasks(Strict):
    """The table that holds the tasks of accounts."""

    table: Identifier = Field(description="Its name.")
    code: Identifier = Field(description="The column for a task's code.")
    due: Identifier = Field(description="The column for its due date.")
    done: Identifier = Field(description="A logical column, or a date that is empty while the task is open.")
    also: dict[Identifier, str] = Field({}, description="Expressions for other columns of a new task.")


class Accounts(Strict):
    """Where the firm keeps its accounts. PostgreSQL only."""

    connection: Name = Field(description="Which of `connections` leads to the firm's database.")
    schema_: str | None = Field(
        None, alias="schema", max_length=63, description="Its schema, if not on the search path."
    )
    table: Identifier = Field(description="The table with one row for each account.")
    key: Identifier = Field(description="The column that names an account, there and in the other tables.")
    keys: dict[Identifier, Identifier] = Field({}, description="That column, for tables that call it something else.")
    selectors: dict[Identifier, str] = Field(
        {}, description="For a table with several rows an account: which one rules mean."
    )
    exact: bool = Field(True, description="`false` makes `=` match a prefix, as FoxPro's EXACT OFF does.")
    notes: Notes | None = Field(None, description="Needed by rules that add notes.")
    tasks: Tasks | None = Field(None, description="Needed by rules about tasks.")

    def key_of(self, table: str) -> str:
        return self.keys.get(table, self.key)
