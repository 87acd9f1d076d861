"""Opening zips from outside, within limits."""

import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from qjs_executor.transfers.local_files import safe_name
from qjs_executor.transfers.route import FileTrouble

MOST_MEMBERS = 1000
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError)
# Other ways of packing are unpacked with no bound on memory.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def is_zip(path: Path, name: str) -> bool:
    """By its content. Workbooks and documents are zips too, and are meant as they are."""
    with path.open("rb") as file:
        if file.read(4) not in (b"PK\3\4", b"PK\5\6"):
            return name.lower().endswith(".zip")
    try:
        with zipfile.ZipFile(path) as archive:
            return {"[Content_Types].xml", "mimetype"}.isdisjoint(archive.namelist())
    except _DAMAGE:
        return True


def _content(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    # The library stops at the size that was declared, and checks the sum.
    try:
        with archive.open(member) as file:
            yield from iter(lambda: file.read(1 << 20), b"")
    except _DAMAGE as error:
        raise FileTrouble(f"it is damaged ({error})") from None


def members(path: Path, most_mb: int) -> Iterator[tuple[str, Iterator[bytes]]]:
    """The name and the content of each file in it, in whatever folder."""
    try:
        archive = zipfile.ZipFile(path)
    except _DAMAGE as error:
        raise FileTrouble(f"it is damaged ({error})") from None
    with archive:
        files = [
            one
            for one in archive.infolist()
            if not (one.filename.endswith(("/", "\\", ".DS_Store")) or one.filename.startswith("__MACOSX/"))
        ]
        if len(files) > MOST_MEMBERS:
            raise FileTrouble(f"it holds {len(files):,} files, and {MOST_MEMBERS:,} is the most")
        if sum(one.file_size for one in files) > most_mb << 20:
            raise FileTrouble(f"it holds more than max_unzipped_mb, which is {most_mb:,} MB")
        if any(one.flag_bits & 1 for one in files):
            raise FileTrouble("it needs a password")
        if any(one.compress_type not in _METHODS for one in files):
            raise FileTrouble("it is packed by another method than the usual one, deflate")
        for one in files:
            yield safe_name(one.filename), _content(archive, one)
