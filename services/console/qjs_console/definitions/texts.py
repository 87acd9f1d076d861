"""The expressions in mail texts and file names, checked against the variables that they will have in a run."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from qjs_console.definitions.row_texts import column_problems, columns_of, texts_in
from qjs_contracts.configuration import Configuration
from qjs_contracts.connections import Connection
from qjs_contracts.jobs import Job, Report
from qjs_contracts.outcomes import PERIOD_VARIABLES, REPORT_VARIABLES
from qjs_contracts.steps.kinds import STEP_KINDS, kind_of
from qjs_contracts.steps.queries import BulkMail, RowEvents
from qjs_contracts.yaml_tree import Path

Stored = Mapping[str, Any]
Problems = Iterator[tuple[Path, str]]

_WITHOUT_TEXTS = ("command", "shell", "qfilestep")
_WITH_ROWS: dict[str, type[BulkMail | RowEvents]] = {"bulk_mail": BulkMail, "events": RowEvents}


def _problems(model: type[BaseModel], stored: Stored, variables: Iterable[str]) -> Problems:
    try:
        model.model_validate(stored, context={"variables": frozenset(variables)})
    except ValidationError as invalid:
        yield from ((list(one["loc"]), one["msg"].removeprefix("Value error, ")) for one in invalid.errors())


def _added_by(step: Stored, configuration: Configuration) -> set[str]:
    """The variables that a step has beside the job's. A saved report that a parameter chooses may be any of them."""
    if not isinstance(settings := step[kind_of(step)], dict):
        return set()
    name = settings.get("saved", "")
    saved = [one for key, one in configuration.reports.items() if "${" in name or key.casefold() == name.casefold()]
    declared = (param for one in saved for param in one.params)
    names = {name for param in declared for name in ([param] if isinstance(param, str) else param)}
    has_range = "range" in settings or any(one.range for one in saved)
    return names.union(settings.get("params", ()), PERIOD_VARIABLES if has_range else ())


def _row_problems(model: type[BulkMail | RowEvents], stored: Stored, variables: list[str]) -> Problems:
    settings = model.model_validate(stored)
    yield from column_problems(settings, variables)
    variables = [*variables, *columns_of(settings).as_variables(texts_in(stored))]
    yield from (one for one in _problems(model, stored, variables) if one[0] != ["footer"])
    yield from (one for one in _problems(model, stored, [*variables, *REPORT_VARIABLES]) if one[0] == ["footer"])


def step_problems(step: Stored, job: Job, configuration: Configuration) -> Problems:
    """`step` is expanded."""
    if (kind := kind_of(step)) in _WITHOUT_TEXTS:
        return
    variables = [*job.params, *step.get("arguments", ()), *_added_by(step, configuration)]
    if kind in _WITH_ROWS:
        yield from (([kind, *path], fault) for path, fault in _row_problems(_WITH_ROWS[kind], step[kind], variables))
    else:
        yield from _problems(STEP_KINDS[kind], {kind: step[kind]}, variables)


def report_problems(job: Job, steps: Iterable[Stored], configuration: Configuration) -> Problems:
    """Its `file` is a step."""
    if job.report:
        period = {name for step in steps for name in _added_by(step, configuration)}.intersection(PERIOD_VARIABLES)
        yield from _problems(Report, job.report.stored() | {"file": []}, [*REPORT_VARIABLES, *job.params, *period])


def footer_problems(connection: Connection) -> Problems:
    """It ends the mail of every job."""
    return _problems(Connection, connection.stored(), REPORT_VARIABLES)
