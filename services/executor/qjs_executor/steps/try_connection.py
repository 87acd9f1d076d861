"""The `try_connection` step. It opens a connection with the code of the steps that use it."""

import io
import re
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from qjs_contracts.refusal import Refused
from qjs_contracts.usual_ports import IMPLICIT_FTPS_PORT, USUAL_PORTS
from qjs_executor.site import Site

_PATIENCE_SECONDS = 25
_OPEN_DOOR = set(range(500)) - {401, 403, 407}
_REACHED = ["name lookup", "connection"]

# The libraries connect, agree on TLS and sign in within one call, so only their words tell these apart.
_SIGNS = {
    "settings": r"ca_file, .* cannot be read|private_key cannot be read|host_key is not a public key",
    "database": r"database \S+ does not exist|unknown database|to database ",
    "folder": r"on the server: |mailbox doesn't exist|unknown mailbox|nonexistent",
    "host key": r"host_key",
    "sign-in": r"password authentication|pg_hba|access denied|refused the (password|token)|\b(401|403|407|530) ",
    "TLS": r"certificate|\bssl\b|tls\b",
    "request": r"was answered with",
    "greeting": r"in time|timed out|timeout|has closed it|connection (reset|lost)|lost connection|disconnected",
}
_ORDER = ["greeting", "TLS", "host key", "sign-in", "database", "folder", "request"]


def _database(name: str, site: Site) -> str:
    from qjs_executor.databases import open_database

    with open_database(site, name, read_only=True) as database:
        # SQLite reads nothing of a file until it is asked about its tables.
        question = {
            "postgresql": "SELECT 'PostgreSQL ' || current_setting('server_version')",
            "mariadb": "SELECT concat('Version ', version())",
            "sqlite": "SELECT 'SQLite ' || sqlite_version(), count(*) FROM sqlite_master",
        }
        try:
            (cursor := database.connection.cursor()).execute(question[database.dialect])
            return f"{cursor.fetchone()[0]} answers."
        except database.error as error:
            raise Refused(database.explain(error)) from None


def _file_server(name: str, given: dict[str, Any]) -> str:
    from qjs_executor.transfers.servers import open_server, remote_folder

    with open_server(name, given) as server:
        count = len(server.entries(remote_folder(given), "*"))
    return f"Its folder holds {count:,} file{'s' * (count != 1)}."


def _mailbox(name: str, given: dict[str, Any], token: str | None) -> str:
    from qjs_executor.transfers.mailboxes import open_mailbox

    with open_mailbox(name, given, token) as mailbox:
        count = len(mailbox.mails())
    return f"It holds {count:,} mail{'s' * (count != 1)}."


def _web_server(name: str, site: Site) -> str:
    """Few servers have a page at the address that their requests begin with, so only a shut door is a failure."""
    from qjs_executor.steps import http

    with redirect_stdout(io.StringIO()) as said:  # the page itself is not for whoever reads the run
        http.run({"connection": name, "url": "", "timeout": "1m", "expect": _OPEN_DOOR}, site)
    return said.getvalue().partition("\n")[0]


def _stages_of(given: dict[str, Any]) -> list[str]:
    """Those that are sure to follow the connection."""
    scheme = given["scheme"]
    if scheme.startswith("http"):
        return ["TLS"] * (scheme == "https") + ["request"]
    if scheme in ("postgresql", "mariadb"):
        return ["sign-in", "database"]
    return {"sqlite": ["database"], "sftp": ["host key", "sign-in", "folder"], "ftp": ["sign-in", "folder"]}.get(
        scheme, ["TLS", "sign-in", "folder"]
    )


def _unreached(given: dict[str, Any]) -> tuple[str, str] | None:
    """Asked only after a failure, since servers count a caller that hangs up at once against it."""
    host, implicit = given["host"], given["url"].lower().startswith("ftps+implicit:")
    port = given["port"] or (IMPLICIT_FTPS_PORT if implicit else USUAL_PORTS[given["scheme"]])
    try:
        socket.create_connection((host, port), timeout=5).close()
    except (socket.gaierror, UnicodeError) as error:
        return "name lookup", f"{host} was not found: {getattr(error, 'strerror', error)}"
    except OSError as error:
        return "connection", f"{host}, port {port}: {error.strerror or 'no answer in time'}"
    return None


def _is_on_the_network(given: dict[str, Any]) -> bool:
    by_socket = given["scheme"] in ("postgresql", "mariadb") and re.search(r"[?&](unix_socket|host)=|%2F", given["url"])
    return bool(given["host"]) and given["scheme"] != "sqlite" and not by_socket


@contextmanager
def _limited() -> Iterator[None]:
    def give_up(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(_PATIENCE_SECONDS)
    try:
        yield
    finally:
        signal.alarm(0)


def _try(name: str, site: Site, passed: list[str]) -> tuple[str | None, str]:
    """The stage that failed, if any, and what there is to say."""
    token, stage = None, "settings"
    try:
        scheme = (given := site.connection(name))["scheme"]
        if scheme.startswith("smtp"):
            raise Refused(f"the notifier sends the mail, and not a machine. Try it with: qjs connection test {name}")
        if scheme not in (*USUAL_PORTS, "sqlite"):
            raise Refused(f"no step can use {scheme}://. They know {', '.join(USUAL_PORTS)} and sqlite")
        if not (given["host"] or scheme in ("postgresql", "mariadb", "sqlite")):
            raise Refused("its URL names no server")
        passed.append(stage)
        if "oauth" in given:
            stage = "OAuth token"
            token = site.call("oauth.token", name=name)["token"]
            passed.append(stage)
    except Refused as refusal:
        return stage, str(refusal)

    stages = _REACHED * _is_on_the_network(given) + _stages_of(given)
    try:
        with _limited():
            if scheme.startswith("http"):
                answer = _web_server(name, site)
            elif scheme.startswith(("imap", "pop3")):
                answer = _mailbox(name, given, token)
            else:
                answer = _file_server(name, given) if "ftp" in scheme else _database(name, site)
    except (Refused, OSError, UnicodeError) as error:
        said = str(error).removeprefix(f'the connection "{name}"').lstrip(": ") or "no answer in time"
        said = re.sub(r"^(failed|could not be opened): ", "", said)
        wording = re.sub(rf"\b{re.escape(given['host'])}\b", "", said) if given["host"] else said
        sign = next((one for one, words in _SIGNS.items() if re.search(words, wording, re.IGNORECASE)), None)
        if sign == "settings" or getattr(error, "filename", None) or isinstance(error, FileNotFoundError):
            passed.clear()
            return "settings", said if sign else f"its ca_file cannot be read: {said}"
        if not _is_on_the_network(given):
            stage = sign or ("database" if scheme == "sqlite" else "connection")
        else:
            stage, said = _unreached(given) or (sign or ("sign-in" if "sign-in" in stages else "request"), said)
        order = _REACHED + _ORDER
        passed += (one for one in stages if order.index(one) < order.index(stage))
        return stage, said
    passed += stages
    return None, answer


def run(settings: dict[str, Any], site: Site) -> None:
    name, passed = settings["connection"], list[str]()
    failed, answer = _try(name, site, passed)
    site.facts |= {"passed": passed, "failed": failed}
    if failed and settings["must_work"]:
        raise Refused(f'the connection "{name}" failed at the stage "{failed}": {answer}')
    # The output has its secrets masked, as the facts have not.
    site.say(answer)
