"""Connections of steps to PostgreSQL, MariaDB and SQLite."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import parse_qsl, quote, urlsplit

from qjs_contracts.refusal import Refused
from qjs_contracts.usual_ports import USUAL_PORTS
from qjs_executor.site import Site

Dialect = Literal["postgresql", "mariadb", "sqlite"]
_CONNECT_SECONDS = 15


@dataclass(frozen=True)
class Database:
    dialect: Dialect
    connection: Any
    """Of psycopg, PyMySQL or sqlite3, with no transaction of its own making: the step begins and commits."""
    error: type[Exception]
    """The driver's class for all its errors."""

    def quoted(self, name: str) -> str:
        mark = "`" if self.dialect == "mariadb" else '"'
        return f"{mark}{name.replace(mark, mark * 2)}{mark}"

    def explain(self, error: Exception) -> str:
        """One of the driver's errors, in a line."""
        if (found := getattr(error, "diag", None)) and found.message_primary:
            parts = [found.message_primary, found.message_detail, found.message_hint]
            return " ".join(". ".join(part.rstrip(".") for part in parts if part).split())
        return " ".join(str(error.args[-1] if error.args else error).split()) or "the connection was lost"


def is_about_a_row(sqlstate: str | None) -> bool:
    """Whether PostgreSQL objects to a value, by a constraint or in a trigger, and not to the connection or a right."""
    return (sqlstate or "")[:2] in ("22", "23", "P0")


def _postgresql(given: dict[str, Any], zone: str, read_only: bool) -> Database:
    import psycopg

    url = urlsplit(given["url"])._replace(scheme="postgresql").geturl()
    own = {"user": given["user"] or None, "password": given["password"] or None, "sslrootcert": given.get("ca_file")}
    try:
        connection = psycopg.connect(
            url, autocommit=True, connect_timeout=_CONNECT_SECONDS, client_encoding="utf8", **own
        )
    except psycopg.Error as error:
        raise ConnectionError(str(error)) from None
    settings = {"timezone": zone, "datestyle": "ISO", "standard_conforming_strings": "on"}
    if connection.info.server_version >= 140000:
        # With the check, a query ends on the server when its step is terminated.
        settings["client_connection_check_interval"] = "2s"
    for name, value in (settings | ({"default_transaction_read_only": "on"} if read_only else {})).items():
        connection.execute("SELECT set_config(%s, %s, false)", [name, value])
    return Database("postgresql", connection, psycopg.Error)


def _mariadb(given: dict[str, Any], read_only: bool) -> Database:
    import pymysql

    try:
        connection = pymysql.connect(
            host=given["host"],
            port=given["port"] or USUAL_PORTS["mariadb"],
            user=given["user"],
            password=given["password"].encode(),
            database=given["path"].lstrip("/") or None,
            unix_socket=dict(parse_qsl(urlsplit(given["url"]).query)).get("unix_socket"),
            charset="utf8mb4",
            autocommit=True,
            connect_timeout=_CONNECT_SECONDS,
            init_command="SET SESSION TRANSACTION READ ONLY" if read_only else None,
            **(
                {"ssl_ca": given["ca_file"], "ssl_verify_cert": True, "ssl_verify_identity": True}
                if "ca_file" in given
                else {}
            ),
        )
    except pymysql.Error as error:
        raise ConnectionError(str(error.args[-1])) from None
    return Database("mariadb", connection, pymysql.Error)


def _sqlite(given: dict[str, Any], read_only: bool) -> Database:
    import sqlite3

    path = Path("/", given["path"].lstrip("/"))
    try:
        uri = f"file:{quote(str(path))}?mode={'ro' if read_only else 'rwc'}"
        connection = sqlite3.connect(uri, uri=True, timeout=30, isolation_level=None)
    except sqlite3.Error as error:
        raise ConnectionError(f"{path}: {error}") from None
    # Python sees a signal only while it runs code of its own.
    connection.set_progress_handler(lambda: 0, 1_000_000)
    return Database("sqlite", connection, sqlite3.Error)


def _end_on_server(given: dict[str, Any], database: Database) -> None:
    """MariaDB goes on with a statement whose client has gone."""
    with suppress(OSError, database.error), closing(_mariadb(given, read_only=False).connection) as other:
        other.cursor().execute("KILL %s", [database.connection.thread_id()])


@contextmanager
def open_database(site: Site, name: str, *, read_only: bool = False) -> Iterator[Database]:
    given = site.connection(name)
    try:
        match given["scheme"]:
            case "postgresql":
                database = _postgresql(given, site.zone.key, read_only)
            case "mariadb":
                database = _mariadb(given, read_only)
            case "sqlite":
                database = _sqlite(given, read_only)
            case other:
                raise Refused(f'the connection "{name}" is {other}, not postgresql, mariadb or sqlite')
    except ConnectionError as error:
        raise Refused(f'the connection "{name}" could not be opened: {" ".join(str(error).split())}') from None
    with closing(database.connection):
        try:
            yield database
        except SystemExit:
            if database.dialect == "mariadb":
                _end_on_server(given, database)
            raise
