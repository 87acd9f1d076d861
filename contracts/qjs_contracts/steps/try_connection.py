"""The step that finds out whether a connection works."""

from collections.abc import Iterator

from pydantic import Field

from qjs_contracts.fields import Name, Strict
from qjs_contracts.steps.settings import StepSettings, Use


class ConnectionTrial(Strict):
    """Which connection is tried."""

    connection: Name = Field(description="A database, a mailbox, a file server or a web server.")
    must_work: bool = Field(True, description="`false`: a failure is only written in the output.")


class TryConnectionStep(StepSettings):
    """Signs in to a server, changes nothing there, and says how far it got."""

    try_connection: ConnectionTrial = Field(description="What to try.")

    def uses(self) -> Iterator[Use]:
        yield "connections", self.try_connection.connection
