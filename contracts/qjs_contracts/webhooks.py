"""Endpoints that are sent chosen events."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from qjs_contracts.events import Event
from qjs_contracts.fields import Many, Name, Strict, problem_at
from qjs_contracts.refusal import no_such


def _event(name: str) -> str:
    known = {event.casefold(): event.value for event in Event if event != Event.ACCOUNT_TRIGGERED}
    if (key := name.casefold().removeprefix("qjs.").replace(".", "")) not in known:
        raise ValueError(no_such("event", name, known.values()))
    return known[key]


class Webhook(Strict):
    """An endpoint that gets events by POST, signed as Standard Webhooks prescribes."""

    url: str = Field(description="It may hold ${secret:NAME}.")
    secret: str = Field(
        min_length=1, description="The signing key: `whsec_` and base64, or any text. Usually ${secret:NAME}."
    )
    events: Many[Annotated[str, AfterValidator(_event)]] = Field(min_length=1, description="Such as JobFailed.")
    jobs: Many[Name] = Field([], description="Only the events of these jobs.")
    ca_file: str | None = Field(None, description="A certificate authority to trust beside the system's.")

    @model_validator(mode="after")
    def _is_http(self) -> Self:
        if not self.url.lower().startswith(("http://", "https://", "${secret:")):
            raise problem_at("url", "this must begin with http:// or https://")
        return self
