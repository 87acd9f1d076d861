"""The jobs, and the clerks and vendors who keep them busy."""

import asyncio
import json
import shutil
import time
from itertools import count
from pathlib import Path
from random import Random

from tests.chaos.plant import LEASE, SLOTS

ACCOUNTS, CAP = 300, 5
_MOST_WAITING = 4
READERS = ["ann@example.com", "bob@example.com"]
PARENTS = {"import": "download", "totals": "import"}

# Each change of an account takes a while, so that a batch is several transactions and faults fall inside it.
_BOOKS = f"""
CREATE TABLE debt (ourfile char(6) PRIMARY KEY, cdate date, sweeps int NOT NULL DEFAULT 0, payments int NOT NULL DEFAULT 0);
CREATE TABLE dnote (id serial PRIMARY KEY, ourfile char(6) NOT NULL, ndate date, note text);
CREATE TABLE payment (reference text, ourfile char(6));
CREATE INDEX ON dnote (ourfile);
INSERT INTO debt (ourfile, cdate)
SELECT lpad(n::text, 6, '0'), CASE WHEN n > {ACCOUNTS} THEN current_date END FROM generate_series(1, {ACCOUNTS} + 20) n;
CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.005); RETURN NEW; END';
CREATE TRIGGER dawdle BEFORE UPDATE ON debt FOR EACH ROW EXECUTE FUNCTION dawdle();
"""

_RULES = {
    "swept": {
        "trigger": "SYSTEM.SWEEP",
        "actions": [{"set": {"debt.sweeps": "debt.sweeps + 1"}}, {"note": "{m.ticket}"}],
    },
    "paid": {"trigger": "SYSTEM.PAID", "actions": [{"set": {"debt.payments": "debt.payments + 1"}}]},
}


def account(number):
    return f"{number:06}"


class Workload:
    def __init__(self, plant, seed):
        self._plant, self._seed, self.folder = plant, seed, plant.folder / "work"
        self.archive = plant.disk.path / "archive"
        self.tickets, self.files = {}, {}
        """The run that each request was answered with, and the rows of each file that was sent."""
        self.jobs, self.closing = self._jobs(Random(seed)), asyncio.Event()

    def _command(self, machine, every, seconds, fails_one_in=0, env=None, **more):
        locks = [*more.get("exclusive", []), *([more["queue"]] if "queue" in more else [])]
        return {
            "machine": machine,
            "steps": [{"command": ["bash", "job.sh", str(seconds), str(fails_one_in), *locks]}],
            "workdir": str(self.folder),
            "env": {"SLOTS": str(SLOTS), "CAPPED": "A", "CAP": str(CAP), **(env or {})},
            **({"schedule": {"every": f"{every}s"}} if every else {}),
            **more,
        }

    def _jobs(self, random):
        def short():
            return round(random.uniform(0.1, 0.7), 2)

        command, again = self._command, {"delay": "1s", "backoff": 1}
        load = {"file": "inbox/*.csv", "connection": "books", "table": "payment", "archive": "archive"}
        jobs = {
            **{f"crowd-{number}": command("A", 6, 0.5 + short()) for number in range(CAP + 1)},
            "once": command("any", 2, short(), 7, notify={"on_error": READERS[:1]}),
            "punctual": command(["B", "A"], 2, short(), missed="skip"),
            "every-time": command("any", 5, 0.1, missed="all"),
            "retried": command("any", 3, short(), 3, retries=again | {"count": 2}),
            "untidy": command("B", 4, short(), env={"LEAVES_A_DAEMON": "yes"}),
            "merge-a": command("A", 3, short(), exclusive=["MERGE"]),
            "merge-b": command("B", 3, short(), exclusive=["MERGE"]),
            "merge-and-print": command("any", 4, short(), exclusive=["MERGE"], queue="PRINTER"),
            "print": command("any", 3, short(), queue="PRINTER"),
            "download": command("B", 4, short(), 4),
            "import": command("A", 4, short(), run_if_done=["download"]),
            "totals": command("any", None, short(), run_if_done=["import"]),
            "report": command("any", 3, 0.1, report={"to": READERS}),
            "asked": command("any", None, short(), params={"ticket": ""}),
            "backup": command("A", None, 3 * LEASE, exclusive=["TAPE"], params={"ticket": ""}),
            "verify": command("any", 3, 0.1, exclusive=["TAPE"]),
            "load": {
                "machine": "any",
                "schedule": {"every": "6s"},
                "steps": [{"load": load | {"follow_up": {"trigger": "PAID"}}}],
            },
            "sweep": {
                "machine": "any",
                "params": {"ticket": ""},
                "retries": again | {"count": 100},
                "steps": [{"qfilestep": {"trigger": "SWEEP"}}],
            },
        }
        # A hold is there to make a person look, and here nobody may step in.
        return {name: job | {"on_failure": "continue"} for name, job in jobs.items()}

    async def apply(self, **sections):
        await self._plant.api("POST", "definitions", {"files": [{"text": json.dumps(sections)}]})

    async def prepare(self):
        """All but the scheduled jobs."""
        plant = self._plant
        for folder in (self.folder / "locks", self.folder / "inbox", self.archive):
            folder.mkdir(parents=True)
        (self.folder / "journal").touch()
        shutil.copy(Path(__file__).with_name("job.sh"), self.folder)
        await plant.sql("CREATE DATABASE books")
        async with plant.connection("books") as books:
            await books.execute(_BOOKS)
        mail = {"url": f"smtp://127.0.0.1:{plant.links['notifiers>mail'].port}", "from": "scheduler@example.com"}
        notes = {"table": "dnote", "date": "ndate", "text": "note"}
        await self.apply(
            settings={"zone": "UTC"},
            machines={"A": {"cap": CAP}},
            connections={"books": {"url": plant.url("books", plant.links["firm>postgres"].port)}, "mail": mail},
            folders={"inbox": str(self.folder / "inbox"), "archive": str(self.archive)},
            accounts={"connection": "books", "table": "debt", "key": "ourfile", "notes": notes},
            rules=_RULES,
            jobs={"asked": self.jobs["asked"]},
        )

    async def end_schedules(self):
        await self.apply(jobs={name: job | {"active": False} for name, job in self.jobs.items() if "schedule" in job})

    def journal(self):
        return (self.folder / "journal").read_text()

    async def request(self, job, ticket):
        answer = await self._plant.api("POST", f"jobs/{job}/runs", {"params": {"ticket": ticket}}, key=ticket)
        self.tickets[ticket] = answer["id"]
        return answer["id"]

    async def _clerk(self, job, pause, *, waits):
        random = Random(f"{self._seed} {job}")
        for number in count(1):
            run = await self.request(job, f"{job}-{number}")
            while True:
                await asyncio.sleep(random.uniform(0, 2 * pause))
                if self.closing.is_set():
                    return
                if not waits or (await self._plant.api("GET", f"runs/{run}"))["status"] in ("SUCCESS", "ERROR"):
                    break

    async def _vendor(self):
        random = Random(f"{self._seed} vendor")
        while not self.closing.is_set():
            name = f"payments-{len(self.files) + 1}.csv"
            payers = random.sample(range(1, ACCOUNTS + 1), 20)
            rows = self.files[name] = [(f"{name}/{payer}", account(payer)) for payer in payers]
            (draft := self.folder / name).write_text("reference,ourfile\n" + "".join(f"{a},{b}\n" for a, b in rows))
            draft.rename(self.folder / "inbox" / name)
            # It sends no faster than they are loaded, or a slow computer would end with a backlog to work off.
            next_at = time.monotonic() + random.randint(3, 12)
            while not self.closing.is_set() and (time.monotonic() < next_at or self._files_waiting() >= _MOST_WAITING):
                await asyncio.sleep(0.5)

    def _files_waiting(self):
        return len(list((self.folder / "inbox").iterdir()))

    async def keep_busy(self, *, backups):
        """Until `closing` is set. A backup outlasts the lease, so it takes a while to finish."""
        await asyncio.gather(
            self._vendor(),
            self._clerk("asked", 1.5, waits=False),
            self._clerk("sweep", 2, waits=True),
            *([self._clerk("backup", 3, waits=True)] if backups else []),
        )
