"""The rows of a query, streamed. Every value is text or None, so that no digit is lost, and each column has a type."""

import marshal
import re
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

from qjs_contracts.refusal import Refused, no_such
from qjs_executor.databases import Database, open_database
from qjs_executor.queries.statements import Statement, statements
from qjs_executor.site import Site
from qjs_infra.cells import Column, Kind, Values

Page = list[Values]
Pages = Generator[Page, None, None]
_PAGE_ROWS, _PAGE_CELLS = 1000, 100_000
NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?")

_READS = ("select ", "with ", "values ", "table ", "show ", "explain ", "describe ", "call ")
_BEGIN = {
    "postgresql": ["BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY"],
    # The server would otherwise give up on a reader that pauses for a minute, to close a sheet.
    "mariadb": ["SET SESSION net_write_timeout = 3600", "START TRANSACTION READ ONLY, WITH CONSISTENT SNAPSHOT"],
    "sqlite": ["BEGIN"],
}
_POSTGRESQL_KINDS: dict[Kind, set[int]] = {
    "number": {20, 21, 23, 26, 700, 701, 1700},
    "boolean": {16},
    "date": {1082},
    "timestamp": {1114, 1184},
    "time": {1083},
    "json": {114, 3802},
}
_PADDED_TEXT = 1042
_MARIADB_BIT = 16
_MARIADB_KINDS: dict[Kind, set[int]] = {
    "number": {0, 1, 2, 3, 4, 5, 8, 9, 13, _MARIADB_BIT, 246},
    "date": {10, 14},
    "timestamp": {7, 12},
    "time": {11},
}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?")


@dataclass
class Result:
    columns: list[Column]
    pages: Iterable[Page]
    """They can be read once."""
    select: str | None = None
    """On PostgreSQL, the query, which has not begun until `pages` is read and may be given to COPY instead."""

    def place_of(self, name: str) -> int:
        names = [column.name.lower() for column in self.columns]
        if names.count(name.lower()) != 1:
            raise Refused(
                f'the query has two columns called "{name}"'
                if name.lower() in names
                else f"{no_such('column of the query', name, names)} It has: {', '.join(names)}."
            )
        return names.index(name.lower())

    def named(self, row: Values) -> dict[str, str | None]:
        return {column.name.lower(): value for column, value in zip(self.columns, row, strict=True)}


class Spool:
    """Pages on the disk, to be read as often as is needed."""

    def __init__(self, pages: Iterable[Page]) -> None:
        self._file, self._sizes = tempfile.TemporaryFile(), list[int]()  # noqa: SIM115
        for page in pages:
            self._sizes.append(self._file.write(marshal.dumps(page)))

    def __iter__(self) -> Iterator[Page]:
        self._file.seek(0)
        return (marshal.loads(self._file.read(size)) for size in self._sizes)


def changed(page: Page, changes: Mapping[int, Callable[[Any], str]]) -> Page:
    """With these functions applied to the values of these columns, other than NULL."""
    if not changes:
        return page
    columns: list[Values] = list(zip(*page, strict=True))
    for place, change in changes.items():
        columns[place] = [None if value is None else change(value) for value in columns[place]]
    return list(zip(*columns, strict=True))


def _page_rows(width: int) -> int:
    return min(_PAGE_CELLS // max(width, 1), _PAGE_ROWS)


def _kind(kinds: Mapping[Kind, set[int]], code: int) -> Kind:
    return next((kind for kind, codes in kinds.items() if code in codes), "text")


def _as_text(value: Any) -> str:
    return f"\\x{value.hex()}" if isinstance(value, bytes) else str(value)


def _postgresql(database: Database, sql: str, _: None) -> tuple[list[Column], Pages]:
    import psycopg

    connection, cursor = database.connection, database.connection.cursor()
    if (prepared := connection.pgconn.prepare(b"", sql.encode())).status != psycopg.pq.ExecStatus.COMMAND_OK:
        raise psycopg.errors.error_from_result(prepared)
    shape = connection.pgconn.describe_prepared(b"")
    types = [shape.ftype(place) for place in range(shape.nfields)]
    for code in types:
        cursor.adapters.register_loader(code, cursor.adapters.get_loader(25, psycopg.pq.Format.TEXT))
    tidy: dict[int, Callable[[str], str]] = {16: {"t": "true", "f": "false"}.__getitem__, _PADDED_TEXT: str.rstrip}
    changes = {place: tidy[code] for place, code in enumerate(types) if code in tidy}

    def pages() -> Pages:
        with closing(cursor.stream(sql, size=(size := _page_rows(len(types))))) as rows:
            while page := list(islice(rows, size)):
                yield changed(page, changes)

    return [Column(shape.fname(at).decode(), _kind(_POSTGRESQL_KINDS, code)) for at, code in enumerate(types)], pages()


def _mariadb(database: Database, sql: str, _: None) -> tuple[list[Column], Pages]:
    from pymysql.cursors import SSCursor

    database.connection.decoders = {}
    cursor = database.connection.cursor(SSCursor)
    cursor.execute(sql)
    described = cursor.description or []

    def pages() -> Pages:
        try:
            while page := list(cursor.fetchmany(_page_rows(len(described)))):
                yield changed(
                    page,
                    {
                        place: (lambda bits: str(int.from_bytes(bits))) if column[1] == _MARIADB_BIT else _as_text
                        for place, column in enumerate(described)
                        if isinstance(next((row[place] for row in page if row[place] is not None), None), bytes)
                    },
                )
            cursor.close()
        finally:
            if cursor.connection:  # the driver would read all the remaining rows before letting go
                cursor._result.unbuffered_active, cursor.connection = False, None

    return [Column(column[0], _kind(_MARIADB_KINDS, column[1])) for column in described], pages()


def _shapes(values: Sequence[Any]) -> set[str]:
    texts = {value for value in values if isinstance(value, str) and value}
    shapes = {"number"} if {int, float} & set(map(type, values)) else set()
    dates = set(filter(_ISO.fullmatch, texts))
    shapes.update("date" if length == 10 else "timestamp" for length in set(map(len, dates)))
    if texts := texts - dates:
        shapes.add("digits" if any(map(NUMBER.fullmatch, texts)) else "text")
    return shapes


def _sqlite_kind(shapes: set[str]) -> Kind:
    if "number" in shapes:
        return "text" if "digits" in shapes else "number"
    return "text" if not shapes or shapes - {"date", "timestamp"} else "timestamp" if "timestamp" in shapes else "date"


def _sqlite(database: Database, sql: str, values: list[Any]) -> tuple[list[Column], Pages]:
    """Its values have types and its columns do not, so all the rows are seen before the first is handed on."""
    cursor = database.connection.execute(sql, values)
    names = [column[0] for column in cursor.description or []]
    shapes = [set[str]() for _ in names]

    def read() -> Pages:
        while page := cursor.fetchmany(_page_rows(len(names))):
            for seen, column in zip(shapes, zip(*page, strict=True), strict=True):
                seen |= _shapes(column)
            yield changed(page, dict.fromkeys(range(len(names)), _as_text))

    spool = Spool(read())
    return list(map(Column, names, map(_sqlite_kind, shapes))), (page for page in spool)


_READERS: dict[str, Callable[..., tuple[list[Column], Pages]]] = {
    "postgresql": _postgresql,
    "mariadb": _mariadb,
    "sqlite": _sqlite,
}


class Reader:
    """One read-only transaction, so that its queries see the same data."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._read: dict[str, Statement] = {}

    def statement(self, query: str) -> Statement:
        if query not in self._read:
            found = list(statements(query, self.database))
            if len(found) != 1:
                raise Refused(
                    f"a query is one statement, and this has {len(found)}. Several go under sheets, or in sql"
                )
            if not found[0].words.startswith(_READS) or re.search(" into (outfile|dumpfile) ", found[0].words):
                raise Refused(f'a query is read-only, and "{found[0].opening}" is no SELECT. Changes go in a sql step')
            self._read[query] = found[0]
        return self._read[query]

    @contextmanager
    def query(self, query: str, values: Mapping[str, Any], what: str = "the query") -> Iterator[Result]:
        statement, database = self.statement(query), self.database
        try:
            sql, given = statement.bound(database, values)
            columns, pages = _READERS[database.dialect](database, sql, given)
            with closing(pages):
                if not columns:
                    raise Refused(f"{what} gives no columns. It is read-only; changes go in a sql step")
                can_be_copied = database.dialect == "postgresql" and statement.words.startswith(_READS[:4])
                yield Result(columns, pages, sql if can_be_copied else None)
        except database.error as error:
            raise Refused(f"{what} failed: {database.explain(error)}") from None


@contextmanager
def open_reader(site: Site, connection: str) -> Iterator[Reader]:
    with open_database(site, connection, read_only=True) as database:
        try:
            for statement in _BEGIN[database.dialect]:
                database.connection.cursor().execute(statement)
        except database.error as error:
            raise Refused(f'the connection "{connection}" cannot be read: {database.explain(error)}') from None
        yield Reader(database)
