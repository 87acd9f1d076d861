"""What the API answers with."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, PlainSerializer, field_validator

from qjs_contracts.statuses import Cause, HoldReason, Origin, Status, WaitReason

Instant = Annotated[datetime, PlainSerializer(lambda at: at.isoformat(timespec="microseconds"), return_type=str)]


class View(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class Done(View):
    """What an action did, in sentences."""

    messages: list[str]


class Hold(View):
    reason: HoldReason
    by: str
    since: Instant

    @property
    def is_for_a_failure(self) -> bool:
        return self.reason in (HoldReason.ERROR, HoldReason.ERROR_ONRE)


class JobView(View):
    id: int
    name: str
    description: str
    group: str | None
    machine: str
    active: bool
    active_since: Instant
    hold: Hold | None
    schedule: str
    next_run: Instant | None
    last_status: Status | None
    last_run: int | None
    last_due_at: Instant | None
    run_order: int
    revision: int


class RevisionView(View):
    number: int
    name: str
    author: str
    made_at: Instant
    definition: dict[str, Any]


class Change(View):
    kind: str
    name: str
    change: str
    schedule: str | None = None


class Applied(View):
    changes: list[Change]
    unchanged: int
    warnings: list[str]


class StepView(View):
    attempt: int
    step: int
    name: str
    status: Status
    started_at: Instant
    seconds: float | None = None
    exit_code: int | None = None
    rows: int | None = None
    nothing: bool = False

    @field_validator("nothing", mode="before")
    @classmethod
    def _whatever_followed(cls, given: Any) -> bool:
        return bool(given)


class ErrorView(View):
    description: str
    step: int | None = None
    program: str | None = None
    line: int | None = None


class RunView(View):
    id: int
    job: str
    machine: str
    status: Status
    cause: Cause | None
    wait_reason: WaitReason | None
    detail: str | None
    due_at: Instant
    started_at: Instant | None
    finished_at: Instant | None
    seconds: float | None
    exit_code: int | None
    error: ErrorView | None
    origin: Origin
    quiet: bool
    asked_by: str | None
    params: dict[str, str]
    attempt: int
    revision: int
    executor: str | None
    slot: int | None
    pid: int | None
    steps: list[StepView]


class Requested(RunView):
    messages: list[str]


class FileView(View):
    id: int
    name: str
    size: int
    made_at: Instant


class Action(View):
    """A button: a call of this API, or a page of the console."""

    label: str
    call: str | None = None
    body: dict[str, Any] = {}
    confirm: str | None = None
    page: str | None = None


class Why(View):
    job: str
    reason: str
    sentence: str
    fix: str | None = None
    action: Action | None = None


class EventView(View):
    id: int
    type: str
    at: Instant
    job: str | None
    run: int | None
    machine: str | None
    by: str | None
    data: dict[str, Any]


class LanMail(View):
    id: int
    run: int | None
    subject: str
    body: str
    sent_at: Instant
    read_at: Instant | None
    archived_at: Instant | None


class Delivery(View):
    id: int
    kind: str
    run: int | None
    recipient: str
    subject: str
    status: str
    attachments: list[str]
    tries: int
    answer: str | None
    made_at: Instant
    sent_at: Instant | None


class MailTest(View):
    passed: list[str]
    failed: str | None
    answer: str


class Switch(View):
    name: str
    state: str
    by: str
    since: Instant


class ProcessView(View):
    name: str
    host: str
    pid: int
    metrics_url: str
    started_at: Instant
    renewed_at: Instant
    executor: str | None
    machine: str | None
    slots: int | None
    running: int
    state: str
    detail: str
    switched: str | None


class StatusView(View):
    now: Instant
    zone: str
    paused: bool
    switches: list[Switch]
    processes: list[ProcessView]


class MachineView(View):
    name: str
    online: bool
    slots: int
    cap: int | None


class SecretView(View):
    name: str
    set_by: str
    set_at: Instant
