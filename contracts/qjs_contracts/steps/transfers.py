"""The steps that bring files in from other servers, and send them out."""

import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from qjs_contracts.fields import Duration, Many, Name, Strict, problem_at
from qjs_contracts.file_names import FileName
from qjs_contracts.steps.settings import MayFindNothing, Use

SETTLE = timedelta(seconds=5)
Settle = Annotated[Duration, Field(description="A file that changes within this time is still being written.")]
MostFiles = Annotated[int, Field(ge=1, le=100_000, description="The most that one run takes, oldest first.")]


class _Moving(Strict):
    connection: Name = Field(description="Which of `connections` leads to the server.")
    after: Literal["keep", "delete", "archive"] = Field(
        "keep", description="What becomes of the original once the copy is safe. `archive` alone implies archive."
    )
    archive: FileName | None = Field(None, description="The folder that originals are moved to, on their own side.")
    max_files: MostFiles = 100

    @model_validator(mode="after")
    def _knows_its_archive(self) -> Self:
        if self.archive and "after" not in self.model_fields_set:
            self.after = "archive"
        if self.after == "archive" and not self.archive:
            raise problem_at("after", "name the folder under archive")
        if self.archive and self.after != "archive":
            raise problem_at("after", f"this says {self.after}, and yet there is an archive. Remove one of them")
        return self


class _Fetching(_Moving):
    to: FileName = Field(description="Where the files go: a named folder, or one inside it.")
    if_exists: Literal["keep_both", "replace"] = Field(
        "keep_both", description="With `keep_both`, an earlier file of that name gets its time added to its name."
    )
    max_unzipped_mb: int = Field(1024, ge=1, le=100_000, description="A zip that holds more is set aside.")

    def uses(self) -> Iterator[Use]:
        yield "connections", self.connection
        yield "folders", self.to


class Download(_Fetching):
    """Files from an SFTP, FTPS or FTP server. Each is taken once, and appears whole."""

    files: FileName = Field("*", description="Below the connection's folder, with * and ? in the last part.")
    unzip: bool = Field(False, description="Puts what a zip holds in its place, whatever the zip is called.")
    settle: Settle = SETTLE


class Upload(_Moving):
    """Files for an SFTP, FTPS or FTP server. Each is sent once, and appears whole."""

    files: FileName | None = Field(None, description="Files in a named folder, with * and ?.")
    run_files: str | None = Field(None, description="Instead, files of this run, such as reports: a name with * and ?.")
    to: FileName | None = Field(None, description="A folder below the connection's.")
    if_exists: Literal["fail", "replace"] = Field("fail", description="When the server has a file of that name.")
    settle: Settle = SETTLE

    @model_validator(mode="after")
    def _has_files(self) -> Self:
        if bool(self.files) == bool(self.run_files):
            raise ValueError("an upload has either files or run_files")
        if self.run_files and self.after != "keep":
            raise problem_at("run_files", "the files of a run stay with it, so after and archive do not apply")
        return self

    def uses(self) -> Iterator[Use]:
        yield from (("connections", self.connection), ("folders", self.files), ("folders", self.archive))


def _sender(given: str) -> str:
    sender = given.strip().lower()
    if not re.fullmatch(r"\*|[^\s@<>,;]*@[^\s@<>,;]+", sender):
        raise ValueError(f'"{given}" is not a sender. Write an address, *@example.com for a domain, or * for anyone')
    return f"*{sender}" if sender.startswith("@") else sender


class FetchMail(_Fetching):
    """The attachments of mail in an IMAP or POP3 mailbox. Each mail is taken once."""

    senders: Many[Annotated[str, AfterValidator(_sender)]] = Field(
        min_length=1, description="Whose mail is taken: addresses, `*@example.com`, or `*` for anyone."
    )
    files: Many[str] = Field(
        ["*"], min_length=1, description="Which attachments, or files in their zips, with * and ?."
    )
    unzip: bool = Field(True, description="Puts what a zip holds in its place, whatever the zip is called.")
    max_mail_mb: int = Field(64, ge=1, le=500, description="A larger mail is left in the mailbox, and reported.")


class Transfer(Strict):
    """What `do ftpnauto with "DOWNLOAD", "CODE"`, or with "UPLOAD", does for a code."""

    download: Download | None = Field(None, description="For DOWNLOAD.")
    upload: Upload | None = Field(None, description="For UPLOAD.")

    @model_validator(mode="after")
    def _goes_some_way(self) -> Self:
        if not (self.download or self.upload):
            raise ValueError("a transfer needs download, upload or both")
        return self

    def uses(self) -> Iterator[Use]:
        return (use for way in (self.download, self.upload) if way for use in way.uses())


class CodedTransfer(Strict):
    """One way of an entry under `transfers`."""

    code: str = Field(min_length=1, description="The entry's name.")
    direction: Literal["download", "upload"] = Field(description="Which of its ways.")


class DownloadStep(MayFindNothing):
    """Fetches files from a server."""

    download: Download = Field(description="From where, and to where.")

    def uses(self) -> Iterator[Use]:
        return self.download.uses()


class UploadStep(MayFindNothing):
    """Sends files to a server."""

    upload: Upload = Field(description="From where, and to where.")

    def uses(self) -> Iterator[Use]:
        return self.upload.uses()


class FetchMailStep(MayFindNothing):
    """Saves the attachments of incoming mail."""

    fetch_mail: FetchMail = Field(description="From where, and to where.")

    def uses(self) -> Iterator[Use]:
        return self.fetch_mail.uses()


class TransferStep(MayFindNothing):
    """Downloads or uploads as an entry under `transfers` says. `do ftpnauto` stands for this."""

    transfer: CodedTransfer = Field(description="Which entry, and which way.")

    def uses(self) -> Iterator[Use]:
        yield "transfers", self.transfer.code
