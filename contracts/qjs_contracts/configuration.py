"""Everything that is defined apart from jobs, and the file that holds both."""

from datetime import timedelta
from typing import Any, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator

from qjs_contracts.accounts import Accounts
from qjs_contracts.calendars import Calendar
from qjs_contracts.connections import Connection
from qjs_contracts.fields import Duration, MachineName, Many, Name, Strict, Zone, problem_at
from qjs_contracts.file_names import NamedFolder
from qjs_contracts.formats import Format
from qjs_contracts.identity_providers import IdentityProvider
from qjs_contracts.jobs import Job
from qjs_contracts.paths import is_expression, place
from qjs_contracts.programs import Program
from qjs_contracts.quiet_hours import QuietHours
from qjs_contracts.recipients import Recipients
from qjs_contracts.refusal import Refused, no_such
from qjs_contracts.reports import SavedReport
from qjs_contracts.rules import Rule
from qjs_contracts.schedule_words import in_words, listed
from qjs_contracts.steps.docimport import Docimport
from qjs_contracts.steps.transfers import Transfer
from qjs_contracts.task_groups import TaskGroup
from qjs_contracts.timetable import Series, Timetable
from qjs_contracts.webhooks import Webhook

ServiceName = Literal["dispatcher", "notifier", "mail", "webhooks", "qfilestep"]
"""Those whose work can be made to wait."""
AnyService = Literal[ServiceName, "console"]
CHANNELS = ("mail", "webhooks")
"""The notifier's, each of which can wait by itself."""
_WEEKDAYS_ONLY = Calendar()


class Alerts(Strict):
    """Who hears about the installation itself, and about failures of jobs that name nobody."""

    lan: Many[Name] = Field([], description="Users who get LAN mail. With nobody named at all, every administrator.")
    mail: Recipients = Field([], description="Mail addresses.")


class Settings(Strict):
    """What holds for the whole installation."""

    zone: Zone = Field("UTC", description="The installation's time zone. At first start, the computer's.")
    calendar: Name | None = Field(None, description="The calendar of jobs that name none.")
    keep_history: Duration = Field(timedelta(days=90), description="How long runs, output, events and mail are kept.")
    keep_audit: Duration = Field(timedelta(days=2555), description="How long the record of people's actions is kept.")
    max_output_mb: int = Field(10, ge=1, le=100, description="Longer output keeps its start and its end.")
    max_file_mb: int = Field(1024, ge=1, le=100_000, description="A larger file fails its step, and is never cut.")
    public_url: str | None = Field(
        None,
        pattern=r"^https?://[^\s<>\"]+$",
        description="Where recipients reach the console, for links to large files.",
    )
    alerts: Alerts = Field(Alerts(), description="Who hears about silent machines and the like.")

    @model_validator(mode="after")
    def _keeps_the_night(self) -> Self:
        for key in ("keep_history", "keep_audit"):
            if getattr(self, key) < timedelta(days=1):
                raise problem_at(key, "the shortest is 1d")
        return self


class Machine(Strict):
    """Limits for one machine. A machine needs no entry to run jobs."""

    cap: int | None = Field(None, ge=1, le=100_000, description="The most runs at once, over all its executors.")
    quiet_hours: QuietHours = Field([], description="Weekly periods in which no run starts on it.")
    alerts: Alerts = Field(Alerts(), description="Who is told when it fails, in place of those in the settings.")


class Service(Strict):
    """Settings of the dispatcher, the notifier, its mail or its webhooks, qfilestep or the console."""

    quiet_hours: QuietHours = Field([], description="Weekly periods in which its work waits.")
    alerts: Alerts = Field(Alerts(), description="Who is told when it fails, in place of those in the settings.")


class Configuration(Strict):
    settings: Settings = Settings()
    calendars: dict[Name, Calendar] = {}
    machines: dict[MachineName, Machine] = {}
    services: dict[AnyService, Service] = {}
    connections: dict[Name, Connection] = {}
    folders: dict[Name, NamedFolder] = {}
    formats: dict[Name, Format] = {}
    programs: dict[Name, Program] = {}
    webhooks: dict[Name, Webhook] = {}
    transfers: dict[Name, Transfer] = {}
    docimports: dict[Name, Docimport] = {}
    task_groups: dict[Name, TaskGroup] = {}
    reports: dict[Name, SavedReport] = {}
    identity_providers: dict[Name, IdentityProvider] = {}
    accounts: Accounts | None = None

    def stored(self) -> dict[str, Any]:
        """The zone is always spelled out, since another computer starts with another."""
        stored = super().stored()
        return {"settings": {"zone": self.settings.zone} | stored.pop("settings", {})} | stored

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.settings.zone)

    def zone_of(self, job: Job) -> ZoneInfo:
        return ZoneInfo(job.zone or next((one.zone for one in job.schedule if one.zone), self.settings.zone))

    def quiet_hours(self, service: AnyService) -> list[str]:
        return self.services[service].quiet_hours if service in self.services else []

    def alerts_of(self, *, machine: str | None = None, service: str | None = None) -> Alerts:
        own = self.machine(machine) if machine else next((v for k, v in self.services.items() if k == service), None)
        return own.alerts if own and (own.alerts.lan or own.alerts.mail) else self.settings.alerts

    def lacks(self, section: str, name: str | None) -> str | None:
        """Why a step cannot use this entry. A name that is only worked out at run time passes."""
        if name is None or "{" in name or is_expression(name):
            return None
        if section == "folders":
            try:
                place(name, {key: folder.stored() for key, folder in self.folders.items()})
            except Refused as refusal:
                return str(refusal)
            return None
        entries = getattr(self, section)
        if section == "task_groups":  # one of a group's tasks may be named in its place
            entries = [*entries, *(code for group in entries.values() for code in group.tasks)]
        return (
            None if name.casefold() in map(str.casefold, entries) else no_such(section.removesuffix("s"), name, entries)
        )

    def machine(self, name: str) -> Machine | None:
        return self.machines.get(name.lower())

    def timetable(self, job: Job) -> Timetable:
        return Timetable(
            [
                Series.of(
                    schedule,
                    job,
                    ZoneInfo(schedule.zone or job.zone or self.settings.zone),
                    self.calendars[calendar]
                    if (calendar := schedule.calendar or job.calendar or self.settings.calendar)
                    else _WEEKDAYS_ONLY,
                )
                for schedule in job.schedule
            ]
        )

    def runs_in_words(self, job: Job) -> str:
        usual = in_words(self.timetable(job), job.run_if_done)
        occasions = [usual] if job.schedule or job.run_if_done else []
        if job.run_if_failed:
            occasions.append(f"whenever {listed(job.run_if_failed, 'or')} has failed")
        if job.watch:
            occasions.append(f"on a new file like {job.watch.files}")
        return "; and ".join(occasions) or usual

    @model_validator(mode="after")
    def _only_some_services_rest(self) -> Self:
        for name, service in self.services.items():
            if service.quiet_hours and name not in get_args(ServiceName):
                raise problem_at(
                    "services", f"{name} has no quiet hours. Give them to jobs, machines or other services"
                )
        return self

    @model_validator(mode="after")
    def _names_in_lower_case(self) -> Self:
        self.programs = {name.lower(): program for name, program in self.programs.items()}
        self.machines = {name.lower(): machine for name, machine in self.machines.items()}
        return self


NAMED_SECTIONS = [name for name, field in Configuration.model_fields.items() if field.default == {}]
"""Those whose entries have names. One entry is called by the section's name, less its s."""


class Definitions(Configuration):
    """A file for `qjs apply`."""

    jobs: dict[Name, Job] = {}
    rules: dict[Name, Rule] = {}
