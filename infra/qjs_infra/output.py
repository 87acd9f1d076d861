"""Reading a run's output."""

import zlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_contracts.masking import Masker
from qjs_infra.database import fetch

_PAGE_BYTES, _PAGE_CHUNKS = 4 << 20, 2000

# From the chunk that holds the place, which the index finds. A job that prints slowly leaves a chunk for each line.
_PAGE = """
SELECT attempt, start, deflated FROM (
    SELECT *, sum(size) OVER (ORDER BY attempt, start ROWS UNBOUNDED PRECEDING) - size AS before FROM output
    WHERE run_id = :run AND (attempt, start + size) > (:attempt, :offset) AND (attempt, start) >= (:attempt, (
        SELECT coalesce(max(start), 0) FROM output WHERE run_id = :run AND attempt = :attempt AND start <= :offset))
    ORDER BY attempt, start LIMIT :chunks
) page WHERE before < :bytes ORDER BY attempt, start
"""


@dataclass(frozen=True, slots=True)
class Place:
    attempt: int = 1
    offset: int = 0


@dataclass(frozen=True, slots=True)
class Page:
    data: bytes
    next: Place


async def read_output(db: AsyncConnection, run: int, place: Place, masker: Masker) -> Page:
    """A few megabytes at most, from `place` on. A cut, and the start of a further attempt, are stated in the text."""
    chunks = await fetch(
        db, _PAGE, run=run, attempt=place.attempt, offset=place.offset, chunks=_PAGE_CHUNKS, bytes=_PAGE_BYTES
    )
    pieces = []
    for chunk in chunks:
        if chunk.attempt > place.attempt:
            pieces.append(f"[qjs: attempt {chunk.attempt}]\n".encode())
            place = Place(chunk.attempt)
        if chunk.start > place.offset:
            pieces.append(f"\n[qjs: {chunk.start - place.offset:,} bytes of output were cut here]\n".encode())
        data = zlib.decompress(chunk.deflated)
        pieces.append(data[max(place.offset - chunk.start, 0) :])
        place = Place(chunk.attempt, chunk.start + len(data))
    return Page(masker.feed(b"".join(pieces)) + masker.flush(), place)


async def whole_output_of(engine: AsyncEngine, run: int, masker: Masker) -> AsyncIterator[bytes]:
    """A slow reader holds no connection."""
    place = Place()
    while True:
        async with engine.connect() as db:
            page = await read_output(db, run, place, masker)
        if page.next == place:
            return
        yield page.data
        place = page.next


async def last_lines(db: AsyncConnection, runs: list[int], count: int, masker: Masker) -> dict[int, str]:
    """The last few lines of each run that has printed something."""
    endings = dict.fromkeys(runs, b"")
    for run, deflated in await fetch(
        db,
        """SELECT run.id, deflated FROM unnest(CAST(:runs AS bigint[])) run (id), LATERAL (
               SELECT * FROM output WHERE run_id = run.id ORDER BY attempt DESC, start DESC LIMIT :count
           ) chunk ORDER BY attempt DESC, start DESC""",
        runs=runs,
        count=count + 1,
    ):
        if len(endings[run]) < 1000:
            endings[run] = zlib.decompress(deflated)[-10_000:] + endings[run]
    return {
        run: "\n".join(line[:300] for line in masker.text(ending.decode(errors="replace")).splitlines()[-count:])
        for run, ending in endings.items()
        if ending
    }


async def place_before_end(db: AsyncConnection, run: int, size: int) -> Place:
    """Where the last `size` bytes of the last attempt begin."""
    last = await fetch(
        db,
        """SELECT attempt, start + size AS stop FROM output
           WHERE run_id = :run ORDER BY attempt DESC, start DESC LIMIT 1""",
        run=run,
    )
    return Place(last[0].attempt, max(last[0].stop - size, 0)) if last else Place()


async def output_text(db: AsyncConnection, run: int, size: int, masker: Masker) -> str:
    """The end of the output as text that can be stored and mailed, with a note when there was more."""
    start = place = await place_before_end(db, run, size)
    pieces = []
    while (page := await read_output(db, run, place, Masker([]))).data:
        pieces.append(page.data)
        place = page.next
    text = masker.text(b"".join(pieces).decode(errors="replace")).replace("\0", "\N{REPLACEMENT CHARACTER}")
    if not start.offset:
        return text
    # The first line is cut short, and may begin in the middle of a secret.
    return "[qjs: earlier output is left out]\n" + (text.partition("\n")[2] or text)
