"""Sending the mail that is due. One notifier does so at a time, so the rate holds, and one mail at most is in flight."""

import asyncio
import tempfile
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_contracts.advisory_locks import Advisory
from qjs_contracts.configuration import Configuration
from qjs_contracts.connections import MAIL, Connection, parse_rate
from qjs_contracts.masking import Masker
from qjs_contracts.refusal import Refused
from qjs_infra.database import Database, Holder, Record, fetch, fetch_one, fetch_value
from qjs_infra.oauth import access_token
from qjs_infra.state import read_state
from qjs_infra.vault import Vault
from qjs_notifier.channels.answers import Declined, NotSent, Unreachable, Withdrawn
from qjs_notifier.channels.attachments import Attachments
from qjs_notifier.channels.message import compose
from qjs_notifier.channels.smtp import LastWord, MailServer
from qjs_notifier.deliveries import is_still_wanted, mark_sent, put_off
from qjs_notifier.mailings import settle_reports

_PAGE = 200
_PAGE_BYTES = 16 << 20
_TOO_LARGE = "552"

_PENDING = "FROM delivery WHERE status = 'pending' AND kind <> 'webhook' AND next_at <= (SELECT qjs_now())"

# Alerts go before a mass mailing.
_NEXT = f"""
SELECT * FROM (
    SELECT *, sum(octet_length(body) + coalesce(octet_length(html), 0)) OVER (ORDER BY kind <> 'alert', id ROWS BETWEEN
        UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
    FROM (SELECT * {_PENDING} ORDER BY kind <> 'alert', id LIMIT :most) due
) page WHERE coalesce(bytes_before, 0) < {_PAGE_BYTES}
"""

_ROOM = """
SELECT :amount - count(*) AS room, extract(epoch FROM min(sent_at) + :period - qjs_now())::float8 AS wait FROM delivery
WHERE kind <> 'webhook' AND sent_at > (SELECT qjs_now() - CAST(:period AS interval)) AND sent_at <= (SELECT qjs_now())
"""


class _Postman:
    def __init__(self, server: MailServer, connection: Connection, attachments: Attachments) -> None:
        self.server, self._connection, self._attachments = server, connection, attachments

    async def send(self, delivery: Mapping[str, Any], last_word: LastWord | None = None) -> str:
        room = min(await self.server.open(), self._connection.max_mb * 2**20)
        try:
            return await self._send(
                delivery, room - 2 * len(delivery["body"]) - 2 * len(delivery["html"] or ""), last_word
            )
        except Declined as refusal:
            # Not every server says beforehand how much it takes.
            if not (delivery["files"] and self._attachments.public_url and str(refusal).startswith(_TOO_LARGE)):
                raise
        await self.server.open()
        return await self._send(delivery, 0, last_word)

    async def _send(self, delivery: Mapping[str, Any], room: float, last_word: LastWord | None) -> str:
        sender = delivery["sender"] or self._connection.from_ or ""
        try:
            if delivery["files"]:
                message = await asyncio.to_thread(
                    compose, delivery, sender, *await self._attachments.fit(delivery["files"], room)
                )
            else:
                message = compose(delivery, sender, [], {})
        except (Refused, ValueError) as error:
            raise Declined(str(error), for_good=True, stage="message") from None
        return await self.server.send(sender, delivery["recipient"], message, last_word)


class MailRoom:
    def __init__(self, database: Database, engine: AsyncEngine, vault: Vault) -> None:
        self._database, self._engine, self._vault = database, engine, vault

    @asynccontextmanager
    async def _postman(self, configuration: Configuration, secrets: Mapping[str, str]) -> AsyncIterator[_Postman]:
        if (connection := configuration.connections.get(MAIL)) is None:
            raise Unreachable('no connection is called "mail"', stage="settings")
        try:
            resolved = connection.resolved(secrets)
        except Refused as refusal:
            raise Unreachable(str(refusal), stage="settings") from None
        server = MailServer(resolved, partial(access_token, self._engine, self._vault, resolved))
        # It has no name, so a notifier that is killed leaves nobody's attachments on the disk.
        with tempfile.TemporaryFile() as spool:
            attachments = Attachments(self._engine, self._vault, connection, configuration.settings.public_url, spool)
            try:
                yield _Postman(server, connection, attachments)
            finally:
                await server.close()

    @staticmethod
    async def _next(db: AsyncConnection) -> Sequence[Record] | float:
        """The next deliveries, or the seconds until the rate allows one."""
        state, most = await read_state(db), _PAGE
        if state.why_resting("mail"):
            return []
        if (connection := state.configuration.connections.get(MAIL)) and connection.rate:
            amount, period = parse_rate(connection.rate)
            rate = await fetch_one(db, _ROOM, amount=amount, period=period)
            assert rate
            if (most := min(most, rate.room)) <= 0:
                return float(rate.wait)
        return await fetch(db, _NEXT, most=most)

    async def _send_page(self, postman: _Postman, holder: Holder, page: Sequence[Record], masker: Masker) -> None:
        """Each mark is written while the next mail is begun, and is committed before that mail ends."""
        marking: asyncio.Task[bool] | None = None

        async def last_word(delivery: Record) -> bool:
            return await (marking or is_still_wanted(holder, delivery))

        try:
            for delivery, following in zip(page, [*page[1:], None], strict=True):
                try:
                    answer = await postman.send(delivery._asdict(), partial(last_word, delivery))
                except Withdrawn:
                    return  # the rest of the page has probably gone with it
                except Declined as refusal:
                    await put_off(self._engine, delivery, refusal, masker)
                    if marking:
                        await marking
                    marking = None
                else:
                    marking = asyncio.create_task(mark_sent(holder, delivery, answer, masker, following))
        finally:
            if marking:
                await marking

    async def deliver(self) -> float | None:
        """Send what is due. Returns the seconds until there is more, where that is known."""
        async with self._engine.connect() as db:
            is_due = await fetch_value(db, f"SELECT EXISTS (SELECT {_PENDING})")
        wait = await self._send_all() if is_due else None
        await settle_reports(self._engine)
        return wait

    async def _send_all(self) -> float | None:
        async with self._database.exclusively(Advisory.MAIL, 0) as holder:
            async with self._engine.connect() as db:
                configuration, secrets = (await read_state(db)).configuration, await self._vault.read_all(db)
                page, masker = await self._next(db) if holder else [], Masker(secrets.values())
            if isinstance(page, float) or not (page and holder):
                return page or None  # type: ignore[return-value]
            first = page[0]
            try:
                async with self._postman(configuration, secrets) as postman:
                    while page and not isinstance(page, float):
                        await self._send_page(postman, holder, page, masker)
                        await settle_reports(self._engine)
                        async with self._engine.connect() as db:
                            page = await self._next(db)
            except Unreachable as outage:
                await put_off(self._engine, first, outage, masker)
            return page if isinstance(page, float) else None

    async def test_mail(self, request: dict[str, Any]) -> dict[str, Any]:
        """Send one mail at once, whatever is disabled, and say how far it got."""
        async with self._engine.connect() as db:
            configuration, secrets = (await read_state(db)).configuration, await self._vault.read_all(db)
        text = f"{request['by']} asked for this test. The scheduler's mail works.\n"
        delivery = {"recipient": request["to"], "subject": "[qjs] Test mail", "body": text, "uid": uuid.uuid4()}
        delivery |= {"made_at": datetime.now(UTC), "html": None, "files": [], "sender": None, "reply_to": None}
        stages, failed = ["settings"], None
        try:
            async with self._postman(configuration, secrets) as postman:
                try:
                    answer = await postman.send(delivery)
                finally:
                    stages += dict.fromkeys([*postman.server.stages, "sender", "recipient", "message"])
        except NotSent as error:
            failed, answer = error.stage, str(error).removeprefix(f"{error.stage}: ")
            stages = stages[: stages.index(failed if failed in stages else "connection")]
        return {"passed": stages, "failed": failed, "answer": Masker(secrets.values()).text(answer)}
