"""The templates, and how values are written in them."""

import re
from datetime import datetime, timedelta
from functools import cache
from typing import Any
from urllib.parse import quote
from zoneinfo import ZoneInfo

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape


@pass_context
def _when(context: Context, instant: datetime | None, zone: ZoneInfo | None = None) -> Markup:
    """With its zone, and with as much of the date as it takes."""
    if instant is None:
        return Markup()
    zone = zone or context["zone"]
    local, today = instant.astimezone(zone), context["now"].astimezone(zone).date()
    day = {0: "today", 1: "tomorrow", -1: "yesterday"}.get((local.date() - today).days)
    day = day or f"{local:%a} {local.day} {local:%b}" + ("" if local.year == today.year else f" {local.year}")
    clock = f"{local:%H:%M:%S}" if local.second or local.microsecond else f"{local:%H:%M}"
    return Markup(f'<time datetime="{local.isoformat(timespec="seconds")}">{day} {clock} {local:%Z}</time>')


def length(given: float | timedelta | None) -> str:
    """Seconds, to the precision that a reader wants."""
    if given is None:
        return ""
    seconds = max(given.total_seconds() if isinstance(given, timedelta) else given, 0)
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s" if seconds < 10 else f"{int(seconds)} s"
    minutes, hours = int(seconds // 60), int(seconds // 3600)
    if hours < 1:
        return f"{minutes} min {int(seconds % 60)} s"
    return f"{hours} h {minutes % 60} min" if hours < 48 else f"{hours // 24} days"


def _sentence(text: str | None) -> str:
    """With a capital, unless it begins with the name of a file, a column or an executor."""
    text = text or ""
    return text if re.match(r"[\w-]+[./_@]\w", text) else text[:1].upper() + text[1:]


def _with_code(text: str) -> Markup:
    """A model's description, in which `this` is code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("qjs_console"),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: "" if value is None else value,
    )
    templates.filters.update(
        when=_when,
        length_of_time=length,
        with_code=_with_code,
        segment=lambda name: quote(str(name), safe=""),
        number=lambda amount: "" if amount is None else f"{amount:,}",
        sentence=_sentence,
    )
    return templates


def render(template: str, **context: Any) -> str:
    return _templates().get_template(template).render(context)
