"""The steps that run a script, or act on each row of a query."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import Field, model_validator

from qjs_contracts.fields import Many, Name, Strict
from qjs_contracts.file_names import FileName, MailText
from qjs_contracts.recipients import Sender
from qjs_contracts.reports import Bound, Contents, Sql
from qjs_contracts.steps.settings import MayFindNothing, StepSettings, Use


class Script(Bound):
    """Statements that are carried out all or none."""

    connection: Name = Field(description="The database.")
    script: Sql | None = Field(None, description="Statements, with semicolons between. They take parameters as :NAME.")
    file: FileName | None = Field(None, description="In place of `script`: a UTF-8 file in a named folder.")
    transaction: bool = Field(True, description="`false` commits each statement by itself, as VACUUM needs.")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.script) == bool(self.file):
            raise ValueError("this needs either script or file")
        return self


class SqlStep(StepSettings):
    """Runs a script in one transaction. A failure names the statement and its line."""

    sql: Script = Field(description="What to run.")

    def uses(self) -> Iterator[Use]:
        yield "connections", self.sql.connection
        yield "folders", self.sql.file


class BulkMail(Contents):
    """A mail for each row of `recipients`. Its columns are :NAME in the other queries, and {NAME} in texts."""

    connection: Name = Field(description="The database.")
    recipients: Sql = Field(description="A SELECT with a row for each mail.")
    to: str = Field("email", description="Its column that holds the address, or several.")
    subject: MailText = Field(min_length=1, max_length=500, description="The subject.")
    message: MailText = Field("", description="The text.")
    footer: MailText | None = Field(None, description="In place of the mail connection's. Empty for none.")
    from_: Sender | None = Field(None, alias="from", description="In place of the mail connection's sender.")
    reply_to: Sender | None = Field(None, description="Where answers go.")
    only_if_rows: bool = Field(True, description="`false` also mails those for whom the query finds nothing.")
    bad_addresses: Literal["fail", "skip"] = Field(
        "fail", description="An empty or malformed address fails the step before any mail, or is listed and left out."
    )


class BulkMailStep(MayFindNothing):
    """Mails each recipient their own rows, once over all retries and resumes."""

    bulk_mail: BulkMail = Field(description="Who gets what.")

    def uses(self) -> Iterator[Use]:
        yield "connections", self.bulk_mail.connection


class RowTask(Strict):
    """A task for the row's account."""

    code: MailText = Field(min_length=1, description="Its code. It may hold {COLUMN}.")
    due: str = Field("date()", description="A column of the query, or an expression such as `date() + 3`.")


class RowEvents(Bound):
    """What each row of a query becomes."""

    name: str = Field(
        pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$",
        description="The job remembers its rows under this name, and it ends the routing key.",
    )
    connection: Name = Field(description="The database.")
    query: Sql = Field(description="One SELECT, run read-only.")
    key: Many[str] = Field(min_length=1, description="The columns that tell one occurrence from another.")
    account: str | None = Field(None, description="The column with the account. By default, the key of `accounts`.")
    note: MailText | None = Field(None, description="A note for the account. It may hold {COLUMN}.")
    task: RowTask | None = Field(None, description="A task for the account.")
    publish: bool = Field(False, description="Publishes the row as a RowFound event.")

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not (self.note or self.task or self.publish):
            raise ValueError("this needs note, task or publish")
        return self


class EventsStep(MayFindNothing):
    """Turns each row into a note, a task or an event on the broker, once over all runs."""

    events: RowEvents = Field(description="The query, and what follows from it.")

    def uses(self) -> Iterator[Use]:
        yield "connections", self.events.connection

    @property
    def opens_accounts(self) -> bool:
        return self.events.note is not None or self.events.task is not None
