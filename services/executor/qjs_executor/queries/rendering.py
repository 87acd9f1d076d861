"""Running a report's queries into its files, or into a mail's body."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

from qjs_contracts.refusal import Refused
from qjs_executor.queries.delimited import Piece, csv_pieces
from qjs_executor.queries.results import Reader, Result, Spool
from qjs_executor.site import Site
from qjs_infra.cells import MOST_CHARACTERS

BODY_ROWS = 500
_EXTENSION = re.compile(r"\.(xlsx|xls|csv|json|html)$", re.IGNORECASE)
Sheets = Iterable[tuple[str, AbstractContextManager[Result]]]


@dataclass
class Rendered:
    rows: int = 0
    files: list[Path] = field(default_factory=list)
    html: str = ""
    text: str = ""


def _file_name(text: str) -> str:
    """One that Windows takes too."""
    return re.sub(r'[\\/:*?"<>|\x00-\x1f]', "-", text).encode()[:110].decode(errors="ignore").strip(". ") or "report"


def stem_of(name: str) -> str:
    return _file_name(_EXTENSION.sub("", name))


class Renderer:
    def __init__(self, settings: Mapping[str, Any], title: str, reader: Reader, site: Site) -> None:
        self._reader, self._site, self._raw = reader, site, settings.get("raw", False)
        self.sheets = settings.get("sheets") or [{"name": title, "query": settings["query"]}]
        named = _EXTENSION.search(settings.get("file", "").rstrip("'\" "))
        self._format = settings.get("format") or (named[1].lower() if named else "xlsx")
        if self._format == "xls":
            site.say("xls was asked for. The file is XLSX, which every spreadsheet since Excel 2007 opens.")

    def render(self, values: Mapping[str, Any], folder: Path, stem: str) -> Rendered:
        for sheet in self.sheets:
            self._reader.statement(sheet["query"]).check(values)
        several, made = len(self.sheets) > 1, Rendered()
        sheets = [
            (
                one["name"],
                self._reader.query(one["query"], values, f'the query of "{one["name"]}"' if several else "the query"),
            )
            for one in self.sheets
        ]
        if self._format == "html":
            return self._body(sheets, folder / f"{stem}.xlsx")
        if self._format in ("xlsx", "xls"):
            return self._workbook(sheets, folder / f"{stem}.xlsx")
        for number, (title, query) in enumerate(sheets, 1):
            path = folder / (f"{stem}-{_file_name(title)}.{self._format}" if several else f"{stem}.{self._format}")
            made.files.append(path := path.with_stem(f"{path.stem}-{number}") if path in made.files else path)
            with query as result, path.open("wb") as file:
                for rows, piece in self._pieces(result):
                    made.rows += rows
                    file.write(piece)
                    self._check_size(path)
        return made

    def _pieces(self, result: Result) -> Iterable[Piece]:
        if self._format == "csv":
            return csv_pieces(self._reader.database, result, for_people=not self._raw)
        from qjs_executor.queries.json_rows import json_pieces

        return json_pieces(result)

    def _check_size(self, path: Path) -> None:
        if path.stat().st_size > (most := self._site.most_file_bytes):
            raise Refused(f"{path.name} is larger than settings.max_file_mb, which is {most >> 20:,} MB")

    def _workbook(self, sheets: Sheets, path: Path) -> Rendered:
        from qjs_infra.workbook import Workbook

        book, made = None, Rendered(files=[path])
        for title, query in sheets:
            with query as result:
                if book:
                    book.next_sheet(title, result.columns)
                book = book or Workbook(path, title, result.columns)
                for page in result.pages:
                    book.add(page)
                    made.rows += len(page)
                    self._check_size(path)
                    if book.cut:
                        raise Refused(
                            f"a value of {book.cut} is longer than the {MOST_CHARACTERS:,} characters that a cell holds. "
                            "Shorten it in the query, or use csv"
                        )
        assert book
        book.close()
        return made

    def _spooled(self, sheets: Sheets) -> Iterator[tuple[str, Result]]:
        for title, query in sheets:
            with query as result:
                yield title, Result(result.columns, Spool(result.pages))

    def _body(self, sheets: Sheets, path: Path) -> Rendered:
        """A table that is too long for a mail shows its start, and all of it is attached."""
        from qjs_executor.queries.body_tables import html_table, text_table

        results, made, is_whole = list(self._spooled(sheets)), Rendered(), True
        for title, result in results:
            count = sum(map(len, result.pages))
            shown = list(islice(chain.from_iterable(result.pages), BODY_ROWS))
            remark = None if count else "No rows."
            if count > BODY_ROWS:
                is_whole, remark = (
                    False,
                    f"These are the first {BODY_ROWS} of {count:,} rows. The attached workbook has them all.",
                )
            table = title if len(results) > 1 else None, result.columns, shown, remark
            made.html += html_table(*table)
            made.text += ("\n" if made.text else "") + text_table(*table)
            made.rows += count
        if not is_whole:
            made.files = self._workbook([(title, nullcontext(result)) for title, result in results], path).files
        return made
