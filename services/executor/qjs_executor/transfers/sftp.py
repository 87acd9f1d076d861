"""An SFTP server, known by its host key."""

import asyncio
import posixpath
import re
import stat
from collections import deque
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import asyncssh

from qjs_contracts.usual_ports import USUAL_PORTS
from qjs_executor.transfers.local_files import Entry, is_wanted, safe_name
from qjs_executor.transfers.route import SILENCE_SECONDS, FileTrouble

T = TypeVar("T")
_IN_FLIGHT_BYTES = 8 << 20
_MOST_REQUESTS, _MOST_OPEN_FILES = 64, 16
# First those that the processor does itself.
_CIPHERS = "^aes128-gcm@openssh.com,aes256-gcm@openssh.com,aes128-ctr,aes256-ctr"
_PUBLIC_KEY = re.compile(r"(?:ssh|ecdsa)-\S+\s+AAAA\S+")
_CONNECTION_GONE = (asyncssh.SFTPConnectionLost, asyncssh.SFTPNoConnection, asyncssh.SFTPBadMessage)


class _Witness(asyncssh.SSHClient):
    """Trusts no key beyond those that were defined, and notes what was shown instead."""

    shown: asyncssh.SSHKey | None = None

    def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        self.shown = key
        return False


def _untrusted(shown: asyncssh.SSHKey | None, defined: bool) -> ConnectionError:
    why = "the server's key is not the one under host_key" if defined else "it has no host_key"
    if shown is None:
        return ConnectionError(why)
    key = shown.export_public_key().decode().strip()
    check = f"Ask the server's owner whether its fingerprint is {shown.get_fingerprint()}"
    return ConnectionError(f'{why}. {check}, and if so, define host_key: "{key}"')


async def _connect(given: dict[str, Any]) -> tuple[asyncssh.SSHClientConnection, asyncssh.SFTPClient]:
    try:
        trusted = [asyncssh.import_public_key(key) for key in _PUBLIC_KEY.findall(given.get("host_key", ""))]
    except ValueError as error:
        raise ConnectionError(f"its host_key is not a public key like ssh-ed25519 AAAA...: {error}") from None
    try:
        private = given.get("private_key")
        own = [asyncssh.import_private_key(f"{private.strip()}\n", given["password"] or None)] if private else None
    except ValueError as error:
        raise ConnectionError(f"its private_key cannot be read: {error}") from None
    witness = _Witness()
    try:
        # Nothing of the executor user's own ~/.ssh is used.
        connection = await asyncssh.connect(
            given["host"],
            given["port"] or USUAL_PORTS["sftp"],
            username=given["user"],
            password=given["password"] or None,
            client_keys=own,
            client_factory=lambda: witness,
            known_hosts=(trusted, [], []),
            config=None,
            agent_path=None,
            gss_host=None,
            x509_trusted_certs=None,
            encryption_algs=_CIPHERS,
            compression_algs=["none", "zlib@openssh.com", "zlib"],
            window=2 * _IN_FLIGHT_BYTES,
            max_pktsize=1 << 17,
        )
    except asyncssh.HostKeyNotVerifiable:
        raise _untrusted(witness.shown, "host_key" in given) from None
    except asyncssh.PermissionDenied:
        raise ConnectionError(f'the server refused the password or key of "{given["user"]}"') from None
    return connection, await connection.start_sftp_client(path_errors="surrogateescape")


def _entry(name: str, attributes: asyncssh.SFTPAttrs) -> Entry | None:
    is_file = attributes.permissions is None or stat.S_IFMT(attributes.permissions) in (0, stat.S_IFREG)
    return Entry(f"{attributes.mtime or 0:020}", name, attributes.size or 0) if is_file else None


def _requests_for(block: int) -> int:
    return min(_IN_FLIGHT_BYTES // block, _MOST_REQUESTS)


async def _piece(file: asyncssh.SFTPClientFile, start: int, length: int, block: int) -> bytes:
    """Shorter only where the file ends."""
    data = b""
    while len(data) < length:
        more: bytes = await file.read(min(length - len(data), block), start + len(data))
        if not more:
            break
        data += more
    return data


class Sftp:
    def __init__(self, given: dict[str, Any]) -> None:
        self._loop = asyncio.new_event_loop()
        self._connection, self._client = self._wait(_connect(given), "")

    def _wait(self, work: Awaitable[T], path: str) -> T:
        try:
            return self._loop.run_until_complete(asyncio.wait_for(work, SILENCE_SECONDS))
        except (asyncssh.Error, asyncssh.ChannelOpenError) as error:
            if isinstance(error, asyncssh.SFTPError) and not isinstance(error, _CONNECTION_GONE):
                raise FileTrouble(f"{safe_name(path)} on the server: {error.reason}") from None
            raise ConnectionError(error.reason) from None

    def entries(self, folder: str, pattern: str) -> list[Entry]:
        found = []
        for one in self._wait(self._client.readdir(folder), folder):
            if "/" not in (name := str(one.filename)) and is_wanted(name, pattern):
                is_link = stat.S_ISLNK(one.attrs.permissions or 0)
                found.append(self.entry(posixpath.join(folder, name)) if is_link else _entry(name, one.attrs))
        return list(filter(None, found))

    async def _look(self, path: str) -> Entry | None:
        with suppress(asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath):
            return _entry(posixpath.basename(path), await self._client.stat(path))
        return None

    def entry(self, path: str) -> Entry | None:
        return self._wait(self._look(path), path)

    def entries_at(self, paths: Sequence[str]) -> list[Entry | None]:
        return list(self._in_turn(map(self._look, paths), _MOST_REQUESTS, paths[0])) if paths else []

    def _in_turn(self, requests: Iterator[Awaitable[T]], most: int, path: str) -> Iterator[T]:
        """Their answers in order, with so many of them under way."""
        under_way: deque[asyncio.Future[T]] = deque()

        def first() -> T:
            task = under_way.popleft()
            return task.result() if task.done() and not task.exception() else self._wait(task, path)

        try:
            for request in requests:
                under_way.append(asyncio.ensure_future(request, loop=self._loop))
                if len(under_way) >= most:
                    yield first()
            while under_way:
                yield first()
        except FileTrouble:
            # The connection goes on being used, and a request that is cancelled may leave its file open on the server.
            if under_way:
                self._wait(asyncio.gather(*under_way, return_exceptions=True), path)
            raise
        finally:
            for task in under_way:
                task.cancel()

    def read(self, files: Sequence[tuple[str, int]]) -> Iterator[Iterable[bytes]]:
        block = min(self._client.limits.max_read_len, 1 << 18)

        async def whole(path: str, size: int) -> list[bytes]:
            async with self._client.open(path, "rb", block_size=None) as file:
                return [await _piece(file, 0, size, block)]

        if len(files) > 1:
            return self._in_turn((whole(*file) for file in files), _MOST_OPEN_FILES, files[0][0])
        return (self._pieces(path, size, block) for path, size in files)

    @contextmanager
    def _open(self, path: str, mode: str) -> Iterator[asyncssh.SFTPClientFile]:
        """Any other fault than the file's own ends the connection, and that closes it."""
        file = self._wait(self._client.open(path, mode, block_size=None), path)
        try:
            yield file
        except FileTrouble:
            with suppress(FileTrouble):
                self._wait(file.close(), path)
            raise
        self._wait(file.close(), path)

    def _pieces(self, path: str, size: int, block: int) -> Iterator[bytes]:
        with self._open(path, "rb") as file:
            pieces = (_piece(file, start, min(block, size - start), block) for start in range(0, size, block))
            yield from self._in_turn(pieces, _requests_for(block), path)

    def write(self, source: Path, path: str) -> None:
        block = min(self._client.limits.max_write_len, 1 << 18)
        with source.open("rb") as local, self._open(path, "wb") as file:
            pieces = enumerate(iter(lambda: local.read(block), b""))
            writes = (file.write(data, number * block) for number, data in pieces)
            deque(self._in_turn(writes, _requests_for(block), path), 0)
            with suppress(FileTrouble):  # not every server has it
                self._wait(file.fsync(), path)

    def rename(self, path: str, to: str, *, replace: bool = False) -> None:
        if replace:
            with suppress(FileTrouble):  # not every server has it
                return self._wait(self._client.posix_rename(path, to), to)
            if self.entry(to):
                self.remove(to)
        return self._wait(self._client.rename(path, to), to)

    def remove(self, path: str) -> None:
        self._wait(self._client.remove(path), path)

    def make_folder(self, path: str) -> None:
        if not self._wait(self._client.isdir(path), path):
            self._wait(self._client.makedirs(path, exist_ok=True), path)

    def close(self) -> None:
        self._connection.close()
        with suppress(OSError):
            self._loop.run_until_complete(asyncio.wait_for(self._connection.wait_closed(), 1))
