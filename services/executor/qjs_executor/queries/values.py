"""The values that a step's SQL may name, and texts that name a row's columns."""

import os
import re
from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from qjs_contracts.date_ranges import date_range
from qjs_contracts.paths import is_expression
from qjs_contracts.refusal import Refused
from qjs_executor.site import Site

_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")
_FIELD = re.compile(r"\$\{[^{}]*\}|\{(\w+)\}")


def _number(text: str) -> int | Decimal:
    if not (found := _NUMBER.fullmatch(text)):
        raise ValueError
    return Decimal(text) if found[1] or len(text) > 18 else int(text)


_TYPES: dict[str, tuple[Callable[[str], Any], str]] = {
    "number": (_number, "a number such as 1500.50"),
    "date": (date.fromisoformat, "a date such as 2027-03-01"),
}


def lower_keys(given: Mapping[str, Any]) -> dict[str, Any]:
    return {name.lower(): value for name, value in given.items()}


def _period(given: str, site: Site) -> dict[str, date]:
    # From the day on which the run was due, so that one which is late or retried covers the same days.
    due = datetime.fromisoformat(os.environ["QJS_DUE_AT"]).astimezone(site.zone).date()
    try:
        first, last = date_range(given, due)
    except ValueError as error:
        raise Refused(str(error)) from None
    site.say(f"{given} is {first} to {last}.")
    return {"from_date": first, "to_date": last, "until_date": last + timedelta(days=1)}


def values_for(settings: Mapping[str, Any], site: Site) -> dict[str, Any]:
    """By their names in lower case. The range's days also become variables of the step's texts."""
    now = site.now().replace(tzinfo=None, microsecond=0)
    period = _period(site.fill(settings["range"]), site) if "range" in settings else {}
    values = {"today": now.date(), "now": now} | lower_keys(site.params) | period
    if period:
        site.facts["period"] = {name: str(day) for name, day in period.items()}
        site.params = site.params | site.facts["period"]
    for name, kind in lower_keys(settings.get("types", {})).items():
        if kind in _TYPES and isinstance(text := values.get(name), str):
            read, example = _TYPES[kind]
            try:
                values[name] = read(text.strip()) if text.strip() else None
            except ValueError:
                raise Refused(f'the parameter {name} is "{text[:80]}", and must be {example}') from None
    return values


def text_for(template: str, row: Mapping[str, str | None], site: Site, *, is_file_name: bool = False) -> str:
    """With {COLUMN}, or an expression over the columns, filled in. What a column holds is never looked at again."""
    known = {name: value or "" for name, value in row.items()}
    rest = _FIELD.sub(lambda found: found[0] if found[1] and found[1].lower() not in known else "", template)
    if (
        "{" not in rest and "}" not in rest and not (is_file_name and is_expression(template))
    ):  # saves the executor a call for each row
        return _FIELD.sub(lambda found: known[found[1].lower()] if found[1] else site.fill(found[0]), template)
    own = site.params
    try:
        site.params = lower_keys(own) | known
        return site.file_name(template) if is_file_name else site.text(template)
    finally:
        site.params = own


def record_for(settings: Mapping[str, Any], row: Mapping[str, str | None], site: Site) -> tuple[str, str] | None:
    if not (record := settings.get("record")):
        return None
    if not (identity := text_for(record["id"], row, site).strip()):
        raise Refused(f"the id of the {record['type']} to file this under is empty")
    return record["type"], identity
