"""What a forecast says."""

from pydantic import Field

from qjs_console.views import Instant, View

Spans = list[tuple[float, float]]


class JobForecast(View):
    """One job's night on one machine. Its spans are seconds after `made_at`; those that nearly touch are joined."""

    job: str
    machine: str
    frequent: bool = Field(description="It goes on through the night, so `done_at` does not wait for it.")
    guessed: bool = Field(description="It has no usual time yet.")
    overrunning: bool = Field(description="It is running, and has passed its usual time.")
    runs: int
    not_run: int = Field(description="Its times that will be skipped, or find no start within a day of `until`.")
    why_not: str | None
    due_at: Instant
    starts_at: Instant | None
    ends_at: Instant | None
    waits: float = Field(description="The longest wait of one of its runs, in seconds.")
    waits_for: list[str]
    running: Spans
    waiting: Spans


class MachineForecast(View):
    name: str
    slots: int
    cap: int | None
    jobs: int
    done_at: Instant | None
    quiet: Spans


class Outlook(View):
    made_at: Instant
    until: Instant = Field(description="The night is what falls due by then, and what follows from that.")
    shown_until: Instant
    done_at: Instant | None = Field(description="When the night's last run ends, frequent jobs aside.")
    last_job: str | None
    cut_short_at: Instant | None = Field(description="Set if there were too many runs to look further.")
    runs: int
    jobs_waiting: int
    jobs_not_run: int
    jobs_guessed: int
    warnings: list[str]
    machines: list[MachineForecast]


class Forecast(View):
    current: bool = Field(description="False while a newer one is being worked out.")
    trouble: str | None = Field(description="Why the last try at working it out failed.")
    outlook: Outlook | None = Field(description="None until the first has been worked out.")
    matching: int
    jobs: list[JobForecast]
