"""Every kind of fault, and a seeded plan of them. Faults overlap, but only one at a time has each target."""

import asyncio
import signal
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from random import Random

from tests.chaos.links import CUT, DEAF, STALLED
from tests.chaos.plant import DISPATCHERS, EXECUTORS, LEASE, SERVERS, SERVICES, eventually, signal_all

LEAP = timedelta(days=24)
_AT_ONCE = 5
_ON_BROKER = [f"{name}>rabbitmq" for name in SERVICES if name != "console"]
_OTHER_LINKS = ["firm>postgres", "notifiers>mail", "client>console"]
_LINKS = [*(f"{name}>postgres" for name in SERVICES), *_ON_BROKER, *_OTHER_LINKS, *_OTHER_LINKS]

# A sweep has changed some accounts, or a load has committed and its file is still in the inbox.
_IN_MID_BATCH = """
SELECT pid FROM run JOIN batch ON batch.run_id = run.id AND batch.attempt = run.attempt
WHERE run.status = 'RUNNING' AND trigger = $1 AND (done > 0 OR trigger = 'SYSTEM.PAID')
"""

# Each kind has its targets. Going through the whole list hits each of them once.
KINDS = {
    "kill": [*SERVICES, *SERVERS],
    "freeze": [*SERVICES, *SERVERS],
    "cut": [*_LINKS, "postgres", "rabbitmq"],
    "stall": [*_LINKS, "postgres", "rabbitmq"],
    "lose answers": _LINKS,
    "kill a slot": [*EXECUTORS],
    # A daemon that has left its job's process group outlives this, and the job that starts one runs on B.
    "kill with its slots": [name for name, machine in EXECUTORS.items() if machine == "A"],
    "failover": ["dispatchers"],
    "wipe": ["rabbitmq"],
    "duplicate": ["rabbitmq"] * 2,
    "garble": ["rabbitmq"] * 2,
    "fill": ["disk"] * 2,
    "set the clock": ["clock"] * 3,
    "leap and return": ["clock"],
}


@dataclass(frozen=True)
class Fault:
    kind: str
    target: str
    seconds: float
    pause: float
    seed: int


def plan(seed, number, kinds):
    """One of each kind comes first, so that a short plan has them all."""
    random = Random(seed)
    deck = [(kind, random.choice(targets)) for kind, targets in kinds.items()]
    random.shuffle(deck)
    while len(deck) < number:
        every = [(kind, target) for kind, targets in kinds.items() for target in targets]
        deck += random.sample(every, len(every))

    def seconds(target):
        """Some outlast the lease, most often where a lease is at stake."""
        is_long = random.random() < (0.4 if target.startswith("executor") else 0.1)
        return random.uniform(LEASE + 2, 2 * LEASE) if is_long else random.uniform(0.2, 3)

    return [Fault(*card, seconds(card[1]), random.uniform(0.1, 1.2), random.getrandbits(32)) for card in deck[:number]]


class Saboteur:
    def __init__(self, plant, subscriber, workload):
        self._plant, self._subscriber, self._workload = plant, subscriber, workload
        self._targets, self._ahead = defaultdict(asyncio.Lock), timedelta()
        self.done = Counter()
        self._by_kind = {
            "kill": self._kill,
            "freeze": self._freeze,
            "cut": partial(self._break_links, CUT),
            "stall": partial(self._break_links, STALLED),
            "lose answers": partial(self._break_links, DEAF),
            "kill a slot": self._kill_slot,
            "kill a batch's slot": self._kill_slot_of_batch,
            "kill with its slots": partial(self._kill, depth=1),
            "failover": self._failover,
            "wipe": self._wipe,
            "duplicate": partial(self._forge, subscriber.duplicate),
            "garble": partial(self._forge, subscriber.garble),
            "fill": self._fill,
            "set the clock": self._set_clock,
            "leap and return": self._leap,
        }

    async def carry_out(self, faults):
        room = asyncio.Semaphore(_AT_ONCE)

        async def inflict(fault):
            async with self._targets[fault.target]:
                self._note("begins", fault)
                await self._by_kind[fault.kind](fault)
                self._note("ends", fault)
            self.done[fault.kind] += 1
            room.release()

        async with asyncio.TaskGroup() as tasks:
            for fault in faults:
                await room.acquire()
                await asyncio.sleep(fault.pause)
                tasks.create_task(inflict(fault))

    def _note(self, what, fault):
        with (self._plant.folder / "logs" / "faults.log").open("a") as log:
            print(time.strftime("%FT%TZ", time.gmtime()), fault.kind, fault.target, what, file=log)

    async def _back(self, name):
        """So that its next fault finds it at work."""
        part = self._plant.parts[name]
        await eventually(lambda: part.process and part.program.is_ready())
        await eventually(partial(self._plant.is_well, name), 5, 0.5)

    async def _kill(self, fault, depth=0):
        # PostgreSQL dies whole, as in a power cut, or only at its head.
        async with self._plant.killed(fault.target, depth or (fault.target == "postgres" and fault.seed % 2)):
            await asyncio.sleep(min(fault.seconds, 2))
        await self._back(fault.target)

    async def _kill_slot(self, fault):
        part = self._plant.parts[fault.target]
        await eventually(lambda: part.family()[1:])
        with suppress(Exception):
            slots = part.family()[0].children()
            signal_all([max(slots, key=lambda slot: len(slot.children()))], signal.SIGKILL)
        await asyncio.sleep(2)

    async def _kill_slot_of_batch(self, fault):
        """For showing a guard, since a kill at random seldom falls inside a batch."""

        async def kill():
            pids = [row[0] for row in await self._plant.sql(_IN_MID_BATCH, fault.target)]
            slots = [one for name in EXECUTORS for one in self._plant.parts[name].family() if one.pid in pids]
            signal_all(slots, signal.SIGKILL)
            return slots

        await eventually(kill, every=0.3)

    async def _freeze(self, fault):
        part = self._plant.parts[fault.target]
        await eventually(lambda: part.process)
        signal_all(frozen := part.family()[:1], signal.SIGSTOP)
        if fault.target in SERVERS:
            signal_all(frozen := part.family(), signal.SIGSTOP)
        try:
            await asyncio.sleep(fault.seconds)
        finally:
            signal_all(frozen, signal.SIGCONT)

    def _failing(self, how, names):
        stack = ExitStack()
        for name in names:
            stack.enter_context(self._plant.links[name].failing(how))
        return stack

    async def _break_links(self, how, fault):
        names = [name for name in self._plant.links if fault.target in (name, name.partition(">")[2])]
        with self._failing(how, names):
            await asyncio.sleep(fault.seconds)

    async def _failover(self, fault):
        """Both are cut off across a due time, and the second returns while work that the first began is under way."""
        first, second = Random(fault.seed).sample([f"{name}>postgres" for name in DISPATCHERS], 2)
        with self._failing(CUT, [second]):
            with self._failing(CUT, [first]):
                await asyncio.sleep(3)
            begun = self._workload.journal().count("begin")
            await eventually(lambda: self._workload.journal().count("begin") > begun, 10)

    async def _wipe(self, fault):
        """What waits in a subscriber's queue goes with the disk, and a broker keeps nothing for a queue that it lacks.
        So the services are cut off while the subscriber empties its queue, and until it has declared it again."""
        with self._failing(CUT, _ON_BROKER):
            await eventually(self._subscriber.has_caught_up)
            await self._plant.wipe_broker()
            await eventually(lambda: not self._subscriber.is_bound)
            await eventually(lambda: self._subscriber.is_bound)

    async def _forge(self, send, fault):
        await eventually(lambda: self._subscriber.is_bound)
        await send(Random(fault.seed))

    async def _fill(self, fault):
        with self._plant.disk.filler() as fill:
            for _ in range(int(10 + 5 * fault.seconds)):
                await asyncio.to_thread(fill)
                await asyncio.sleep(0.2)

    async def _move_clock(self, by):
        self._ahead += by
        await self._plant.sql("UPDATE chaos_clock SET ahead = $1", self._ahead)

    async def _set_clock(self, fault):
        """Ahead if it is behind, and otherwise back."""
        seconds = Random(fault.seed).uniform(3, 20)
        await self._move_clock(timedelta(seconds=seconds if self._ahead <= timedelta() else -seconds))

    async def _leap(self, fault):
        await self._move_clock(LEAP)
        await asyncio.sleep(1 + fault.seconds)
        await self._move_clock(-LEAP)
