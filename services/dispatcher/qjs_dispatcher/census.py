"""Reading the installation's gauges when Prometheus asks. One dispatcher gives them at a time, so no sum has them twice."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from typing import Any

import asyncpg
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from qjs_contracts.advisory_locks import Advisory
from qjs_dispatcher.figures import Reading, readings
from qjs_infra.database import DATABASE_ERRORS, Database, describe
from qjs_infra.logs import log

# The right to give them is a lock of the session, which ends when this dispatcher dies, freezes or is no longer scraped.
_SESSION = {"idle_session_timeout": "90s", "statement_timeout": "5s", "max_parallel_workers_per_gather": "0"}
_TAKE_LOCK = f"SELECT pg_try_advisory_lock({Advisory.CENSUS})"
_ANSWER_SECONDS = 8
# However often it is scraped, the database spends a twentieth of its time on this at most.
_REST_FACTOR = 20


def _families(reading: Reading, rows: Sequence[Sequence[Any]]) -> Iterator[GaugeMetricFamily]:
    width = len(reading.labels)
    values: dict[tuple[str, ...], Sequence[Any]] = {(str(one),): [0] * len(reading.gauges) for one in reading.usual}
    values |= {tuple(row[:width]): row[width:] for row in rows}
    for place, (name, meaning) in enumerate(reading.gauges.items()):
        family = GaugeMetricFamily(name, meaning, labels=reading.labels)
        for labels, row in values.items():
            family.add_metric(labels, float(row[place] or 0))
        yield family


class Census(Collector):
    def __init__(self, url: str, most_jobs: int) -> None:
        self._database, self._readings = Database(url, "dispatcher", _SESSION), readings(most_jobs)
        self._loop, self._one_at_a_time = asyncio.get_running_loop(), asyncio.Lock()
        self._connection: asyncpg.Connection[Any] | None = None
        self._last: list[GaugeMetricFamily] = []
        self._fresh_until, self._trouble = 0.0, ""

    def describe(self) -> list[GaugeMetricFamily]:
        """Without this, registering it would call `collect`."""
        return []

    def collect(self) -> list[GaugeMetricFamily]:
        """Called in the thread that serves /metrics."""
        return asyncio.run_coroutine_threadsafe(self.take(), self._loop).result(_ANSWER_SECONDS * 2)

    async def take(self) -> list[GaugeMetricFamily]:
        """Nothing while another dispatcher gives them, or the database does not answer."""
        try:
            async with asyncio.timeout(_ANSWER_SECONDS), self._one_at_a_time:
                families = await self._read()
        except DATABASE_ERRORS as error:
            self.close()
            if describe(error) != self._trouble:
                self._trouble = describe(error)
                log.warning("the installation's metrics cannot be read", error=self._trouble)
            return []
        self._trouble = ""
        return families

    async def _read(self) -> list[GaugeMetricFamily]:
        if self._connection is None or self._connection.is_closed():
            self._connection = await self._database.connect()
        connection = self._connection
        if not await connection.fetchval(_TAKE_LOCK):
            return []
        if (began := time.monotonic()) >= self._fresh_until:
            self._last = [
                family for one in self._readings for family in _families(one, await connection.fetch(one.sql))
            ]
            self._fresh_until = began + min((time.monotonic() - began) * _REST_FACTOR, 60)
        return self._last

    def close(self) -> None:
        if self._connection:
            self._connection.terminate()
        self._connection = None
