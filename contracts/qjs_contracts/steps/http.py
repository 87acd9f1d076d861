"""The step that calls another system over HTTP."""

import json
import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from qjs_contracts.fields import Duration, Many, Name, Strict, problem_at
from qjs_contracts.steps.settings import StepSettings, Use
from qjs_contracts.yaml_tree import Unquoted


def _typed(given: Any) -> Any:
    if isinstance(given, dict):
        return {key: _typed(value) for key, value in given.items()}
    if isinstance(given, list):
        return [_typed(value) for value in given]
    is_literal = isinstance(given, Unquoted) and re.fullmatch(r"true|false|null|-?(0|[1-9]\d{0,14})(\.\d+)?", given)
    return json.loads(given) if is_literal else given


class HttpRequest(Strict):
    """One request. Redirects are not followed, and it is not repeated unless the job has retries."""

    url: str = Field("", description="A whole URL or, with `connection`, what follows the connection's.")
    connection: Name | None = Field(None, description="Gives the server, and a password or OAuth 2.")
    method: (
        Annotated[
            Literal["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"], BeforeValidator(lambda word: str(word).upper())
        ]
        | None
    ) = Field(None, description="By default POST when something is sent, and otherwise GET.")
    headers: dict[str, str] = Field({}, description="They may hold ${secret:NAME}.")
    body: str | None = Field(None, description="Text to send.")
    json_: Annotated[Any, BeforeValidator(_typed)] = Field(
        None, alias="json", description="A value to send as JSON. Unquoted numbers, true and false keep their type."
    )
    file: str | None = Field(
        None, description="Sends a file of this run, such as a report: its name, or * for the only one."
    )
    form_field: str | None = Field(None, description="Sends the file as this field of a form, not as the whole body.")
    save_as: str | None = Field(None, description="Keeps the answer as a file of the run.")
    expect: Many[int] = Field([], description="The statuses that count as success. By default, 200 to 299.")
    timeout: Duration = Field(timedelta(seconds=60), description="The longest silence.")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.connection and not self.url.lower().startswith(("http://", "https://", "${secret:")):
            raise problem_at("url", "this must begin with http:// or https://")
        if sum(part is not None for part in (self.body, self.json_, self.file)) > 1:
            raise ValueError("a request sends one of body, json and file")
        return self


class HttpStep(StepSettings):
    """Calls another system."""

    http: HttpRequest = Field(description="The request.")

    def uses(self) -> Iterator[Use]:
        yield "connections", self.http.connection
