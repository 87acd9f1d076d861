"""SMTP, over one connection for as long as there is mail to send."""

import asyncio
import ipaddress
import ssl
from collections.abc import Mapping
from email.message import EmailMessage
from email.utils import format_datetime

import aiosmtplib

from qjs_contracts.connections import Connection
from qjs_contracts.recipients import address_of
from qjs_contracts.refusal import Refused
from qjs_infra.database import Record

PATIENCE_SECONDS = 60


class Unreachable(Exception):
    """No mail can go just now, to anyone."""


class Declined(Exception):
    """The server would not take this mail."""

    def __init__(self, answer: str, *, for_good: bool) -> None:
        super().__init__(answer)
        self.for_good = for_good


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _message(delivery: Record, sender: str) -> EmailMessage:
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = sender, delivery.recipient, delivery.subject
    message["Date"] = format_datetime(delivery.made_at)
    # The same on every try, so that a mail sent twice is known to be one.
    message["Message-ID"] = f"<{delivery.uid}@{address_of(sender).rpartition('@')[2]}>"
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(delivery.body, cte="quoted-printable")
    return message


class MailServer:
    def __init__(self, connection: Connection | None, secrets: Mapping[str, str]) -> None:
        self._connection, self._secrets = connection, secrets
        self._client: aiosmtplib.SMTP | None = None

    async def _connect(self, connection: Connection) -> aiosmtplib.SMTP:
        address = connection.address(self._secrets)
        host, implicit = address.hostname or "", address.scheme == "smtps"
        user, password = connection.credentials(self._secrets)
        context = ssl.create_default_context()
        if connection.ca_file:
            context.load_verify_locations(connection.ca_file)
        # Left to itself, the client would go on in the clear with a server that offers no STARTTLS.
        start_tls = False if implicit or connection.tls == "off" else None if _is_loopback(host) else True
        client = self._client = aiosmtplib.SMTP(
            hostname=host,
            port=address.port or (465 if implicit else 587 if password else 25),
            username=(user or address_of(connection.from_ or "")) if password else None,
            password=password or None,
            use_tls=implicit,
            start_tls=start_tls,
            tls_context=context,
            timeout=30,
        )
        await client.connect()
        return client

    async def send(self, delivery: Record) -> str:
        """Returns the server's answer."""
        if self._connection is None or not self._connection.from_:
            raise Unreachable('no connection is called "mail"')
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                client = self._client if self._client and self._client.is_connected else None
                client = client or await self._connect(self._connection)
                try:
                    _, answer = await client.send_message(_message(delivery, self._connection.from_))
                except (ValueError, aiosmtplib.SMTPNotSupported) as error:
                    raise Declined(str(error), for_good=True) from None
        except aiosmtplib.SMTPRecipientsRefused as refusal:
            first = refusal.recipients[0]
            raise Declined(f"{first.code} {first.message}", for_good=first.code >= 500) from None
        except aiosmtplib.SMTPDataError as refusal:
            raise Declined(f"{refusal.code} {refusal.message}", for_good=refusal.code >= 500) from None
        except (aiosmtplib.SMTPException, OSError, Refused) as error:
            self._drop()
            raise Unreachable(str(error) or "the mail server did not answer in time") from None
        return answer

    def _drop(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    async def close(self) -> None:
        try:
            if self._client and self._client.is_connected:
                await self._client.quit(timeout=2)
        except (aiosmtplib.SMTPException, OSError):
            pass
        finally:
            self._drop()
