"""Why a job is, or is not, running: one sentence, and the command that would change it."""

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console import fixes
from qjs_console.errands import is_served
from qjs_console.fixes import Fix, Fixes
from qjs_console.jobs import FoundJob
from qjs_console.runs import runs_for_later
from qjs_console.views import Why
from qjs_contracts.admission import UnmetParent, Wait, World, choose_machine, job_lock
from qjs_contracts.statuses import ACTIVE, NOT_FOR_LATER, HoldReason, Origin, Status, WaitReason
from qjs_contracts.wall_clock import spoken
from qjs_infra.database import Record, fetch, fetch_one, fetch_value
from qjs_infra.parents import unmet_parents
from qjs_infra.state import SCHEDULER, State, read_machines, read_state

# The run that holds the job's lock or, if none does, the one nearest to starting.
_LIVE_RUN = f"""
SELECT run.*, (SELECT renewed_at < qjs_now() - lease / 4 FROM process WHERE id = executor_id) AS silent
FROM run WHERE id = coalesce(
    (SELECT run_id FROM lock WHERE name = :lock),
    (SELECT id FROM run WHERE job_id = :job AND status = 'WAITING' AND {NOT_FOR_LATER}
     ORDER BY wait_reason IS NOT DISTINCT FROM 'overlap', queued_at, id LIMIT 1))
"""

_OPEN_BATCH = """
SELECT qjs_is_served('qfilestep') AS served FROM batch WHERE run_id = :run AND status IN ('opening', 'applying', 'closing')
"""

# From a parent whose run waits for its own parent, up to the last that does. Keys that are out of date may form a ring.
_FIRST_IN_CHAIN = """
WITH RECURSIVE chain (place, job_id, due_at, origin, parent_id) AS (
    SELECT 0, CAST(NULL AS bigint), CAST(NULL AS timestamptz), CAST(NULL AS text), CAST(:parent AS bigint)
    UNION ALL
    SELECT place + 1, waiting.* FROM chain, LATERAL (
        SELECT job_id, due_at, origin, CAST(split_part(wait_key, ':', 2) AS bigint) FROM run
        WHERE job_id = chain.parent_id AND status = 'WAITING' AND wait_reason = 'parent' LIMIT 1
    ) waiting WHERE place < 10000
)
SELECT first.*, job.name FROM (SELECT * FROM chain ORDER BY place DESC LIMIT 1) first JOIN job ON job.id = job_id
"""

_LAST_RUN = f"""
SELECT id, status, cause, detail, due_at FROM run WHERE job_id = :job AND (NOT :failed OR status = 'ERROR') AND {NOT_FOR_LATER}
ORDER BY due_at DESC LIMIT 1
"""


# To run a parent that is held, or that follows others, would mend only half. Its own answer has the whole way out.
_CAN_BE_RUN = f"""
SELECT hold_reason IS NULL AND NOT EXISTS (SELECT FROM lock WHERE name = :lock)
   AND NOT EXISTS (SELECT FROM run WHERE job_id = :job AND status = 'WAITING' AND {NOT_FOR_LATER})
   AND NOT EXISTS (SELECT FROM dependency WHERE child_id = :job AND triggers)
FROM job WHERE id = :job
"""

# Up the chain of jobs that have no schedule, to one whose last run started none of them.
# OFFSET 0 keeps each step to one look in the index.
_IDLE_ANCESTOR = """
WITH RECURSIVE ancestor (id) AS (
    SELECT CAST(:job AS bigint)
    UNION SELECT parent_id FROM ancestor, LATERAL (
        SELECT parent_id FROM dependency WHERE child_id = ancestor.id AND triggers AND NOT fresh OFFSET 0) link
)
SELECT job.name, last.id FROM ancestor JOIN job USING (id), LATERAL (
    SELECT id, quiet, due_at FROM run WHERE job_id = job.id AND status IN ('RAN', 'SUCCESS', 'ERROR')
    ORDER BY due_at DESC LIMIT 1
) last WHERE last.quiet AND job.id <> :job ORDER BY last.due_at DESC LIMIT 1
"""


class _Inquiry:
    def __init__(self, db: AsyncConnection, job: FoundJob, state: State, world: World) -> None:
        self._db, self._job, self._state, self._world = db, job, state, world
        self._fixes, self._zone = Fixes(db, job), state.configuration.zone_of(job.definition)

    def _because(self, reason: str, sentence: str, fix: Fix | None = None) -> Why:
        ending = "" if sentence.endswith((".", "?")) else "."
        way_out = {"fix": fix.command, "action": fix.action} if fix else {}
        return Why.model_validate(
            {"job": self._job.name, "reason": reason, "sentence": f"{self._job.name} {sentence}{ending}"} | way_out
        )

    def _machine_fix(self, name: str) -> Fix:
        machine = self._world.machines.get(name.lower())
        if machine and machine.online and not machine.slots:
            return fixes.resume_executors(machine.name)
        return fixes.start(f"executor --machine {'NAME' if name.lower() == 'any' else name}")

    async def answer(self) -> Why:
        """A run that waits for a later time is the answer if nothing comes before it, and otherwise an addition."""
        said, next_run = await self._apart_from_later(), self._job.next_run
        for run in await runs_for_later(self._db, 1, self._job.id):
            asked = f"{run.asked_by} asked for run {run.id} to start at {spoken(run.due_at, self._zone)}"
            if said.reason in ("on request", "expired", "not due") and not (next_run and next_run < run.due_at):
                return self._because(WaitReason.LATER, f"is waiting, because {asked}", fixes.cancel_run(run.id))
            said.sentence += f" Also, {asked}."
        return said

    async def _apart_from_later(self) -> Why:
        job = self._job
        run = await fetch_one(self._db, _LIVE_RUN, job=job.id, lock=job_lock(job.id))
        if run and run.status in ACTIVE:
            return await self._running(run)
        if run and run.status == Status.DUE:
            return await self._without_a_slot(run)
        last = await fetch_one(self._db, _LAST_RUN, job=job.id, failed=False)
        if run is None and last and last.status == Status.RAN:
            return await self._mailing(last)
        if run is None and (own := await self._stopped_itself()):
            return own
        if not await is_served(self._db, "dispatcher"):
            return self._because(
                "dispatcher", "cannot start, because no dispatcher is running", fixes.start("dispatcher")
            )
        return await self._waiting(run) if run else await self._not_due(last)

    async def _mailing(self, run: Record) -> Why:
        sentence, stopped = f"has done its work (run {run.id}), and its report waits", self._state.switches
        for service in {"notifier", "mail"} & stopped:
            return self._because("mail", f"{sentence}, because {service} is disabled", fixes.enable(service))
        if not await is_served(self._db, "notifier"):
            return self._because("mail", f"{sentence}, because no notifier is running", fixes.start("notifier"))
        if rest := self._state.why_resting("mail"):
            return self._because("mail", f"{sentence}, because {rest}", fixes.see_deliveries(run.id))
        return self._because("mail", f"{sentence} to be mailed", fixes.see_deliveries(run.id))

    async def _running(self, run: Record) -> Why:
        since = f"run {run.id}, on {run.machine} since {spoken(run.started_at or run.claimed_at, self._zone)}"
        if run.silent:
            sentence = (
                f"was running ({since}), but its executor has stopped answering; unless it returns, the run is lost"
            )
            fix = None if "here" in (run.request or {}) else self._machine_fix(run.machine)
            return self._because("silent", sentence, fix)
        if run.status == Status.STARTED:
            sentence = f"stands between two steps ({since}), because its executor is paused"
            return self._because("executor paused", sentence, fixes.resume_executors(run.machine))
        if batch := await fetch_one(self._db, _OPEN_BATCH, run=run.id):
            if not batch.served:
                return self._because("qfilestep", f"waits for a qfilestep service ({since})", fixes.start("qfilestep"))
            if rest := self._state.why_resting("qfilestep"):
                fix = fixes.enable("qfilestep") if "qfilestep" in self._state.switches else None
                return self._because("qfilestep", f"has a batch that waits ({since}), because {rest}", fix)
        return self._because("running", f"is running now ({since})", fixes.read_output(run.id, follow=True))

    async def _without_a_slot(self, run: Record) -> Why:
        if "here" in (run.request or {}):
            return self._because("starting", f"is about to start on {run.machine} (run {run.id})")
        machine = self._world.machines[run.machine.lower()]
        if not (machine.responsive and machine.slots):
            sentence = f"is due, but machine {machine.name} is offline or takes no work"
            return self._because(WaitReason.MACHINE, sentence, self._machine_fix(machine.name))
        busy = await fetch(
            self._db,
            """SELECT job.name FROM run JOIN job ON job.id = run.job_id
               WHERE run.status IN ('SPAWNED', 'STARTED', 'RUNNING') AND run.machine = :machine ORDER BY run.id""",
            machine=machine.name,
        )
        names = ", ".join(row.name for row in busy[:5]) + (", ..." if len(busy) > 5 else "")
        limits = self._state.configuration.machine(machine.name)
        if limits and limits.cap and len(busy) >= limits.cap:
            sentence = f"is waiting for a slot, because {machine.name} is at its cap of {limits.cap} (running: {names})"
            return self._because("cap", sentence, fixes.raise_cap(machine.name))
        if len(busy) < machine.slots:
            return self._because("starting", f"is about to start on {machine.name} (run {run.id})")
        sentence = f"is waiting for a slot, because every slot of {machine.name} is busy (running: {names})"
        return self._because("slot", sentence, self._machine_fix(machine.name))

    async def _waiting(self, run: Record) -> Why:
        if run.wait_reason is None:
            return self._because("starting", f"has just fallen due (run {run.id})")
        detail, fix = run.detail, None
        match run.wait_reason:
            case WaitReason.PAUSED:
                fix = fixes.resume_scheduler()
            case WaitReason.DISABLED:
                fix = fixes.enable("dispatcher")
            case WaitReason.QUIET:
                fix = self._fixes.run_in_quiet_hours()
            case WaitReason.MACHINE:
                fix = self._machine_fix(self._job.definition.machine[0])
            case WaitReason.RETRY:
                fix = fixes.read_output(run.id)
                again = spoken(run.retry_at or self._state.now, self._zone)
                detail = f"it failed ({run.error['description']}) and attempt {run.attempt} is set for {again}"
            case WaitReason.PARENT:
                if parent := await self._unmet_parent(run):
                    detail = parent.sentence
                    first = await fetch_one(self._db, _FIRST_IN_CHAIN, parent=parent.job_id)
                    if first and (cause := await self._unmet_parent(first)):
                        detail, parent = f"{detail}; up the chain, {first.name} waits because {cause.sentence}", cause
                    fix = await self._parent_fix(parent.job_id, parent.name)
            case WaitReason.LOCK:
                if holder := await fetch_one(
                    self._db,
                    """SELECT run.id, job.name FROM lock JOIN run ON run.id = run_id JOIN job ON job.id = run.job_id
                       WHERE lock.name = :lock""",
                    lock=run.wait_key,
                ):
                    detail = f"{holder.name} (run {holder.id}) has the {run.wait_key.replace(':', ' ')}"
                    fix = fixes.see_lock_holder(holder.id)
        return self._because(run.wait_reason, f"is waiting, because {detail}", fix)

    async def _unmet_parent(self, run: Record) -> UnmetParent | None:
        return (await unmet_parents(self._db, [(run.job_id, run.due_at, run.origin)], self._zone))[0]

    async def _parent_fix(self, parent_id: int, name: str) -> Fix:
        can_be_run = await fetch_value(self._db, _CAN_BE_RUN, job=parent_id, lock=job_lock(parent_id))
        return fixes.see_parent(name, can_be_run=can_be_run)

    async def _stopped_itself(self) -> Why | None:
        job = self._job
        if not job.active:
            return self._because("inactive", "is inactive", self._fixes.activate())
        if job.hold is None:
            return None
        sentence = f"is on hold ({job.hold.reason}, by {job.hold.by}, since {spoken(job.hold.since, self._zone)})"
        if job.hold.is_for_a_failure:
            if failed := await fetch_one(self._db, _LAST_RUN, job=job.id, failed=True):
                sentence += f", because run {failed.id} failed: {failed.detail}"
                return self._because("held", sentence, await self._fixes.after_failure())
        elif job.hold.reason == HoldReason.ONE_TIME:
            sentence += ", because it runs one time only"
        return self._because("held", sentence, Fixes.release(job.name))

    async def _not_due(self, last: Record | None) -> Why:
        job, definition = self._job, self._job.definition
        if "dispatcher" in self._state.switches:
            return self._because(
                WaitReason.DISABLED, "will not start while the dispatcher is disabled", fixes.enable("dispatcher")
            )
        by_itself = (
            job.next_run
            or definition.watch
            or definition.run_if_done
            or any(one.startup for one in definition.schedule)
        )
        if by_itself and SCHEDULER in self._state.switches:
            return self._because(
                WaitReason.PAUSED, "will not start while the scheduler is paused", fixes.resume_scheduler()
            )
        machine = choose_machine(definition, self._world, ignore_quiet_hours=True)
        if isinstance(machine, Wait):
            return self._because(
                machine.reason, f"cannot start while {machine.detail}", self._machine_fix(definition.machine[0])
            )

        before = ""
        if last and last.status in (Status.SKIPPED, Status.ERROR):
            what = "was skipped" if last.status == Status.SKIPPED else "failed"
            before = f"; its last run, due {spoken(last.due_at, self._zone)}, {what} ({last.cause}: {last.detail})"
        now_then = self._fixes.run_now()
        if definition.watch:
            sql = "SELECT value ->> 'trouble' FROM mark WHERE job_id = :job AND key = 'watch'"
            if trouble := await fetch_value(self._db, sql, job=job.id):
                return self._because("watch", f"cannot watch its folder: {trouble}")
            return self._because("watch", f"waits for a new file like {definition.watch.files}{before}", now_then)
        if job.next_run:
            return self._because("not due", f"is not due until {spoken(job.next_run, self._zone)}{before}", now_then)
        if definition.run_if_done and not definition.schedule:
            return await self._awaiting_parents(before)
        if any(one.startup for one in definition.schedule):
            return self._because("startup", f"runs when its machine next comes online{before}", now_then)
        if definition.run_if_failed and not definition.schedule:
            return self._because(
                "on failure", f"runs {self._state.configuration.runs_in_words(definition)}{before}", now_then
            )
        if definition.schedule:
            return self._because("expired", f"has no time left in its schedule, which has expired{before}", now_then)
        return self._because("on request", f"has no schedule, and runs only on request{before}", now_then)

    async def _awaiting_parents(self, before: str) -> Why:
        asked = [(self._job.id, self._state.now, Origin.REQUEST)]
        if unmet := (await unmet_parents(self._db, asked, self._zone))[0]:
            sentence = f"starts when its parents have succeeded, and {unmet.sentence}"
            return self._because(WaitReason.PARENT, sentence, await self._parent_fix(unmet.job_id, unmet.name))
        stale = await fetch(
            self._db,
            "SELECT job.id, name FROM dependency JOIN job ON job.id = parent_id WHERE child_id = :job AND NOT fresh",
            job=self._job.id,
        )
        if not stale:
            return self._because("starting", "is about to start")
        sentence = f"is waiting for {' and '.join(parent.name for parent in stale)} to succeed anew{before}"
        if idle := await fetch_one(self._db, _IDLE_ANCESTOR, job=self._job.id):
            sentence += f". The last run of {idle.name} found nothing to do, and so started no other job"
            return self._because(WaitReason.PARENT, sentence, fixes.read_output(idle.id))
        return self._because(WaitReason.PARENT, sentence, await self._parent_fix(stale[0].id, stale[0].name))


async def why(db: AsyncConnection, job: FoundJob) -> Why:
    state = await read_state(db)
    world = World(state.now, state.configuration, machines=await read_machines(db))
    return await _Inquiry(db, job, state, world).answer()
