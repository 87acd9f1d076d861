"""The `export` step."""

import codecs
import re
from collections.abc import Iterator
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any

from qjs_contracts.paths import is_expression, without_placeholders
from qjs_contracts.refusal import Refused
from qjs_executor.folders import whole_file
from qjs_executor.queries.changes import Changes
from qjs_executor.queries.delimited import PLAIN_CSV, Delimited, Piece, csv_pieces
from qjs_executor.queries.fixed_width import FixedWidth
from qjs_executor.queries.results import Page, Result, changed, open_reader
from qjs_executor.queries.values import record_for, values_for
from qjs_executor.site import NOTHING_TO_DO, Site


class _NoRows(Exception):
    """Leaves the draft unpublished."""


def _pieces(settings: dict[str, Any], result: Result, changes: Changes | None) -> Iterator[Piece]:
    encoding = settings["encoding"]
    writer = FixedWidth(settings, result) if "fixed" in settings else Delimited(settings, result.columns)
    encode = codecs.getincrementalencoder(encoding)().encode

    @lru_cache(20_000)
    def spelled(day: str) -> str:
        try:
            return day and date.fromisoformat(day).strftime(settings["date_format"])
        except ValueError:
            raise Refused(f'date_format cannot spell the date "{day}"') from None

    dates = {at: spelled for at, one in enumerate(result.columns) if one.kind == "date" and "date_format" in settings}

    def encoded(page: Page, before: int) -> bytes:
        try:
            return encode(writer.text(changed(page, dates)))
        except (Refused, UnicodeEncodeError) as error:
            if len(page) > 1:  # again one at a time, to name the row
                return b"".join(encoded([row], number) for number, row in enumerate(page, before))
            cause = error if isinstance(error, Refused) else f'{encoding} has no "{error.object[error.start]}"'
            raise Refused(f"record {before + 1:,} of the file: {cause}") from None

    if "fixed" not in settings and settings["header"]:
        yield 0, encode(writer.text([[column.name for column in result.columns]]))
    count = 0
    for page in result.pages:
        if page := changes.among(page) if changes else page:
            yield len(page), encoded(page, count)
            count += len(page)


def _check_free(path: Path, settings: dict[str, Any], changes: Changes | None) -> None:
    may_replace = settings.get("if_exists", "fail" if changes else "replace") == "replace"
    if path.exists() and not may_replace and not (changes and changes.unfinished_file == str(path)):
        raise Refused(f"{path} is still there. Take it away, put the time in its name, or set if_exists: replace")


def _series(file: str, site: Site) -> str:
    """What the files that continue one another have in common: the name as written, and the parameters in it."""
    bare = without_placeholders(file)[0]
    code = re.sub(r"'[^']*'|\"[^\"]*\"", " ", bare if is_expression(bare) else " ".join(re.findall(r"\{.*?\}", bare)))
    words = set(re.findall(r"\w+\b(?!\s*\()", code.lower())) - site.facts.get("period", {}).keys()
    values = [value for name, value in sorted(site.params.items()) if name.lower() in words]
    return "\0".join([site.fill(file), *values])


def run(settings: dict[str, Any], site: Site) -> str | None:
    values = values_for(settings, site)
    path = site.folders.path(site.file_name(settings["file"]))
    changes = Changes(site, _series(settings["file"], site)) if settings["incremental"] else None
    if changes and changes.is_retry and changes.unfinished_file:
        path = site.folders.path(changes.unfinished_file)
    if path.is_dir():
        raise Refused(f"{path} is a folder. Name a file in it")
    is_plain = PLAIN_CSV.items() <= settings.items() and not (changes or settings.keys() & {"fixed", "date_format"})
    record, rows = record_for(settings, {}, site), 0
    try:
        with whole_file(path) as file:
            with open_reader(site, settings["connection"]) as reader, reader.query(settings["query"], values) as result:
                for count, piece in (
                    csv_pieces(reader.database, result, for_people=False)
                    if is_plain
                    else _pieces(settings, result, changes)
                ):
                    rows += count
                    file.write(piece)
            if is_wanted := rows or settings.get("write_empty", not changes):
                _check_free(path, settings, changes)
            if changes:
                changes.remember(str(path) if is_wanted else None)
            site.facts["rows"] = rows
            if not is_wanted:
                raise _NoRows
            if record:
                file.flush()
                site.keep(Path(file.name), path.name, role="private", record=record)
    except _NoRows:
        site.say("No row is new or changed, so no file was written." if changes else "No rows, so no file was written.")
        return NOTHING_TO_DO
    site.say(f"{rows:,} row{'' if rows == 1 else 's'} in {path}.")
    return None
