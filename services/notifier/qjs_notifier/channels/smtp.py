"""SMTP, over one connection for as long as there is mail to send."""

import asyncio
import socket
import ssl
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

import aiosmtplib

from qjs_contracts.connections import is_loopback
from qjs_contracts.refusal import Refused
from qjs_infra.oauth import forget_token
from qjs_infra.trust import trusting
from qjs_notifier.channels.answers import Declined, Unreachable, Withdrawn
from qjs_notifier.channels.message import envelope_address

_PATIENCE_SECONDS = 30
_SLOWEST_BYTES_A_SECOND = 50_000

LastWord = Callable[[], Awaitable[bool]]


class MailServer:
    """`connection` is as `Connection.resolved` gives it. `stages` lists what has been begun, the last being in hand."""

    def __init__(self, connection: Mapping[str, Any], token: Callable[[], Awaitable[str]]) -> None:
        self._connection, self._token = connection, token
        self._client: aiosmtplib.SMTP | None = None
        self.stages: list[str] = []

    async def _connect(self) -> aiosmtplib.SMTP:
        given, self.stages = self._connection, ["certificate authorities"]
        implicit, signs_in = given["scheme"] == "smtps", bool(given["password"] or "oauth" in given)
        port = given["port"] or (465 if implicit else 587 if signs_in else 25)
        context = None

        def tls() -> ssl.SSLContext:
            nonlocal context
            return (context := context or trusting(given.get("ca_file")))

        if implicit or "ca_file" in given:
            tls()
        self.stages = ["name lookup"]
        await asyncio.get_running_loop().getaddrinfo(given["host"], port)
        self.stages.append("connection")
        client = self._client = aiosmtplib.SMTP(
            hostname=given["host"],
            port=port,
            local_hostname=socket.gethostname(),
            use_tls=implicit,
            start_tls=False,
            tls_context=context,
            timeout=_PATIENCE_SECONDS,
        )
        await client.connect()
        self.stages.append("greeting")
        try:
            await client.ehlo()
        except aiosmtplib.SMTPHeloError:
            await client.helo()
        if (
            not implicit
            and given.get("tls") != "off"
            and (client.supports_extension("starttls") or not is_loopback(given["host"]))
        ):
            self.stages.append("TLS")
            await client.starttls(tls_context=tls())
            await client.ehlo()
        user = given["user"] or envelope_address(given["from"])
        if "oauth" in given:
            self.stages.append("OAuth token")
            token = await self._token()
            self.stages.append("sign-in")
            await client.auth_xoauth2(user, token)
        elif signs_in:
            self.stages.append("sign-in")
            await client.login(user, given["password"])
        return client

    async def open(self) -> float:
        """Returns the size of the largest mail that the server says it takes."""
        if not (self._client and self._client.is_connected):
            try:
                self._client = await self._connect()
            except (aiosmtplib.SMTPException, OSError, Refused) as error:
                raise self._unreachable(error) from None
        announced = self._client.esmtp_extensions.get("size", "")
        return int(announced) if announced.isdecimal() and int(announced) else float("inf")

    async def send(self, sender: str, recipient: str, message: bytes, last_word: LastWord | None = None) -> str:
        """After `open`. Returns the server's answer. Once the server has the envelope, `last_word` says whether it goes."""
        client, opened = self._client, len(self.stages)
        assert client
        try:
            self.stages.append("sender")
            await client.mail(envelope_address(sender))
            self.stages.append("recipient")
            await client.rcpt(envelope_address(recipient))
            self.stages.append("message")
            if last_word and not await last_word():
                client.close()
                raise Withdrawn
            answer = await client.data(message, timeout=_PATIENCE_SECONDS + len(message) / _SLOWEST_BYTES_A_SECOND)
        except aiosmtplib.SMTPResponseException as refusal:
            # A server that is closing, wants a sign-in, or turns down our own address will say so of every mail.
            if refusal.code in (421, 530) or (self.stages[-1] == "sender" and sender == self._connection["from"]):
                raise self._unreachable(refusal) from None
            stage, self.stages = self.stages[-1], self.stages[:opened]
            try:
                await client.rset()
            except (aiosmtplib.SMTPException, OSError):
                client.close()
            raise Declined(f"{refusal.code} {refusal.message}", for_good=refusal.code >= 500, stage=stage) from None
        except (aiosmtplib.SMTPException, OSError) as error:
            raise self._unreachable(error) from None
        del self.stages[opened:]
        return answer.message

    def _unreachable(self, error: BaseException) -> Unreachable:
        if self._client:
            self._client.close()
        stage = "TLS" if "[SSL" in str(error) else self.stages[-1]
        if stage == "sign-in" and "oauth" in self._connection:
            forget_token(self._connection)
        said = f"{error.code} {error.message}" if isinstance(error, aiosmtplib.SMTPResponseException) else str(error)
        return Unreachable(f"{stage}: {said or 'the server did not answer in time'}", stage=stage)

    async def close(self) -> None:
        if self._client:
            with suppress(aiosmtplib.SMTPException, OSError):
                await self._client.quit(timeout=2)
            self._client.close()
