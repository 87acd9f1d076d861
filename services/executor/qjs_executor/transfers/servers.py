"""What a file server can do, whichever protocol it speaks."""

import errno
import posixpath
import ssl
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

from qjs_contracts.refusal import Refused
from qjs_executor.transfers.local_files import Entry
from qjs_infra.trust import trusting


class FileServer(Protocol):
    """Each raises `FileTrouble` when the server refuses, and OSError when the connection fails."""

    def entries(self, folder: str, pattern: str) -> list[Entry]: ...
    def entry(self, path: str) -> Entry | None: ...
    def entries_at(self, paths: Sequence[str]) -> list[Entry | None]: ...
    def read(self, files: Sequence[tuple[str, int]]) -> Iterator[Iterable[bytes]]:
        """The content of each, by its path and size. Several at once must be small ones, since they may be read ahead."""

    def write(self, source: Path, path: str) -> None: ...
    def rename(self, path: str, to: str, *, replace: bool = False) -> None: ...
    def remove(self, path: str) -> None: ...
    def make_folder(self, path: str) -> None: ...
    def close(self) -> None: ...


def tls_context(given: dict[str, Any]) -> ssl.SSLContext:
    try:
        return trusting(given.get("ca_file"))
    except OSError as error:
        raise Refused(f"its ca_file, {given['ca_file']}, cannot be read: {error.strerror}") from None


def address_of(given: dict[str, Any], folder: str = "") -> str:
    """With no password, for people and for receipts."""
    port = f":{given['port']}" if given["port"] else ""
    return f"{given['scheme']}://{given['user']}@{given['host']}{port}/{folder.lstrip('/')}"


def remote_folder(given: dict[str, Any], *below: str) -> str:
    """A URL's path is a full one, unless it begins with /~/ for the user's home."""
    path = given["path"]
    base = f".{path[2:]}" if f"{path}/".startswith("/~/") else path or "."
    return posixpath.normpath(posixpath.join(base, *below))


@contextmanager
def speaking_of(name: str, *errors: type[Exception]) -> Iterator[None]:
    """A failure of the connection, said with its name."""
    failures: tuple[type[Exception], ...] = (OSError, EOFError, *errors)
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        hint = "If its authority is a private one, name that under ca_file"
        raise Refused(
            f'the connection "{name}": its certificate is not trusted ({error.verify_message}). {hint}'
        ) from None
    except failures as error:
        if isinstance(error, OSError) and (error.filename or error.errno in (errno.ENOSPC, errno.EDQUOT)):
            raise
        silent = "no answer in time" if isinstance(error, TimeoutError) else "the server has closed it"
        raise Refused(f'the connection "{name}" failed: {str(error) or silent}') from None


@contextmanager
def open_server(name: str, given: dict[str, Any]) -> Iterator[FileServer]:
    server: FileServer
    if given["scheme"] not in ("sftp", "ftps", "ftp") or not given["host"]:
        raise Refused(f'the connection "{name}" is not one like sftp://user@host, ftps://user@host or ftp://user@host')
    with speaking_of(name):
        if given["scheme"] == "sftp":
            from qjs_executor.transfers.sftp import Sftp

            server = Sftp(given)
        else:
            from qjs_executor.transfers.ftp import Ftp

            server = Ftp(given)
        with closing(server):
            yield server
