"""The definition of a job."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from qjs_contracts.fields import (
    Duration,
    MachineName,
    Many,
    Name,
    Strict,
    UsuallyOne,
    VariableName,
    problem_at,
    short_for,
)
from qjs_contracts.file_names import FileName, MailText
from qjs_contracts.machines import ANY_MACHINE
from qjs_contracts.quiet_hours import QuietHours
from qjs_contracts.recipients import Recipients, Sender
from qjs_contracts.schedules import Bounded, Schedule
from qjs_contracts.statuses import HoldReason
from qjs_contracts.steps.attach import AttachStep
from qjs_contracts.steps.kinds import Step
from qjs_contracts.steps.processes import RunStep, Statement
from qjs_contracts.steps.settings import Environment, StepSettings
from qjs_contracts.watches import WatchOrFiles

PARENT_KEYS = ("run_if_done", "run_if_failed")


class Notify(Strict):
    """Who hears about a job."""

    model_config = ConfigDict(frozen=True)

    lan: Many[Name] = Field([], description="Users who get LAN mail about each run and each alert.")
    on_run: Recipients = Field([], description="Mailed when a run succeeds or fails.")
    on_error: Recipients = Field([], description="Mailed when a run fails or has not started, and on recovery.")
    on_slow: Recipients = Field([], description="Mailed when a run passes `slow_after`.")

    def __deepcopy__(self, memo: Any = None) -> Self:
        """So that the jobs which tell nobody share the default. A copy would be an eighth of each job's memory."""
        return self


class Report(Strict):
    """Mails what each successful run has produced, or else its output. The run is RAN until the mail has gone."""

    to: Recipients = Field(min_length=1, description="Who gets it.")
    on_error: Recipients = Field([], description="Who is told instead when the run fails.")
    file: UsuallyOne[FileName] = Field([], description="Files to attach, in named folders, with * and ?.")
    only_if_rows: bool = Field(
        False, description="Sends nothing unless a query found rows or, with no query, something was printed."
    )
    from_: Sender | None = Field(None, alias="from", description="In place of the mail connection's sender.")
    reply_to: Sender | None = Field(None, description="Where answers go.")
    subject: MailText | None = Field(None, max_length=500, description="By default, the job's description or name.")
    message: MailText | None = Field(None, description="Text above what the run has produced.")
    footer: MailText | None = Field(None, description="In place of the mail connection's. Empty for none.")


class Retries(Strict):
    """Further attempts after a failure."""

    count: int = Field(ge=0, le=100, description="How many.")
    delay: Duration = Field(timedelta(seconds=5), description="The wait before the first.")
    backoff: float = Field(2, ge=1, le=100, description="Each wait is this many times the one before.")
    max_delay: Duration = Field(timedelta(hours=1), description="The waits stop growing here.")
    restart: bool = Field(False, description="Begin again at the first step, not at the one that failed.")

    def delays(self) -> list[float]:
        first, longest = self.delay.total_seconds(), max(self.delay, self.max_delay).total_seconds()
        return [min(first * self.backoff**retry, longest) for retry in range(self.count)]


def _hold(given: Any) -> Any:
    word = str(given).upper()
    if word in ("TRUE", "YES", "ON"):
        return HoldReason.INIT_SETUP
    return None if word in ("FALSE", "NO", "OFF") else word


class Job(Bounded):
    """Work that runs on a machine."""

    description: str = Field("", max_length=1000, description="One line on what the job does.")
    group: Name | None = Field(None, description="A name to filter, hold and release jobs by.")
    notes: str = Field("", max_length=100_000, description="Free text.")
    machine: UsuallyOne[MachineName] = Field(
        min_length=1, description="Where it runs: a name, a list in order of preference, or `any`."
    )
    active: bool = Field(True, description="An inactive job never falls due.")
    hold: Annotated[HoldReason | None, BeforeValidator(_hold, json_schema_input_type=bool | HoldReason)] = Field(
        None, exclude=True, description="Creates the job on hold. It has no effect on a job that exists."
    )
    renamed_from: Name | None = Field(None, exclude=True, description="The job's former name; its history comes along.")
    schedule: UsuallyOne[Schedule] = Field([], description="One schedule or a list.")
    watch: WatchOrFiles | None = Field(None, description="Files that start it, once they have settled.")
    quiet_hours: QuietHours = Field([], description="Weekly periods in which no run starts.")
    missed: Literal["once", "skip", "all"] = Field("once", description="What becomes of times it could not start at.")
    one_time: bool = Field(False, description="Holds the job (ONE-TIME) after each successful run.")
    run_order: int = Field(50, ge=1, le=99, description="Among jobs due together, the lowest starts first.")
    run_if_done: Many[Name] = Field([], description="Jobs that must have succeeded first.")
    run_if_failed: Many[Name] = Field([], description="It starts whenever one of these ends in an ERROR.")
    exclusive: Many[Name] = Field([], description="Groups of which only one job runs at a time, such as WORDMERGE.")
    queue: Name | None = Field(None, description="A single-threaded queue: its jobs run one by one, oldest first.")
    steps: Many[Step] = Field([], max_length=1000, description="Run in order, until one fails.")
    run: Statement | None = Field(None, description="In place of steps: `do PROGRAM [in MODULE] [with ARGUMENTS]`.")
    workdir: str | None = Field(None, description="The working folder. By default, the executor user's home.")
    env: Environment = Field({}, description="Environment variables for every step.")
    params: dict[VariableName, str] = Field({}, description="Parameters and their defaults, used as ${param:NAME}.")
    max_minutes: float | None = Field(None, gt=0, le=525_600, description="Ends a run that takes longer.")
    max_accounts: int | None = Field(None, ge=0, description="A QFileStep that matches more fails, changing nothing.")
    retries: Annotated[Retries, short_for("count", Retries, int)] | None = Field(
        None, description="A number of further attempts, or their settings."
    )
    on_failure: Literal["hold", "continue"] = Field("hold", description="Whether an ERROR holds the job.")
    slow_after: Duration = Field(timedelta(seconds=60), description="A run that takes longer is logged as slow.")
    late_after: Duration = Field(timedelta(minutes=15), description="A run that waits longer raises an alert.")
    notify: Notify = Field(Notify(), description="Who hears about it.")
    report: Report | None = Field(None, description="Mails what each successful run has produced.")
    history: Literal["all", "notable"] = Field("all", description="`notable` drops uneventful scheduled runs.")
    users: Many[Name] = Field([], description="Ordinary users who may see and request it.")
    run_local_ok: bool = Field(
        False,
        description="Its `users`, and operators, may run it on their own computers with `qjs run JOB --here`. Such a "
        "computer gets every secret and connection password that the job uses, and its user can read them.",
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len(self.machine) > 1 and ANY_MACHINE in map(str.lower, self.machine):
            raise problem_at("machine", f'"{ANY_MACHINE}" stands alone, not in a list')
        if self.watch and (len(self.machine) > 1 or self.on_any_machine):
            raise problem_at("machine", "a job that watches a folder names one machine")
        if self.watch and self.watch.param:
            self.params = {self.watch.param: ""} | self.params
        if (self.steps and self.run) or not self.all_steps:
            raise problem_at("run", "a job has either steps or run" if self.run else "steps, or run, is missing")
        names = [step.name.casefold() for step in self.steps if step.name]
        if len(set(names)) < len(names):
            raise problem_at("steps", "two steps have the same name")
        if len(set(map(str.upper, self.params))) < len(self.params):
            raise problem_at("params", "two parameters differ only in letter case")
        return self

    @property
    def all_steps(self) -> list[StepSettings]:
        own: list[StepSettings] = [RunStep(run=self.run)] if self.run else list(self.steps)
        return [*own, AttachStep(attach=self.report.file)] if self.report and self.report.file else own

    @property
    def on_any_machine(self) -> bool:
        return self.machine[0].lower() == ANY_MACHINE

    @property
    def shared_locks(self) -> list[str]:
        groups = [f"group:{name.upper()}" for name in self.exclusive]
        return list(dict.fromkeys([*groups, f"queue:{self.queue.upper()}"] if self.queue else groups))
