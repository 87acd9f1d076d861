"""The relay of account events, one step at a time."""

import json
from types import SimpleNamespace

import asyncpg
import pytest

from qjs_infra.database import Database, as_json
from qjs_qfilestep.batches.account_events import publish_account_events
from qjs_qfilestep.batches.records import add_chunk
from qjs_qfilestep.desk import Desk
from qjs_qfilestep.firm import ensure_ledger
from qjs_qfilestep.rules.matches import Matches
from qjs_qfilestep.rules.rulebook import Frozen
from qjs_qfilestep.rules.selection import CHUNK
from tests.support.books import ACCOUNTS


class Relay:
    def __init__(self, office):
        self._office, self.known = office, {}
        self.desk = Desk(Database(office.url, "qfilestep"), office.console_engine, office.vault)

    async def add_batch(self, connection, *accounts):
        """One that is done, with a chunk for each account, so far apart that a step publishes one."""
        frozen = {
            "now": "2027-03-01T00:00Z",
            "zone": "UTC",
            "rules": {},
            "accounts": ACCOUNTS | {"connection": connection},
        }
        await self._office.sql(
            """INSERT INTO batch (trigger, frozen, status, unpublished, made_at)
               VALUES ('SYSTEM.QFS', :frozen, 'done', true, qjs_now())""",
            frozen=as_json(frozen),
        )
        ((uid,),) = await self._office.sql("SELECT uid FROM batch ORDER BY id DESC LIMIT 1")
        async with (await self.desk.firm(Frozen.model_validate(frozen).mapping())).acquire() as firm:
            await ensure_ledger(firm)
            await firm.execute("INSERT INTO qjs.batch (uid, number, trigger) VALUES ($1, 1, 'SYSTEM.QFS')", uid)
            for number, account in enumerate(accounts):
                await add_chunk(firm, uid, 1 + number * CHUNK, Matches.of([account], None))
            await firm.execute("UPDATE qjs.chunk SET unpublished = true, at = now() WHERE batch = $1", uid)
        return uid

    async def step(self):
        """Returns the accounts that it has announced."""
        announced = []

        async def publish(messages, exchange):
            announced.extend(json.loads(body)["data"]["account"] for _, _, body in messages)

        await publish_account_events(self.desk, SimpleNamespace(publish=publish), self.known)
        return announced


@pytest.fixture
async def relay(office, servers, books_url):
    with servers.database() as other:
        await office.apply(connections={"books": {"url": books_url}, "other": {"url": other}})
        yield (relay := Relay(office))
        await relay.desk.firms.close()


async def test_each_batch_is_read_once_is_announced_from_its_own_database_and_is_then_forgotten(office, relay):
    await relay.add_batch("books", "a1")
    longer = await relay.add_batch("other", "b1", "b2", "b3")
    assert await relay.step() == ["a1", "b1"]
    await office.sql("UPDATE batch SET frozen = '{}'")  # which would fail if it were read again
    assert [await relay.step(), await relay.step()] == [["b2"], ["b3"]]
    assert list(relay.known) == [longer]
    assert ([await relay.step(), await relay.step()], relay.known) == ([[], []], {})


async def test_a_connection_that_is_changed_in_the_middle_of_a_batch_counts_at_once(office, relay, books_url):
    await relay.add_batch("books", "a1", "a2")
    assert await relay.step() == ["a1"]
    await office.apply(connections={"books": {"url": f"{books_url}_gone"}})
    with pytest.raises(asyncpg.InvalidCatalogNameError):
        await relay.step()
    await office.apply(connections={"books": {"url": books_url}})
    assert await relay.step() == ["a2"]
