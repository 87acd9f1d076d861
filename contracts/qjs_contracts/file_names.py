"""How a definition names a file: under a named folder, by a full path inside one, or by a FoxPro expression."""

from typing import Annotated

from pydantic import AfterValidator, Field, ValidationInfo

from qjs_contracts.fields import Many, Strict, short_for
from qjs_contracts.paths import is_expression, without_placeholders


def _check(text: str, info: ValidationInfo, *, is_template: bool) -> None:
    """Its syntax. Where the context has its `variables`, also its names and types."""
    if not is_template or "{" in text:
        from qjs_contracts.foxpro.syntax import parse, parse_template

        (parse_template if is_template else parse)(text)
        if info.context:
            from qjs_contracts.foxpro.variables import fault_in

            if fault := fault_in(text, info.context["variables"], is_template=is_template):
                raise ValueError(fault)


def _checked(name: str, info: ValidationInfo) -> str:
    text, _ = without_placeholders(name)
    _check(text, info, is_template=not is_expression(text))
    return name


FileName = Annotated[str, Field(min_length=1, max_length=4000), AfterValidator(_checked)]


def _checked_text(text: str, info: ValidationInfo) -> str:
    _check(without_placeholders(text)[0], info, is_template=True)
    return text


MailText = Annotated[str, AfterValidator(_checked_text)]
"""With expressions in braces."""


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError(f'"{path}" is not a full path. A Windows path goes under `also`')
    return path.rstrip("/") or "/"


class Folder(Strict):
    """Steps and attachments reach files only under these."""

    path: Annotated[str, AfterValidator(_absolute)] = Field(description="Its full path on the executors.")
    also: Many[str] = Field([], description="Windows paths that mean the same folder, in any letter case.")


NamedFolder = Annotated[Folder, short_for("path", Folder)]
