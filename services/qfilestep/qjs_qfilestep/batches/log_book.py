"""The workbook that a batch leaves with its run: a row for each match."""

import asyncio
from collections.abc import Iterator, Sequence
from pathlib import Path
from uuid import UUID

import asyncpg
from pydantic_core import from_json

from qjs_infra.workbook import Workbook
from qjs_qfilestep.firm import Connection
from qjs_qfilestep.rules.matches import Kind

NOTE_CHARACTERS = 250
_PAGE_MATCHES = 10_000


def _rows(chunks: Sequence[asyncpg.Record], changes: Sequence[asyncpg.Record]) -> Iterator[tuple[str, str, str]]:
    first = chunks[0]["first_match"]
    size = chunks[-1]["first_match"] + len(chunks[-1]["accounts"]) - first
    notes, rules = [""] * size, [""] * size
    last_rule = [""] * size
    for change in changes:
        offset, rule = change["first_match"] - first - 1, change["rule"]
        for place in change["places"]:
            if last_rule[at := offset + place] != rule and len(rules[at]) < NOTE_CHARACTERS:
                rules[at], last_rule[at] = f"{rules[at]}, {rule}" if rules[at] else rule, rule
        if change["kind"] == Kind.NOTE:
            for place, note in zip(change["places"], from_json(f"[{','.join(change['after'])}]"), strict=True):
                text, at = str(note[change["column_name"]] or "").rstrip(), offset + place
                notes[at] = (f"{notes[at]} | {text}" if notes[at] else text)[:NOTE_CHARACTERS]
    for chunk in chunks:
        problem = "NOT DONE: the batch was stopped" if chunk["state"] == "stopped" else ""
        if chunk["state"] == "failed":
            problem = f"FAILED in {chunk['failed_rule']}: {chunk['failure']}"
        for at, account in enumerate(chunk["accounts"], chunk["first_match"] - first):
            yield account, notes[at], problem or rules[at]


async def write_log_book(firm: Connection, uid: UUID, key: str, path: Path) -> None:
    book = Workbook(path, "QFileStep", {key: 16, "ddas_notes": 70, "result": 50})
    after = 0
    while chunks := await firm.fetch(
        """SELECT first_match, accounts, state, failed_rule, failure FROM qjs.chunk
           WHERE batch = $1 AND first_match > $2 AND first_match <= $2 + $3 ORDER BY first_match""",
        uid,
        after,
        _PAGE_MATCHES,
    ):
        changes = await firm.fetch(
            """SELECT first_match, rule, kind, column_name, places, CASE WHEN kind = 'note' THEN after END AS after
               FROM qjs.change WHERE batch = $1 AND first_match > $2 AND first_match <= $3 ORDER BY first_match, id""",
            uid,
            after,
            chunks[-1]["first_match"],
        )
        await asyncio.to_thread(book.add, _rows(chunks, changes))
        after = chunks[-1]["first_match"] + len(chunks[-1]["accounts"]) - 1
    await asyncio.to_thread(book.close)
