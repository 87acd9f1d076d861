"""From a night that has been played to a row for each job and machine."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime

from qjs_console.forecast.cast import Run
from qjs_console.forecast.simulation import Night
from qjs_console.forecast.views import JobForecast, MachineForecast, Outlook, Spans
from qjs_contracts.quiet_hours import next_quiet, quiet_until
from qjs_contracts.statuses import Cause, Status

_NOTABLE_WAIT, _NOTABLE_IF_FREQUENT = 5, 120
"""Seconds. A shorter wait is not worth a reader's time."""
_MOST_SPANS = 120


class Summary:
    def __init__(self, night: Night) -> None:
        self._night, self._runs = night, [run for run in night.runs if run.tonight]
        ends = [(run.finished_at, run.job.name) for run in self._runs if run.counts and run.finished_at]
        self._done_at: datetime | None = max(ends)[0] if ends else None
        self._last_job: str | None = max(ends)[1] if ends else None
        self._edge = max(night.until, self._done_at or night.until)
        self._done_on: dict[str, datetime] = {}
        grouped: dict[tuple[str, int], list[Run]] = defaultdict(list)
        for run in self._runs:
            grouped[machine := self._machine_of(run), run.job.id].append(run)
            if run.counts and run.finished_at:
                self._done_on[machine] = max(run.finished_at, self._done_on.get(machine, run.finished_at))
        self.rows = sorted(
            (self._row(machine, runs) for (machine, _), runs in grouped.items()),
            key=lambda row: (row.machine.lower(), row.frequent, row.starts_at or row.due_at, row.job),
        )

    def _machine_of(self, run: Run) -> str:
        name = run.machine or run.definition.machine[0]
        if known := self._night.world.machines.get(name.lower()):
            return known.name
        if "here" in run.request:  # on a person's own computer
            return name
        return name.lower() if run.definition.on_any_machine and not run.machine else name.upper()

    def _spans(self, periods: Iterable[tuple[datetime, datetime]]) -> Spans:
        began, spans = self._night.began, Spans()
        whole = (self._edge - began).total_seconds()
        for since, until in sorted(periods):
            start, end = max((since - began).total_seconds(), 0), min((until - began).total_seconds(), whole)
            if spans and start - spans[-1][1] < whole / _MOST_SPANS:
                spans[-1] = spans[-1][0], max(spans[-1][1], round(end, 3))
            elif start <= end:
                spans.append((round(start, 3), round(end, 3)))
        return spans

    def _waited(self, run: Run) -> float:
        return sum(((one.until or self._night.now) - one.since).total_seconds() for one in run.delays)

    def _why_not(self, run: Run) -> str:
        if run.cause == Cause.HELD:
            return f"it is on hold ({run.job.hold})" if run.job.hold else "it was on hold at that time"
        return run.delays[-1].detail if run.delays else "a later time takes its place"

    def _row(self, machine: str, runs: list[Run]) -> JobForecast:
        job = runs[0].job
        started = [(run.started_at, run.finished_at) for run in runs if run.started_at and run.finished_at]
        # When the play stops, a run that nobody waits for may simply not have had its turn yet.
        unstarted = [
            run
            for run in runs
            if not run.started_at
            and (
                run.cause or (not self._night.cut_short and (run.counts or (not started and run.status != Status.DUE)))
            )
        ]
        longest = max((run for run in runs if run.started_at), key=self._waited, default=None)
        waits = self._waited(longest) if longest else 0
        least = _NOTABLE_IF_FREQUENT if job.frequent else _NOTABLE_WAIT
        notable = waits >= least
        delayed = [*unstarted, *(run for run in runs if notable and run.started_at and self._waited(run) >= least)]
        delays = [delay for run in delayed for delay in run.delays]
        return JobForecast(
            job=job.name,
            machine=machine,
            frequent=job.frequent,
            guessed=bool(started) and job.usual is None,
            overrunning=any(run.overrunning for run in runs),
            runs=len(started),
            not_run=len(unstarted),
            why_not=Counter(map(self._why_not, unstarted)).most_common(1)[0][0] if unstarted else None,
            due_at=min(run.due_at for run in runs),
            starts_at=min((start for start, _ in started), default=None),
            ends_at=max((end for _, end in started), default=None),
            waits=waits,
            waits_for=list(dict.fromkeys(one.detail for one in longest.delays))[:5] if longest and notable else [],
            running=self._spans(started),
            waiting=self._spans((delay.since, delay.until or self._edge) for delay in delays),
        )

    def _quiet(self, machine: str) -> Iterator[tuple[datetime, datetime]]:
        configuration = self._night.world.configuration
        limits = configuration.machine(machine)
        hours = [*(limits.quiet_hours if limits else []), *configuration.quiet_hours("dispatcher")]
        at: datetime | None = self._night.began
        while at and at < self._edge:
            if end := quiet_until(hours, at, configuration.zone):
                yield at, end
            at = next_quiet(hours, end or at, configuration.zone)

    def _warnings(self, dispatched: bool) -> Iterator[str]:
        world = self._night.world
        if not dispatched:
            yield "No dispatcher is running. This is what would happen if one started now."
        if world.disabled:
            yield "The dispatcher is disabled, so nothing starts."
        if broken := sorted(job.name for job in self._night.jobs.values() if job.definition is None):
            yield f"Left out, since their definitions cannot be used: {', '.join(broken[:10])}."

    def outlook(self, dispatched: bool) -> Outlook:
        night, machines = self._night, []
        for name, jobs in Counter(row.machine for row in self.rows).items():
            floor, quiet, done_at = night.floors[name], self._spans(self._quiet(name)), self._done_on.get(name)
            machines.append(
                MachineForecast(
                    name=name,
                    slots=floor.slots,
                    cap=floor.cap,
                    jobs=jobs,
                    done_at=None if night.cut_short else done_at,
                    quiet=quiet,
                )
            )
        return Outlook(
            made_at=night.began,
            until=night.until,
            shown_until=self._edge,
            done_at=None if night.cut_short else self._done_at,
            last_job=None if night.cut_short else self._last_job,
            cut_short_at=night.now if night.cut_short else None,
            runs=sum(row.runs for row in self.rows),
            jobs_waiting=len({row.job for row in self.rows if row.waits_for}),
            jobs_not_run=len({row.job for row in self.rows if is_missing(row)}),
            jobs_guessed=len({row.job for row in self.rows if row.guessed}),
            warnings=list(self._warnings(dispatched)),
            machines=machines,
        )


def is_missing(row: JobForecast) -> bool:
    """A frequent job that misses some of its times still does its work."""
    return row.not_run > 0 and not (row.frequent and row.runs)
