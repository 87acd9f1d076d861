"""Taking each batch through its life, and handing its chunks to this service's workers.

Every service does this for every batch. Chunks are shared out by the firm's database, and a lock lets one service at
a time open or close a batch.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from qjs_contracts.advisory_locks import Advisory
from qjs_contracts.refusal import Refused
from qjs_contracts.statuses import BatchStatus
from qjs_infra.database import Record, describe, is_outage
from qjs_infra.logs import log
from qjs_infra.state import read_state
from qjs_qfilestep.batches.chunks import ChunkWorker
from qjs_qfilestep.batches.closing import close_batch, end_batch
from qjs_qfilestep.batches.opening import open_batch
from qjs_qfilestep.batches.records import batches_under_way, read_frozen, tally, update_batch
from qjs_qfilestep.desk import Desk
from qjs_qfilestep.firm import Firm
from qjs_qfilestep.rules.rulebook import Frozen, Rulebook, load_rulebook

LOOK_SECONDS = 0.25
_TRUSTED_SECONDS = 2  # for so long after a look at its run, a batch's chunks may be taken
_OPENING_PATIENCE = 60
_HOPELESS_FAILURES = 1000


@dataclass
class _InHand:
    opened: int
    since: float = field(default_factory=time.monotonic)
    task: asyncio.Task[None] | None = None
    alone_on_it: bool = False
    """This service is opening or closing it."""
    frozen: Frozen | None = None
    firm: Firm | None = None
    book: Rulebook | None = None
    worker: ChunkWorker | None = None
    workable_until: float = 0
    fault: str | None = None


class Foreman:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._batches: dict[int, _InHand] = {}
        self.wake: Callable[[], None] = lambda: None
        self.wake_workers: Callable[[], None] = lambda: None
        self.worked_at = 0.0

    @property
    def is_busy(self) -> bool:
        return time.monotonic() - self.worked_at < LOOK_SECONDS or any(
            one.alone_on_it for one in self._batches.values()
        )

    async def look(self) -> float | None:
        async with self._desk.engine.connect() as db:
            batches = await batches_under_way(db)
            resting = bool(batches and (await read_state(db)).why_resting("qfilestep"))
        earlier, self._batches = self._batches, {}
        for batch in batches:
            own = earlier.pop(batch.id) if batch.id in earlier and earlier[batch.id].opened == batch.opened else None
            self._batches[batch.id] = own = own or _InHand(batch.opened)
            workable = batch.status == BatchStatus.APPLYING and batch.wanted and batch.leased and not resting
            own.workable_until = time.monotonic() + _TRUSTED_SECONDS if workable else 0
            if resting and self._can_rest(batch):
                own.since = time.monotonic()
            elif own.task is None or own.task.done():
                own.task = asyncio.create_task(self._tend(batch, own))
            elif batch.status == BatchStatus.OPENING and not batch.wanted and own.alone_on_it:
                own.task.cancel()
        for gone in earlier.values():
            gone.workable_until = 0
        return LOOK_SECONDS if batches and not (resting and all(map(self._can_rest, batches))) else None

    def _can_rest(self, batch: Record) -> bool:
        """One that is stopped or finished is still closed, and the chunks that were in hand are still counted."""
        if batch.status == BatchStatus.APPLYING and time.monotonic() - self.worked_at < _TRUSTED_SECONDS:
            return False
        return bool(batch.wanted) and batch.status != BatchStatus.CLOSING

    async def work(self) -> float | None:
        """One chunk of each batch."""
        did_some = False
        for own in list(self._batches.values()):
            if own.worker and not own.fault and time.monotonic() < own.workable_until:
                try:
                    if await own.worker.apply_one():
                        did_some, self.worked_at = True, time.monotonic()
                    elif time.monotonic() - self.worked_at < LOOK_SECONDS:
                        self.wake()
                except Exception as error:
                    if not is_outage(error):
                        own.fault = ": ".join([*getattr(error, "__notes__", []), describe(error)])
        return 0 if did_some else None

    async def stop(self) -> None:
        tasks = [own.task for own in self._batches.values() if own.task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _tend(self, batch: Record, own: _InHand) -> None:
        try:
            if batch.status == BatchStatus.APPLYING and batch.wanted and await self._goes_on(batch, own):
                return
            async with self._desk.database.exclusively(Advisory.BATCH, batch.id) as alone:
                if alone:
                    await self._advance(batch, own)
        except Exception as error:
            log.error(
                "a batch could not go on",
                run=batch.run_id,
                batch=batch.id,
                error=describe(error),
                exc_info=None if is_outage(error) else error,
            )
            await asyncio.sleep(0.5)

    async def _load(self, batch: Record, own: _InHand) -> tuple[Frozen, Firm]:
        """The way to the firm is looked up each time, so that a mended connection is used."""
        if own.frozen is None or (own.book is None and batch.status != BatchStatus.OPENING):
            async with self._desk.engine.connect() as db:
                own.frozen = await read_frozen(db, batch.id)
        firm = await self._desk.firm(own.frozen.mapping())
        if firm is not own.firm:
            own.firm, own.worker = firm, None
        return own.frozen, firm

    async def _goes_on(self, batch: Record, own: _InHand) -> bool:
        """Keep the workers supplied and the counts current. False once there is nothing left to do."""
        frozen, firm = await self._load(batch, own)
        try:
            if own.worker is None:
                own.book = own.book or await load_rulebook(firm, frozen, batch.trigger)
                own.worker = ChunkWorker(firm, own.book, batch.uid)
        except Refused as refusal:
            own.fault = str(refusal)
        self.wake_workers()
        async with firm.acquire() as ledger:
            counts = await tally(ledger, batch.uid)
        # A resumed batch does not give up, or it might never get past its bad accounts.
        if batch.opened == 1 and counts.pending and counts.failed >= _HOPELESS_FAILURES and counts.failed > counts.done:
            own.fault = f"{counts.failed:,} accounts failed, more than went through, so the others were not tried"
        async with self._desk.engine.begin() as db:
            if own.fault:
                await update_batch(db, batch, batch.status, "stop = true, detail = :detail", detail=own.fault)
            elif (counts.done, counts.failed) != (batch.done, batch.failed):
                await update_batch(
                    db, batch, batch.status, "done = :done, failed = :failed", done=counts.done, failed=counts.failed
                )
        return bool(counts.pending)

    async def _advance(self, seen: Record, own: _InHand) -> None:
        async with self._desk.engine.connect() as db:
            batch = next(
                (one for one in await batches_under_way(db) if (one.id, one.opened) == (seen.id, seen.opened)), None
            )
        if batch is None or batch.status != seen.status:
            return
        if batch.status == BatchStatus.OPENING and batch.wanted:
            await self._open(batch, own)
        elif batch.matches is None:
            async with self._desk.engine.begin() as db:
                await end_batch(db, batch, batch.status, BatchStatus.STOPPED, "it was stopped before any change")
        else:
            frozen, firm = await self._load(batch, own)
            notes = [
                f"Slow: {name} has no index on the account. Add one: CREATE INDEX ON {name} ({frozen.mapping().key_of(name)})"
                for name in (own.book.unindexed if own.book else [])
            ]
            own.alone_on_it = True
            try:
                await close_batch(self._desk, batch, firm, frozen, notes)
            finally:
                own.alone_on_it = False
        own.task = None
        self.wake()

    async def _open(self, batch: Record, own: _InHand) -> None:
        own.alone_on_it = True
        try:
            frozen, firm = await self._load(batch, own)
            own.book = await load_rulebook(firm, frozen, batch.trigger)
            await open_batch(self._desk, batch, firm, own.book)
        except Exception as error:
            # Changed fields that have left their queue must reach their batch, however long that takes.
            if is_outage(error) and (batch.run_id is None or time.monotonic() - own.since < _OPENING_PATIENCE):
                raise
            cause = str(error) if isinstance(error, Refused) else f"the firm's database: {describe(error)}"
            async with self._desk.engine.begin() as db:
                status = BatchStatus.REFUSED if batch.matches is None else BatchStatus.FAILED
                await end_batch(db, batch, batch.status, status, cause[:2000])
        finally:
            own.alone_on_it = False
