"""IMAP and POP3 mailboxes, always over TLS. Reading a mail changes nothing about it."""

import base64
import imaplib
import poplib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import imap_tools

from qjs_contracts.refusal import Refused
from qjs_contracts.usual_ports import USUAL_PORTS
from qjs_executor.transfers.route import SILENCE_SECONDS
from qjs_executor.transfers.servers import speaking_of, tls_context

# Programs do send lines longer than the standard's, and the library would give up the whole mailbox at one.
poplib._MAXLINE = 1 << 24  # type: ignore[attr-defined]


class Imap:
    def __init__(self, given: dict[str, Any], token: str | None) -> None:
        opener = imap_tools.MailBox if given["scheme"] == "imaps" else imap_tools.MailBoxStartTls
        port = given["port"] or USUAL_PORTS[given["scheme"]]
        self._box = box = opener(given["host"], port, timeout=SILENCE_SECONDS, ssl_context=tls_context(given))
        user, password, folder = given["user"], given["password"], given["path"].strip("/") or "INBOX"
        if token:
            box.xoauth2(user, token, folder)
        else:
            (box.login if (user + password).isascii() else box.login_utf8)(user, password, folder)
        self._generation = box.folder.status(options=["UIDVALIDITY"])["UIDVALIDITY"]
        # Servers name most of what they can do only after the sign-in.
        self._able = b" ".join(box.client.capability()[1]).upper().split()

    def mails(self) -> dict[str, str]:
        """For each, oldest first: a name that stays the same from one visit to the next, and its number."""
        return {f"{self._generation}:{uid}": uid for uid in sorted(self._box.uids("UNDELETED", None), key=int)}

    def _command(self, name: str, *arguments: str) -> list[Any]:
        status, answer = self._box.client.uid(name, *arguments)
        if status != "OK":
            raise ConnectionError(f"{name}: {answer[-1]!r}")
        return answer

    def _part(self, number: str, part: str) -> bytes:
        """Empty for a mail that has gone meanwhile."""
        answer = self._command("FETCH", number, f"(BODY.PEEK[{part}])")
        return next((one[1] for one in answer if isinstance(one, tuple)), b"")

    def head(self, number: str) -> bytes:
        return self._part(number, "HEADER")

    def size(self, number: str) -> int:
        found = re.search(r"RFC822\.SIZE (\d+)", str(self._command("FETCH", number, "(RFC822.SIZE)")))
        return int(found[1]) if found else 0

    def read(self, number: str) -> bytes:
        return self._part(number, "")

    def remove(self, number: str, archive: str | None) -> None:
        if archive:
            if not self._box.folder.exists(archive):
                self._box.folder.create(archive)
            if b"MOVE" in self._able:
                self._command("MOVE", number, imap_tools.utils.encode_folder(archive).decode())
                return
            self._box.copy(number, archive)
        self._command("STORE", number, "+FLAGS", r"(\Deleted)")
        # A plain EXPUNGE would also destroy what people have marked as deleted.
        if b"UIDPLUS" in self._able:
            self._command("EXPUNGE", number)

    def leave(self) -> None:
        with suppress(OSError, imaplib.IMAP4.error):
            self._box.client.logout()


class Pop:
    def __init__(self, given: dict[str, Any], token: str | None) -> None:
        self._box: poplib.POP3
        port, context = given["port"] or USUAL_PORTS[given["scheme"]], tls_context(given)
        if given["scheme"] == "pop3s":
            self._box = poplib.POP3_SSL(given["host"], port, timeout=SILENCE_SECONDS, context=context)
        else:
            self._box = poplib.POP3(given["host"], port, timeout=SILENCE_SECONDS)
            self._box.stls(context)
        if token:
            # In two lines, as Microsoft 365 wants it. The library has no call for AUTH.
            proof = base64.b64encode(f"user={given['user']}\1auth=Bearer {token}\1\1".encode()).decode()
            answers = [self._box._shortcmd(line) for line in ("AUTH XOAUTH2", proof)]  # type: ignore[attr-defined]
            if not answers[-1].startswith(b"+OK"):
                raise ConnectionError("the server refused the token")
        else:
            self._box.user(given["user"])
            self._box.pass_(given["password"])

    def mails(self) -> dict[str, str]:
        return {name: number for number, name in (line.decode("latin-1").split()[:2] for line in self._box.uidl()[1])}

    def head(self, number: str) -> bytes:
        return b"\r\n".join(self._box.top(number, 0)[1])

    def size(self, number: str) -> int:
        return int(self._box.list(number).split()[2])  # type: ignore[attr-defined]

    def read(self, number: str) -> bytes:
        return b"\r\n".join([*self._box.retr(number)[1], b""])

    def remove(self, number: str, archive: str | None) -> None:
        self._box.dele(number)

    def leave(self) -> None:
        """Only now does the server remove anything."""
        self._box.quit()


@contextmanager
def open_mailbox(name: str, given: dict[str, Any], token: str | None) -> Iterator[Imap | Pop]:
    if given["scheme"] not in ("imap", "imaps", "pop3", "pop3s") or not given["host"]:
        raise Refused(f'the connection "{name}" is not one like imaps://user@host or pop3s://user@host')
    with speaking_of(name, imaplib.IMAP4.error, imap_tools.ImapToolsError, poplib.error_proto):
        mailbox = Imap(given, token) if given["scheme"].startswith("imap") else Pop(given, token)
        yield mailbox
        mailbox.leave()
