"""The services' own steps, called one at a time on a real database whose clock the test sets."""

import json
import textwrap
import time
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import httpx

from qjs_console.api.app import build_app
from qjs_console.gateway.access import Gateway
from qjs_console.gateway.app import with_gateway
from qjs_console.people import admit_owner
from qjs_dispatcher.clock import Vigil
from qjs_dispatcher.overdue import find_overdue
from qjs_dispatcher.tick import tick
from qjs_executor.console_store import ConsoleStore
from qjs_executor.store import DatabaseStore
from qjs_infra.database import BY_INDEX, Database, execute, fetch
from qjs_infra.presence import Presence
from qjs_infra.settings import WayToConsole
from qjs_infra.vault import Vault
from qjs_notifier.channels.webhooks import Webhooks
from qjs_notifier.mail import MailRoom
from qjs_notifier.notice import notice

TOKEN = "a-token-for-the-tests-alone"
KEY = "a-key-for-the-tests-alone-0123456789"
MONDAY = datetime(2027, 3, 1, tzinfo=UTC)
TEST_CLOCK = [
    "CREATE TABLE test_clock AS SELECT timestamptz '2027-03-01 00:00Z' AS at",
    "CREATE OR REPLACE FUNCTION qjs_now() RETURNS timestamptz LANGUAGE sql AS 'SELECT at FROM test_clock'",
    """UPDATE scheduler SET configuration = '{"settings": {"zone": "UTC"}}'""",
]


def on(clock, day=1):
    """That time of day on that day of March 2027, whose 1st is a Monday."""
    return datetime.fromisoformat(f"2027-03-01T{clock}Z") + timedelta(days=day - 1)


def defined(jobs):
    """Definitions in which each job runs `true` on M1, unless it says otherwise."""
    return {name: {"machine": "M1", "steps": [{"command": ["true"]}], **job} for name, job in jobs.items()}


class Hand:
    """An executor whose jobs end when and how the test says."""

    def __init__(self, store, slots):
        self.store, self.slots, self.running, self.silent = store, slots, {}, False

    async def claim(self):
        taken = {one["slot"] for one in self.running.values()}
        free = [slot for slot in range(1, self.slots + 1) if slot not in taken]
        claimed = await self.store.exchange([], [], [], free, None)
        self.running |= {one["name"]: one for one in claimed}
        return [one["name"] for one in claimed]

    async def finish(self, name, cause=None, chunks=()):
        assignment = self.running.pop(name)
        whose = {key: assignment[key] for key in ("run", "attempt")}
        result = whose | {
            "exit_code": 0,
            "needs_turn": assignment["needs_turn"],
            "mails": "report" in assignment["job"],
        }
        if cause:
            result |= {"cause": cause, "exit_code": 3, "error": {"description": "it broke", "step": 1}}
        await self.store.exchange([result], [], [chunk | whose for chunk in chunks], [], None)
        return assignment["run"]


class Office:
    def __init__(self, url):
        self.url, self.now, self._elapsed = url, MONDAY, 0.0
        self.engine = Database(url, "dispatcher", BY_INDEX).engine()
        self.console_engine = Database(url, "console").engine()
        self.vault, self.hands = Vault(KEY), []
        notifier = Database(url, "notifier"), self.console_engine, self.vault
        self.mail, self.webhooks = MailRoom(*notifier), Webhooks(*notifier)
        self.vigil = Vigil(lambda: self._elapsed)
        self.app = build_app(self.console_engine, self.vault)
        self.app.state.database = Database(url, "backup")
        self.gateway = Gateway(Database(url, "console"), self.vault)
        self.transport = httpx.ASGITransport(with_gateway(self.app, self.gateway))
        self.http = httpx.AsyncClient(transport=self.transport, base_url="http://console/api/v1")

    async def open(self):
        async with self.engine.begin() as db:
            await admit_owner(db, TOKEN)
        await self.tick()

    async def close(self):
        for hand in self.hands:
            if isinstance(hand.store, DatabaseStore):
                await hand.store.leave()
                await hand.store.engine.dispose()
        await self.gateway.close()
        await self.webhooks.stop()
        await self.http.aclose()
        await self.engine.dispose()
        await self.console_engine.dispose()

    async def sql(self, statement, **params):
        async with self.engine.begin() as db:
            run = fetch if statement.startswith("SELECT") else execute
            return await run(db, statement, **params)

    async def call(self, method, path, body=None, *, token=TOKEN, **query):
        headers = {"Authorization": f"Bearer {token}"}
        return await self.http.request(method, path, json=body, params=query, headers=headers)

    async def ask(self, method, path, body=None, **options):
        response = await self.call(method, path, body, **options)
        assert response.is_success, response.text
        return response.json()

    async def get(self, path, **query):
        return await self.ask("GET", path, **query)

    async def post(self, path, body=None, **options):
        return await self.ask("POST", path, body, **options)

    async def try_apply(self, text, **options):
        files = [{"name": "jobs.yaml", "text": textwrap.dedent(text).lstrip("\n")}]
        return await self.call("POST", "definitions", {"files": files, **options})

    async def apply(self, jobs=None, **sections):
        response = await self.try_apply(json.dumps({"jobs": defined(jobs or {}), **sections}))
        assert response.is_success, response.text
        return response.json()

    def through_console(self, token):
        return ConsoleStore(WayToConsole(url="http://localhost"), token, self.transport)

    async def hire(self, machine="M1", slots=4, *, token=None):
        """With a machine's token, it goes through the console."""
        database = Database(self.url, f"executor{len(self.hands)}", BY_INDEX)
        store = self.through_console(token) if token else DatabaseStore(database, self.vault)
        me = Presence("executor", machine, "http://nowhere/metrics", timedelta(seconds=30), machine, slots)
        await store.register(me)
        self.hands.append(Hand(store, slots))
        await self.tick()
        return self.hands[-1]

    async def request(self, job, **body):
        await self._set_clock(self.now + timedelta(milliseconds=1))
        return (await self.post(f"jobs/{job}/runs", body))["id"]

    async def tick(self):
        """Until there is nothing left to do at this instant."""
        deadline = time.monotonic() + 60
        while True:
            ticked = await tick(self.engine, self.vigil)
            more_is_due = ticked.next_in is not None and ticked.next_in <= 0
            if not (ticked.decided or more_is_due or await self.sql("SELECT 1 FROM wake")):
                return
            assert time.monotonic() < deadline, "the ticks never come to rest"

    async def work(self, hand, *, failing=()):
        """Let an executor run all that it can get, and return the jobs in the order that they started."""
        started = []
        await self.tick()
        while names := await hand.claim():
            started += names
            for name in names:
                await self._set_clock(self.now + timedelta(milliseconds=1))
                await hand.finish(name, "exit" if name in failing else None)
            await self.tick()
        return started

    async def _set_clock(self, to):
        self.now = to
        await self.sql("UPDATE test_clock SET at = :at", at=to)

    async def _renew(self):
        for hand in self.hands:
            if not hand.silent and hand.store.identity:
                await hand.store.renew()

    async def wait_until(self, to):
        """Time passes under the eyes of the dispatcher, which then ticks and looks round."""
        while self.now < to:
            step = min(to - self.now, timedelta(seconds=9))
            self.now, self._elapsed = self.now + step, self._elapsed + step.total_seconds()
            self.vigil.observe(self.now)
        await self._set_clock(to)
        await self.sql("UPDATE scheduler SET ticked_at = :at", at=to)
        await self._renew()
        await self.tick()
        await find_overdue(self.engine, self.vigil)
        await self.tick()

    async def wait(self, seconds):
        await self.wait_until(self.now + timedelta(seconds=seconds))

    async def be_down_until(self, to):
        """Time passes with no dispatcher, and none has ticked yet."""
        self._elapsed += (to - self.now).total_seconds()
        await self.set_clock(to)

    async def set_clock(self, to):
        """The clock changes although no time has passed."""
        await self._set_clock(to)
        await self._renew()

    async def notify(self):
        while await notice(self.console_engine, self.vault):
            pass
        await self.webhooks.look()
        return await self.mail.deliver()

    async def runs(self, job):
        """Oldest first."""
        return (await self.get("runs", job=job, limit=5000))[::-1]

    async def story(self, job):
        """Such as ["SUCCESS", "SKIPPED held", "WAITING paused"]."""
        return [
            " ".join(filter(None, (run["status"], run["cause"] or run["wait_reason"]))) for run in await self.runs(job)
        ]

    async def job(self, name):
        return next(job for job in await self.get("jobs") if job["name"] == name)

    async def why(self, job):
        await self.sql("DELETE FROM process WHERE service = 'dispatcher'")
        await self.sql(
            """INSERT INTO process (service, name, host, pid, metrics_url, lease, started_at, renewed_at)
               VALUES ('dispatcher', 'dispatcher', 'here', 1, '', '1 year', qjs_now(), qjs_now())"""
        )
        return await self.get(f"jobs/{job}/why")

    async def events(self, kind):
        return [event for event in await self.get("events", limit=100_000) if event["type"] == kind]


@asynccontextmanager
async def open_office(url):
    office = Office(url)
    await office.open()
    try:
        yield office
    finally:
        await office.close()
