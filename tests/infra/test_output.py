"""Reading output that lies in very many chunks, or in very large ones."""

import zlib

from qjs_contracts.masking import Masker
from qjs_infra.database import fetch_value
from qjs_infra.output import Place, read_output, whole_output_of


async def store(office, chunk, count):
    await office.sql(
        """INSERT INTO output SELECT 1, 1, n * CAST(:size AS int), :size, false, :deflated
           FROM generate_series(0, CAST(:count AS int) - 1) n""",
        size=len(chunk),
        count=count,
        deflated=zlib.compress(chunk),
    )
    return [page async for page in whole_output_of(office.console_engine, 1, Masker([]))]


async def test_output_that_came_a_line_at_a_time_takes_few_pages_and_its_end_is_found_at_once(office):
    pages = await store(office, b"a line\n", 5000)
    assert (b"".join(pages), len(pages)) == (b"a line\n" * 5000, 3)
    async with office.engine.connect() as db:
        looked_at = "SELECT pg_stat_get_xact_tuples_returned(CAST('output_pkey' AS regclass))"
        before = await fetch_value(db, looked_at)
        assert (await read_output(db, 1, Place(1, 7 * 5000 - 12), Masker([]))).data == b"line\na line\n"
        assert 0 < await fetch_value(db, looked_at) - before < 10


async def test_a_page_of_output_is_a_few_megabytes_at_most(office):
    assert [len(page) >> 20 for page in await store(office, b"x" * (128 << 10), 72)] == [4, 4, 1]
