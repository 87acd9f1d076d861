"""What is said about each event, and to whom."""

import shlex
from dataclasses import dataclass, field
from datetime import timedelta

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.configuration import Configuration
from qjs_contracts.durations import duration_in_words
from qjs_contracts.events import Event
from qjs_contracts.jobs import Job, Notify
from qjs_contracts.masking import Masker
from qjs_contracts.wall_clock import spoken
from qjs_infra.database import Record, fetch_column
from qjs_infra.output import output_text
from qjs_infra.state import job_of
from qjs_notifier.throttle import Trouble, is_over, worth_telling

_END_OF_OUTPUT = 8 * 1024
_A_DAY = timedelta(hours=20)
_A_MAIL_OF_THE_RUN = "SELECT id FROM delivery WHERE run_id = :run AND kind = 'report' LIMIT 1"


@dataclass(frozen=True, slots=True)
class Notice:
    kind: str
    subject: str
    body: str
    lan: list[str] = field(default_factory=list)
    mail: list[str] = field(default_factory=list)


def _notify_of(event: Record) -> Notify:
    job = job_of(event.definition)
    return job.notify.model_copy(update={"on_error": job.notify.on_error + (job.report.on_error if job.report else [])})


class Writer:
    """Each method named for an event takes that event, joined with its run and job."""

    def __init__(self, db: AsyncConnection, configuration: Configuration, masker: Masker) -> None:
        self._db, self._configuration, self._masker = db, configuration, masker

    async def notice_of(self, event: Record) -> Notice | None:
        match event.type:
            case Event.JOB_SUCCEEDED:
                return await self._success(event, _notify_of(event))
            case Event.JOB_FAILED:
                return await self._failure(event, _notify_of(event))
            case Event.JOB_SLOW:
                return await self._slow(event, job_of(event.definition))
            case Event.JOB_LATE | Event.JOB_SKIPPED:
                return await self._not_started(event, _notify_of(event))
        return await self._about_the_installation(event)

    async def _admins(self) -> list[str]:
        return await fetch_column(self._db, "SELECT name FROM person WHERE role = 'admin'")

    async def _alert(self, subject: str, body: str, lan: list[str], mail: list[str]) -> Notice:
        """An alert always reaches somebody."""
        if not (lan or mail):
            alerts = self._configuration.settings.alerts
            lan, mail = alerts.lan, alerts.mail
        if not (lan or mail):
            lan = await self._admins()
        return Notice("alert", subject, body, lan, mail)

    def _facts(self, event: Record) -> str:
        zone, error, seconds = self._configuration.zone, event.error or {}, event.data.get("seconds")
        console = self._configuration.settings.public_url
        facts = {
            "Job": event.job + (f" ({description})" if (description := job_of(event.definition).description) else ""),
            "Run": f"{event.run_id}" + (f", attempt {attempt}" if (attempt := event.data["attempt"]) > 1 else ""),
            "Machine": event.machine,
            "Asked by": event.asked_by,
            "Due": spoken(event.due_at, zone),
            "Started": event.started_at and spoken(event.started_at, zone),
            "Took": None if seconds is None else duration_in_words(timedelta(seconds=round(seconds, 2))),
            "Cause": event.data.get("cause"),
            "Step": error.get("step"),
            "Program": error.get("program"),
            "Line": error.get("line"),
            "Exit code": event.data.get("exit_code"),
            "Console": console and f"{console.rstrip('/')}/runs/{event.run_id}",
        }
        return "\n".join(f"{name + ':':<11}{value}" for name, value in facts.items() if value is not None)

    def _tally(self, trouble: Trouble) -> str:
        times = "once" if trouble.seen == 1 else f"{trouble.seen} times"
        return f"{times} since {spoken(trouble.since, self._configuration.zone)}"

    async def _success(self, event: Record, notify: Notify) -> Notice:
        shortfall = event.data.get("detail")
        if event.whole and (trouble := await is_over(self._db, f"failing:{event.job_id}")):
            body = f"{event.job} has succeeded again, after failing {self._tally(trouble)}.\n\n{self._facts(event)}\n"
            if shortfall:
                body += f"\n{shortfall}\n"
            if event.hold_reason:
                body += f"\nIt is still on hold. To put it back on its schedule: qjs release {shlex.quote(event.job)}\n"
            return await self._alert(f"{event.job} has recovered", body, notify.lan, notify.on_error + notify.on_run)
        outcome = f"succeeded, but {shortfall}" if shortfall else "succeeded."
        body = f"{event.job} {outcome}\n\n{self._facts(event)}\n"
        if shortfall and await worth_telling(self._db, f"undelivered:{event.job_id}", event.at, forget_after=_A_DAY):
            subject = f"Some mail of {event.job} was not delivered"
            return Notice("alert", subject, body, notify.lan, notify.on_error + notify.on_run)
        return Notice("notice", f"{event.job} succeeded", body, notify.lan, notify.on_run)

    async def _failure(self, event: Record, notify: Notify) -> Notice | None:
        # A job that is now on hold will not fail again, so no reminder would ever come.
        trouble = await worth_telling(self._db, f"failing:{event.job_id}", event.at, anyway=bool(event.newly_held))
        if trouble is None:
            return None
        name = shlex.quote(event.job)
        parts = [f"{event.job} failed: {event.data.get('detail')}.", self._facts(event)]
        if trouble.seen > 1:
            parts.insert(1, f"It has failed {self._tally(trouble)}.")
        if event.hold_reason:
            way_out = f"qjs run {name} --resume"
            if event.data.get("cause") == "mail":
                was_mailed = await fetch_column(self._db, _A_MAIL_OF_THE_RUN, run=event.run_id)
                again = f"qjs run {name}  # no mail was written, so its steps must run again"
                way_out = f"qjs resend --run {event.run_id}" if was_mailed else again
            parts.append(
                f"The job is on hold ({event.hold_reason}). When the cause is mended, use its button on the console's "
                f"Tonight page, or:\n  qjs release {name}\n  {way_out}"
            )
        if output := await output_text(self._db, event.run_id, _END_OF_OUTPUT, self._masker):
            parts.append(f"The end of its output (all of it: qjs logs {event.run_id}):\n\n{output}")
        subject = f"{event.job} {'failed' if trouble.seen == 1 else 'is still failing'} on {event.machine}"
        return await self._alert(subject, "\n\n".join(parts) + "\n", notify.lan, notify.on_error + notify.on_run)

    async def _slow(self, event: Record, job: Job) -> Notice | None:
        if not job.notify.on_slow or not await worth_telling(
            self._db, f"slow:{event.job_id}", event.at, forget_after=_A_DAY
        ):
            return None
        body = (
            f"{event.job} has been running for more than {duration_in_words(job.slow_after)}.\n\n"
            f"{self._facts(event)}\n\n"
            f"To watch it: qjs logs -f {event.run_id}\nTo stop it:  qjs terminate {event.run_id}\n"
        )
        return Notice("alert", f"{event.job} is slow on {event.machine}", body, job.notify.lan, job.notify.on_slow)

    async def _not_started(self, event: Record, notify: Notify) -> Notice | None:
        if not await worth_telling(self._db, f"{event.type}:{event.job_id}", event.at, forget_after=_A_DAY):
            return None
        what = "has not started" if event.type == Event.JOB_LATE else "was skipped"
        why = event.data.get("detail", f"no slot of {event.machine} has taken it")
        body = f"{event.job} {what}: {why}.\n\n{self._facts(event)}\n\n"
        body += f"How it stands now: qjs why {shlex.quote(event.job)}\n"
        return await self._alert(f"{event.job} {what}", body, notify.lan, notify.on_error)

    async def _about_the_installation(self, event: Record) -> Notice | None:
        detail = event.data.get("detail", "")
        body = f"{detail[:1].upper()}{detail[1:]}.\n"
        service = "dispatcher" if event.type == Event.SCHEDULER_SILENT else event.data.get("service")
        match event.type:
            case Event.SERVICE_FAILED:
                subject = f"{service or event.machine} is not working"
                body += f"\nIts log: qjs health {service or event.machine}\n"
            case Event.SERVICE_RECOVERED:
                subject = f"{service or event.machine} works again"
            case Event.MACHINE_ONLINE:
                if not await is_over(self._db, f"silent:{event.machine}"):
                    return None
                subject, body = f"Machine {event.machine} is back", f"An executor of {event.machine} answers again.\n"
            case Event.MACHINE_SILENT:
                await worth_telling(self._db, f"silent:{event.machine}", event.at)
                subject = f"Machine {event.machine} has gone silent"
                body = (
                    f"No executor of {event.machine} answers, and its jobs wait. Check the machine, and start one:\n"
                    f"  qjs serve executor --machine {event.machine}\n"
                )
            case Event.RULE_FAILED:
                if not await worth_telling(self._db, f"rules:{event.data['trigger']}", event.at, forget_after=_A_DAY):
                    return None
                subject = f"The rules of {event.data['trigger']} have failed"
            case Event.JOB_BROKEN:
                subject = f"{event.job} cannot be scheduled"
            case Event.CLOCK_JUMPED:
                subject = "The scheduler's clock has jumped"
            case Event.SCHEDULER_SILENT:
                subject = "No dispatcher is running"
            case Event.DELIVERY_FAILED:
                if not await worth_telling(self._db, "undelivered", event.at, forget_after=_A_DAY):
                    return None
                # Never by mail, which is what does not work.
                admins = await self._admins()
                return Notice("alert", "Something could not be delivered", f"{body}\nSee: qjs deliveries\n", admins)
            case _:
                return None
        told = self._configuration.alerts_of(machine=None if event.job else event.machine, service=service)
        if service == "mail" and not told.lan:  # mail cannot be relied on to bring this
            admins = await self._admins()
            return Notice("alert", subject, body, admins, told.mail)
        return await self._alert(subject, body, told.lan, told.mail)
