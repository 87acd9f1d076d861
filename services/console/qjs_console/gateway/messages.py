"""What an executor may send. Much of it is stored as it comes, and is then read by every page and every notice."""

import zlib
from base64 import b64decode
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from qjs_console.fields import MOST_ID
from qjs_console.views import ErrorView, StepView
from qjs_contracts.machines import MOST_SLOTS
from qjs_contracts.statuses import Cause
from qjs_infra.surveys import Findings

Id = Annotated[int, Field(ge=0, le=MOST_ID)]
Small = Annotated[int, Field(gt=-(2**31), lt=2**31)]
Seconds = Annotated[float, Field(ge=0, le=1e11)]
Slot = Annotated[int, Field(ge=1, le=MOST_SLOTS)]
Text = Annotated[str, Field(max_length=10_000)]


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Arrival(Message):
    slots: Slot
    lease_seconds: float = Field(ge=3, le=3600)
    host: str = Field(max_length=255)
    pid: Small
    metrics_url: str = Field(max_length=300, pattern=r"^http://[\w.:\[\]-]+/metrics$")
    tools: list[Text] = Field(max_length=100)
    gone: list[Id] = Field(max_length=10_000)


class _Step(StepView):
    model_config = ConfigDict(extra="allow")

    kept: list[str] = []


class _OfAttempt(Message):
    run: Id
    attempt: Small


class _Report(_OfAttempt):
    pid: Small | None = None
    steps: list[_Step] | None = None
    started: Seconds | None = None


class _Result(_Report):
    cause: Cause | None = None
    error: ErrorView | None = None
    exit_code: Small | None = None
    finished: Seconds | None = None
    mails: bool = False
    quiet: bool = False
    needs_turn: bool

    @model_validator(mode="after")
    def _says_why(self) -> Self:
        if self.cause and not self.error:
            raise ValueError("a failure needs its description")
        return self


class _Chunk(_OfAttempt):
    start: Id
    size: int = Field(ge=1, le=1 << 20)
    past_cap: bool
    keep_from: int
    deflated: str

    @model_validator(mode="after")
    def _is_what_it_says(self) -> Self:
        inflater = zlib.decompressobj()
        try:
            size = len(inflater.decompress(b64decode(self.deflated, validate=True), self.size + 1))
        except zlib.error as error:
            raise ValueError(str(error)) from None
        if size != self.size or not inflater.eof:
            raise ValueError("the output is not of its stated size")
        return self


class Exchange(Message):
    results: list[_Result]
    reports: list[_Report]
    chunks: list[_Chunk]
    free_slots: list[Slot] = Field(max_length=MOST_SLOTS)
    held: list[Id] | None


class CallHead(Message):
    call: str
    arguments: dict[str, Any]
    files: dict[str, Id] = Field(max_length=100_000)


class Seen(Message):
    """Each changes when there is something new of its kind."""

    due: Text | None = None
    orders: Text | None = None


class _MarkValue(Message):
    seen: list[str] = []
    offered: list[str] = []
    run: Id | None = None
    trouble: str | None = None


class _WatchedFiles(Message):
    folder: str
    pattern: str
    files: list[str]


class _WatchRequest(Message):
    watched: _WatchedFiles
    params: dict[str, str] = {}


class MarkChange(Message):
    before: dict[str, Any]
    value: _MarkValue
    request: _WatchRequest | None


class SetAside(Message):
    detail: Text


class Surveyed(Message):
    findings: Findings | None
