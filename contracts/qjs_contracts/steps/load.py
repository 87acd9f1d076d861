"""The step that checks files and loads them into a table."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from qjs_contracts.accounts import Trigger, watched_field
from qjs_contracts.fields import Duration, Many, Name, Strict
from qjs_contracts.file_names import FileName
from qjs_contracts.formats import ColumnName, Reading, TableName
from qjs_contracts.recipients import Recipients
from qjs_contracts.steps.settings import MayFindNothing, Use

Mode = Literal[
    "insert_only",
    "insert_and_update",
    "insert_and_merge",
    "insert_and_replace",
    "update_only",
    "merge_only",
    "replace_only",
]


def _not_of_a_field(trigger: str) -> str:
    if watched_field(trigger):
        raise ValueError(f"{trigger} fires by itself when a load changes that field. Name a trigger of SYSTEM")
    return trigger


class FollowUp(Strict):
    """What follows each file that is loaded, once."""

    trigger: Annotated[Trigger, AfterValidator(_not_of_a_field)] | None = Field(
        None, description="Fired for the accounts whose rows were added or changed."
    )
    account: ColumnName | None = Field(None, description="The column that names them. By default, as in `accounts`.")
    jobs: Many[Name] = Field([], description="Asked for afterwards. A parameter called `file` gets the file's name.")


class Load(Reading):
    """Which files go into which table. Its keys for reading come before those of its format."""

    file: FileName | None = Field(
        None, description="In a named folder, with * and ?. With none, it takes uploads only."
    )
    connection: Name = Field(description="PostgreSQL, MariaDB or SQLite.")
    table: TableName = Field(description="Its name, or `schema.name`.")
    key: Many[ColumnName] = Field([], description="The columns that identify a row. By default, the primary key.")
    mode: Mode = Field("insert_and_update", description="What becomes of new rows, and of those that are there.")
    format: Name | None = Field(None, description="One of `formats`. By default, the table's columns are the format.")
    create: bool = Field(False, description="Creates the table if there is none.")
    dry_run: bool = Field(False, description="Checks and counts, and changes nothing.")
    again: bool = Field(False, description="Loads a file at every run, although it has been loaded before.")
    max_files: int = Field(100, ge=1, le=100_000, description="The most that one run loads. The rest wait.")
    settle: Duration = Field(timedelta(0), description="A file that has changed within this time waits.")
    archive: FileName | None = Field(None, description="The folder that loaded files are moved to.")
    rejected: FileName | None = Field(None, description="The folder that rejected files are moved to.")
    problems_to: Recipients = Field([], description="Mailed a file's sheet of problems, as its sender is.")
    follow_up: FollowUp | None = Field(None, description="Rules and jobs that follow.")


class LoadStep(MayFindNothing):
    """Checks files and loads them into a table: each once, in one transaction."""

    load: Load = Field(description="What to load.")

    def uses(self) -> Iterator[Use]:
        yield "connections", self.load.connection
        yield "formats", self.load.format
        for path in (self.load.file, self.load.archive, self.load.rejected, self.load.xsd):
            yield "folders", path
        for job in self.load.follow_up.jobs if self.load.follow_up else []:
            yield "jobs", job
