"""Reading the numbers and dates that are written into an expression."""

import re
from datetime import date, datetime, time
from decimal import Decimal

from qjs_contracts.foxpro.tree import FoxType
from qjs_contracts.refusal import Refused

LARGEST_EXPONENT = 308

_BLANK = re.compile(r"[\s/.,:^-]*(?:[ap]m?\s*)?", re.IGNORECASE)
_TIME = r"(?P<time>[,t ] ?(?:(?P<hour>\d\d?)(?::(?P<minute>\d\d?))?(?::(?P<second>\d\d?))? ?(?:(?P<half>[ap])m?)?)?)?"
_DATES = (
    r"\^ ?(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<month>\d\d?)[-/.](?P<day>\d\d?)[-/.](?P<year>\d{4})",
)


def read_number(written: str) -> Decimal:
    number = Decimal(int(written, 16) if written[:2].lower() == "0x" else written)
    if abs(number.adjusted()) > LARGEST_EXPONENT:
        raise Refused("this number is out of range.")
    return number


def read_date(written: str) -> tuple[FoxType, date | None]:
    """The type and value of what stands between braces; None for a blank."""
    inside = " ".join(written[1:-1].split())
    if _BLANK.fullmatch(inside):
        return (FoxType.T if ":" in inside or "," in inside else FoxType.D), None
    found = next(filter(None, (re.fullmatch(form + _TIME, inside, re.IGNORECASE) for form in _DATES)), None)
    if not found:
        raise Refused("write a date as {^2025-01-31}, and a datetime as {^2025-01-31 17:30:00}.")
    hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
    if found["half"] and hour <= 12:
        hour = hour % 12 + (12 if found["half"].lower() == "p" else 0)
    try:
        day = date(int(found["year"]), int(found["month"]), int(found["day"]))
        return (FoxType.T, datetime.combine(day, time(hour, minute, second))) if found["time"] else (FoxType.D, day)
    except ValueError as error:
        raise Refused(f"there is no such date: {error}.") from None
