"""An FTP server, over TLS unless its connection says otherwise."""

import ftplib
import posixpath
import socket
import ssl
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from qjs_contracts.usual_ports import IMPLICIT_FTPS_PORT, USUAL_PORTS
from qjs_executor.transfers.local_files import Entry, is_wanted, safe_name
from qjs_executor.transfers.route import SILENCE_SECONDS, FileTrouble
from qjs_executor.transfers.servers import tls_context

_BLOCK = 1 << 18
_UNKNOWN_COMMAND = ("500", "501", "502", "504")


# The client is told Latin-1, which passes every byte, so that one oddly spelled name cannot spoil a listing.
def _to_wire(text: str) -> str:
    return text.encode(errors="surrogateescape").decode("latin-1")


def _from_wire(text: str) -> str:
    return text.encode("latin-1").decode(errors="surrogateescape")


class _Client(ftplib.FTP_TLS):
    implicit = False

    def getresp(self) -> str:
        if self.implicit and self.sock and not isinstance(self.sock, ssl.SSLSocket):
            self.sock = self.context.wrap_socket(self.sock, server_hostname=self.host)
            self.file = self.sock.makefile("r", encoding=self.encoding)
        return super().getresp()

    def ntransfercmd(self, cmd: str, rest: int | str | None = None) -> tuple[socket.socket, int | None]:
        """Most servers insist that data goes over the TLS session of the commands."""
        data, size = ftplib.FTP.ntransfercmd(self, cmd, rest)
        if isinstance(self.sock, ssl.SSLSocket):
            data = self.context.wrap_socket(data, server_hostname=self.host, session=self.sock.session)
        return data, size


@contextmanager
def _about(path: str) -> Iterator[None]:
    try:
        yield
    except ftplib.Error as error:
        if str(error).startswith(("45", "55")):
            raise FileTrouble(f"{safe_name(path)} on the server: {error}") from None
        raise ConnectionError(str(error)) from None


class Ftp:
    def __init__(self, given: dict[str, Any]) -> None:
        self._ftp = ftp = _Client(context=tls_context(given), timeout=SILENCE_SECONDS, encoding="latin-1")
        ftp.implicit = given["url"].lower().startswith("ftps+implicit:") or given["port"] == IMPLICIT_FTPS_PORT
        self._has_mlsd = True
        try:
            ftp.connect(given["host"], given["port"] or (IMPLICIT_FTPS_PORT if ftp.implicit else USUAL_PORTS["ftp"]))
            if not ftp.implicit and (given["scheme"] == "ftps" or given.get("tls") != "off"):
                self._secure(insist=given["scheme"] == "ftps")
            ftp.login(_to_wire(given["user"]), _to_wire(given["password"]), secure=False)
            if isinstance(ftp.sock, ssl.SSLSocket):
                ftp.prot_p()
            with suppress(ftplib.error_perm):
                ftp.sendcmd("OPTS UTF8 ON")
        except ftplib.Error as error:
            raise ConnectionError(str(error)) from None

    def _secure(self, *, insist: bool) -> None:
        try:
            self._ftp.auth()
        except (ftplib.error_perm, ftplib.error_temp):
            if insist or not (self._ftp.sock and ip_address(self._ftp.sock.getpeername()[0]).is_loopback):
                way_out = "To send the password and the files in the clear, use ftp:// with tls: off"
                raise ConnectionError(f"the server offers no TLS. {way_out}") from None

    def entries(self, folder: str, pattern: str) -> list[Entry]:
        with _about(folder):
            if self._has_mlsd:
                try:
                    listed = [(_from_wire(name), facts) for name, facts in self._ftp.mlsd(_to_wire(folder))]
                except ftplib.error_perm as error:
                    if not str(error).startswith(_UNKNOWN_COMMAND):
                        raise
                    self._has_mlsd = False
                else:
                    return [
                        Entry(facts.get("modify", "")[:14], name, int(facts.get("size", 0)))
                        for name, facts in listed
                        if facts.get("type", "").lower() == "file" and "/" not in name and is_wanted(name, pattern)
                    ]
            names = [posixpath.basename(_from_wire(name)) for name in self._names(folder)]
        return [one for name in names if is_wanted(name, pattern) and (one := self.entry(f"{folder}/{name}"))]

    def _names(self, folder: str) -> list[str]:
        # From inside it, since servers answer NLST alike for an empty folder and for a missing one.
        home = self._ftp.pwd()
        self._ftp.cwd(_to_wire(folder))
        try:
            return self._ftp.nlst()
        except (ftplib.error_perm, ftplib.error_temp) as error:
            if str(error).startswith(("450", "550")):
                return []
            raise
        finally:
            self._ftp.cwd(home)

    def entry(self, path: str) -> Entry | None:
        with _about(path):
            self._ftp.voidcmd("TYPE I")
            try:
                size = self._ftp.size(_to_wire(path))
            except ftplib.error_perm as error:
                if str(error).startswith("550"):
                    return None
                raise
            try:
                modified = self._ftp.voidcmd(f"MDTM {_to_wire(path)}")[4:].strip()[:14]
            except ftplib.error_perm:
                modified = ""
        return Entry(modified, posixpath.basename(path), size or 0)

    def entries_at(self, paths: Sequence[str]) -> list[Entry | None]:
        return list(map(self.entry, paths))

    def read(self, files: Sequence[tuple[str, int]]) -> Iterator[Iterable[bytes]]:
        return (self._pieces(path) for path, _ in files)

    def _pieces(self, path: str) -> Iterator[bytes]:
        with _about(path):
            self._ftp.voidcmd("TYPE I")
            with self._ftp.transfercmd(f"RETR {_to_wire(path)}") as data:
                yield from iter(lambda: data.recv(_BLOCK), b"")
                if isinstance(data, ssl.SSLSocket):
                    with suppress(OSError):  # some just hang up; the size is checked anyway
                        data.unwrap()
            self._ftp.voidresp()

    def write(self, source: Path, path: str) -> None:
        with _about(path), source.open("rb") as file:
            self._ftp.storbinary(f"STOR {_to_wire(path)}", file, _BLOCK)

    def rename(self, path: str, to: str, *, replace: bool = False) -> None:
        try:
            with _about(to):
                self._ftp.rename(_to_wire(path), _to_wire(to))
        except FileTrouble:
            # Servers on Windows rename over nothing.
            if not (replace and self.entry(to) and self.entry(path)):
                raise
            self.remove(to)
            self.rename(path, to)

    def remove(self, path: str) -> None:
        with _about(path):
            self._ftp.delete(_to_wire(path))

    def make_folder(self, path: str) -> None:
        parts = path.split("/")
        for end in range(1, len(parts) + 1):
            if parts[end - 1] not in ("", ".", ".."):
                # "It exists" has no answer of its own. Any other refusal shows when the folder is used.
                with _about(path), suppress(ftplib.error_perm):
                    self._ftp.mkd(_to_wire("/".join(parts[:end])))

    def close(self) -> None:
        with suppress(*ftplib.all_errors):
            self._ftp.putcmd("QUIT")
        self._ftp.close()
