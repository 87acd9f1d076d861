"""Lengths of time, as people write and read them."""

import re
from datetime import timedelta

_SECONDS = {"week": 604800, "day": 86400, "hour": 3600, "minute": 60, "second": 1}
_SPELLINGS = {
    spelling: seconds
    for unit, seconds in _SECONDS.items()
    for spelling in (unit, f"{unit}s", unit[0], unit[:3], f"{unit[:3]}s")
} | {"hr": 3600, "hrs": 3600, "ms": 0.001}
_PART = re.compile(r"(\d{1,12}(?:\.\d{1,6})?)\s*([a-z]+)\s*")
LONGEST = timedelta(days=36500)


def parse_duration(text: str) -> timedelta:
    """Read `90s`, `1h30m` or `2 days`."""
    if len(spelled := text.strip().lower()) > 100:
        raise ValueError("a length of time may have 100 characters at most")
    parts = _PART.findall(spelled)
    if not parts or _PART.sub("", spelled) or any(unit not in _SPELLINGS for _, unit in parts):
        raise ValueError(f'"{text}" is not a length of time. Give its unit, as in 30s, 5m, 2h or 7d')
    seconds = sum(float(amount) * _SPELLINGS[unit] for amount, unit in parts)
    if seconds > LONGEST.total_seconds():
        raise ValueError(f'"{text}" is longer than 100 years')
    return timedelta(seconds=seconds)


def _parts(length: timedelta) -> list[tuple[str, str]]:
    minutes, seconds = divmod(length.seconds, 60)
    hours, minutes = divmod(minutes, 60)
    amounts = {"day": length.days, "hour": hours, "minute": minutes, "second": seconds + length.microseconds / 1e6}
    parts = [(f"{amount:f}".rstrip("0").rstrip("."), unit) for unit, amount in amounts.items() if amount]
    return parts or [("0", "second")]


def format_duration(length: timedelta) -> str:
    return "".join(f"{amount}{unit[0]}" for amount, unit in _parts(length))


def duration_in_words(length: timedelta) -> str:
    return " ".join(f"{amount} {unit}{'' if amount == '1' else 's'}" for amount, unit in _parts(length))
