"""The steps that look after the firm's database and the inboxes."""

from collections.abc import Iterator

from pydantic import Field

from qjs_contracts.accounts import Identifier
from qjs_contracts.fields import Many, Name, Strict
from qjs_contracts.file_names import FileName
from qjs_contracts.steps.settings import MayFindNothing, StepSettings, Use


class Backup(Strict):
    """Where dumps go, and how many stay."""

    to: FileName = Field("backup", description="A named folder, or a folder inside one.")
    keep: int = Field(14, ge=1, le=100_000, description="How many of this job's dumps stay there.")
    connection: Name | None = Field(None, description="A PostgreSQL connection. By default, that of `accounts`.")


class BackupStep(StepSettings):
    """Dumps a database, reads the dump back, and then removes the oldest."""

    backup: Backup = Field(description="Where to.")

    def uses(self) -> Iterator[Use]:
        yield "folders", self.backup.to
        yield "connections", self.backup.connection

    @property
    def opens_accounts(self) -> bool:
        return self.backup.connection is None


class Pack(Strict):
    """Which tables are packed, and how."""

    tables: Many[Identifier] = Field([], description="By default, all.")
    full: bool = Field(False, description="Rewrites each table to give its space back, and locks it meanwhile.")
    connection: Name | None = Field(None, description="A PostgreSQL connection. By default, that of `accounts`.")


class PackStep(StepSettings):
    """Vacuums, analyzes and reindexes tables."""

    pack: Pack = Field(description="What to pack.")

    def uses(self) -> Iterator[Use]:
        yield "connections", self.pack.connection

    @property
    def opens_accounts(self) -> bool:
        return self.pack.connection is None


class ArchiveMail(Strict):
    """Which LAN mail leaves the inboxes."""

    days: int = Field(30, ge=0, le=36500, description="Mail that is older than this.")
    unread: bool = Field(False, description="Unread mail too.")


class ArchiveMailStep(MayFindNothing):
    """Moves old LAN mail to the archive."""

    archive_mail: ArchiveMail = Field(description="Which mail.")
