"""Guards of the product, each with the edit that takes it out of the harness's copy of the source."""

from dataclasses import dataclass, field

from tests.chaos.plant import DISPATCHERS, EXECUTORS


@dataclass(frozen=True)
class Guard:
    check: str
    """The check that must fail without it."""
    faults: dict
    """The faults that it guards against."""
    edits: list = field(default_factory=list)
    """Each is a file, a text in it, and what takes its place."""
    statement: str | None = None

    def remove_from(self, source):
        for name, old, new in self.edits:
            text = (source / name).read_text()
            assert old in text, f"{name} no longer has: {old}"
            (source / name).write_text(text.replace(old, new))


GUARDS = {
    "unique-occurrence": Guard(
        "no_command_runs_twice",
        {"set the clock": ["clock"], "freeze": DISPATCHERS},
        statement="DROP INDEX run_occurrence",
    ),
    "slot-keeps-the-lease": Guard(
        "no_limit_is_exceeded",
        {"freeze": [*EXECUTORS]},
        [("qjs_executor/guard.py", "self._attempt and now >= self._lease", "False")],
    ),
    "job-dies-with-its-slot": Guard(
        "no_limit_is_exceeded",
        {"kill with its slots": [name for name, machine in EXECUTORS.items() if machine == "A"]},
        [("qjs_executor/workplace.py", "tie_to_this_process(self.pid, lifeline)", "pass")],
    ),
    "machine-cap": Guard(
        "no_limit_is_exceeded",
        {"freeze": DISPATCHERS},
        [("qjs_infra/routines/3_executor.sql", "IF cap IS NOT NULL THEN", "IF false THEN")],
    ),
    "lost-is-an-error": Guard(
        "statuses_are_final_and_true",
        {"kill a slot": [*EXECUTORS]},
        [("qjs_infra/routines/2_transitions.sql", "outcome.cause IS NOT NULL THEN", "outcome.cause <> 'lost' THEN")],
    ),
    "retry-keeps-its-batch": Guard(
        "accounts_change_once",
        {"kill a batch's slot": ["SYSTEM.SWEEP"]},
        [("qjs_infra/routines/4_batches.sql", "AND matches IS NOT NULL AND NOT superseded", "AND false")],
    ),
    "load-receipt": Guard(
        "files_load_once",
        {"kill a batch's slot": ["SYSTEM.PAID"]},
        [("qjs_executor/steps/load.py", "self._receipts.take({file.digest: json.dumps(receipt)})", "pass")],
    ),
    "publisher-confirms": Guard(
        "events_arrive",
        {"cut": ["rabbitmq"], "kill": ["rabbitmq"], "stall": [f"{name}>rabbitmq" for name in DISPATCHERS]},
        [("qjs_dispatcher/relay.py", "await broker.publish(", "await db.commit(); await broker.publish(")],
    ),
    "mail-is-marked-after-sending": Guard(
        "mail_arrives",
        {"cut": ["notifiers>mail"]},
        [("qjs_notifier/deliveries.py", "THEN 'failed' ELSE status END", "THEN 'failed' ELSE 'sent' END")],
    ),
    "slot-adopts-orphans": Guard(
        "nothing_is_left_behind",
        {"freeze": DISPATCHERS},
        [("qjs_executor/slot.py", "    adopt_orphans()\n", "")],
    ),
}
