"""The guarantees. Each check yields a sentence for every breach that the evidence shows."""

from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

from tests.chaos.workload import ACCOUNTS, PARENTS, READERS, account

_INTERVALS_START = datetime(2001, 1, 1, tzinfo=UTC)
_LAST_EVENT = {"SUCCESS": "JobSucceeded", "ERROR": "JobFailed", "SKIPPED": "JobSkipped"}


def _lines(seen, what):
    return [line for line in seen.journal if line.what == what]


def _interval(job):
    return timedelta(seconds=int(job["schedule"]["every"].removesuffix("s")))


def _floor(at, interval):
    return at - (at - _INTERVALS_START) % interval


def _named(run):
    return f"run {run['id']} of {run['job']} ({' '.join(filter(None, (run['status'], run['cause'])))})"


def _differences(expected, found):
    for key in sorted(expected.keys() | found.keys()):
        if expected[key] != found[key]:
            yield key, f"{found[key]} times, not {expected[key]}"


def _begun_in_a_leap(seen):
    """The runs that began with a due time which has since been put back. A load writes no journal, so its event tells."""
    begun = [(line.run, line.value) for line in _lines(seen, "begin") if "schedule" in seen.jobs[line.job]]
    started = [data for kind, data in seen.events.values() if kind == "JobStarted" and data["job"] == "load"]
    begun += [(data["run"], data["due_at"]) for data in started]
    return {run for run, due in begun if run in seen.runs and datetime.fromisoformat(due) > seen.runs[run]["due_at"]}


def one_run_for_each_occurrence(seen):
    first, last = seen.period
    made = Counter((run["job"], run["due_at"]) for run in seen.runs.values() if run["scheduled"])
    for name, job in seen.jobs.items():
        due = _floor(first, _interval(job)) if "schedule" in job else last
        while due < last and (due := due + _interval(job)) <= last:
            if not made[name, due]:
                yield f"{name} has no run for {due:%T}"
    yield from (f"{name} has {count} runs for {due:%T}" for (name, due), count in made.items() if count > 1)
    # A run that only came because the clock was wrong stands for no time, once the clock has been put right.
    # Those that began while it was still wrong could not be known for what they were.
    # Of the rest a job can have two: one that waits for a slot, and one behind it.
    misled = _begun_in_a_leap(seen) if seen.leaps else set()
    early = [run for run in seen.runs.values() if run["origin"] == "schedule" and not run["scheduled"]]
    for name, count in Counter(run["job"] for run in early if run["id"] not in misled).items():
        if count > 2 * seen.leaps:
            yield f"{name} has {count} runs that stand for no time, after {seen.leaps} leaps of the clock"
    asked = Counter(run["ticket"] for run in seen.runs.values() if run["ticket"])
    for ticket, how in _differences(Counter(seen.tickets.keys()), asked):
        yield f"the request {ticket} was given a run {how}"


def statuses_are_final_and_true(seen):
    begun, ended = defaultdict(set), {(line.run, line.attempt): int(line.value) for line in _lines(seen, "end")}
    for line in _lines(seen, "begin"):
        begun[line.run].add(line.attempt)
    yield from (f"run {run} did work, and there is no record of it" for run in begun.keys() - seen.runs.keys())
    for kind, data in seen.events.values():
        if kind == "BatchEnded" and data["status"] in ("failed", "refused"):  # which a retry would hide
            yield f"batch {data['batch']} has no bad account, and is {data['status']}: {data['detail']}"
    for run in seen.runs.values():
        status, attempts, code = run["status"], begun[run["id"]], ended.get((run["id"], run["attempt"]))
        if status not in _LAST_EVENT:
            yield f"{_named(run)} never ended"
        elif "command" not in seen.jobs[run["job"]]["steps"][0]:
            if run["job"] == "sweep" and status != "SUCCESS":
                yield f"{_named(run)} did not succeed, for all its retries: {run['detail']}"
        elif max(attempts, default=0) > (0 if status == "SKIPPED" else run["attempt"]):
            yield f"{_named(run)} began an attempt that it does not own to"
        elif status == "SUCCESS" and code != 0:
            yield f"{_named(run)} {'never got to its end' if code is None else f'exited with {code}'}"
        elif status == "SUCCESS" and f"work of run {run['id']}.".encode() not in seen.output.get(run["id"], b""):
            yield f"{_named(run)} has lost its output"
        elif status == "ERROR" and run["cause"] != "lost" and not (run["cause"] == "exit" and code):
            yield f"{_named(run)} did not fail by itself: {run['detail']}"


def no_command_runs_twice(seen):
    begins = _lines(seen, "begin")
    for (run, attempt), count in Counter((line.run, line.attempt) for line in begins).items():
        if count > 1:
            yield f"attempt {attempt} of run {run} began {count} times"
    runs_of = defaultdict(set)
    for line in begins:
        if line.attempt > 1 + seen.jobs[line.job].get("retries", {}).get("count", 0):
            yield f"run {line.run} of {line.job} was tried again unasked"
        run = seen.runs.get(line.run, {})
        if run.get("scheduled") or run.get("ticket"):
            runs_of[line.job, line.value].add(line.run)
    yield from (
        f"{job} ran for {what} as runs {sorted(runs)}" for (job, what), runs in runs_of.items() if len(runs) > 1
    )


def no_limit_is_exceeded(seen):
    for line in _lines(seen, "clash"):
        yield f"run {line.run} of {line.job} found {line.value} taken"


def children_follow_their_parents(seen):
    done, started = defaultdict(list), defaultdict(set)
    for line in seen.journal:
        if (run := seen.runs.get(line.run)) is None:
            continue
        if (line.what, line.value) == ("end", "0"):
            done[line.job].append(run["due_at"])
        elif line.what == "begin" and (parent := PARENTS.get(line.job)):
            started[line.job].add(line.run)
            if "schedule" in seen.jobs[line.job]:
                may_go = done[parent] and max(done[parent]) >= _floor(run["due_at"], _interval(seen.jobs[parent]))
            else:
                may_go = len(started[line.job]) <= len(done[parent])
            if not may_go:
                yield f"{_named(run)} began before {parent} had succeeded"


def accounts_change_once(seen):
    sweeps = [ticket for ticket in seen.tickets if ticket.startswith("sweep")]
    matched = {account(number + 1) for number in range(ACCOUNTS)}
    expected = Counter((ticket, key) for ticket in sweeps for key in matched)
    for (ticket, key), how in _differences(expected, Counter(seen.notes)):
        yield f"{ticket} noted account {key} {how}"
    paid = Counter(key for rows in seen.files.values() for _, key in rows)
    for key, counts in seen.accounts.items():
        if counts != (right := (len(sweeps) * (key in matched), paid[key])):
            yield f"account {key} counts {counts} sweeps and payments, not {right}"


def files_load_once(seen):
    sent = Counter(row for rows in seen.files.values() for row in rows)
    yield from (f"the row {row[0]} was loaded {how}" for row, how in _differences(sent, Counter(seen.payments)))
    yield from (
        f"{name} is not whole in the archive"
        for name, rows in seen.files.items()
        if seen.archived.get(name) != len(rows)
    )


def events_arrive(seen):
    yield from (
        f"the event {uid} ({kind}) never arrived" for uid, kind in seen.logged.items() if uid not in seen.events
    )
    told = {(kind, data.get("run"), data.get("attempt")) for kind, data in seen.events.values()}
    for line in _lines(seen, "begin"):
        if ("JobStarted", line.run, line.attempt) not in told:
            yield f"no event says that attempt {line.attempt} of run {line.run} began"
    for run in seen.runs.values():
        if run["status"] in _LAST_EVENT and (_LAST_EVENT[run["status"]], run["id"], run["attempt"]) not in told:
            yield f"no event says how {_named(run)} ended"
    triggered = Counter(data["account"] for kind, data in seen.events.values() if kind == "AccountTriggered")
    for key, how in _differences(Counter({key: sum(counts) for key, counts in seen.accounts.items()}), triggered):
        yield f"account {key} was announced {how}"


def mail_arrives(seen):
    ids = defaultdict(set)
    for mail in seen.mails:
        if mail["subject"] == "report":
            ids[mail["to"], mail["text"].partition("\n")[0].strip()].add(mail["id"])
    for run in seen.runs.values():
        for reader in READERS if (run["job"], run["status"]) == ("report", "SUCCESS") else []:
            if (count := len(ids[reader, f"work of run {run['id']}."])) != 1:
                yield f"{reader} got the report of run {run['id']} under {count} Message-IDs"
    yield from (data["detail"] for kind, data in seen.events.values() if kind == "DeliveryFailed")
    arrived = {mail["id"].strip("<").partition("@")[0] for mail in seen.mails}
    for one in seen.deliveries:
        if str(one["uid"]) not in arrived:
            yield f'"{one["subject"]}" for {one["recipient"]} is {one["status"]}, and never arrived'


def nothing_is_left_behind(seen):
    yield from (f"left behind: {command}" for command in seen.strays)


def nobody_steps_in(seen):
    yield from seen.stuck


CHECKS = [
    one_run_for_each_occurrence,
    statuses_are_final_and_true,
    no_command_runs_twice,
    no_limit_is_exceeded,
    children_follow_their_parents,
    accounts_change_once,
    files_load_once,
    events_arrive,
    mail_arrives,
    nothing_is_left_behind,
    nobody_steps_in,
]


def breaches(seen):
    """By the name of each check that fails."""
    return {check.__name__: found for check in CHECKS if (found := list(check(seen)))}
