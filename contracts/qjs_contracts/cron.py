"""Cron expressions. cronsim matches the calendar; the clock changes are settled here, by Debian cron's rules."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from qjs_contracts.wall_clock import first_pass, passes, wall_time

_NICKNAMES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)


def _plain(expression: str) -> str:
    spelled = _NICKNAMES.get(expression.lower(), expression).upper()
    return re.sub(r"\s*,\s*", ",", spelled).replace("EOM", "L").replace("?", "*")


def check_cron(expression: str) -> str:
    expression = " ".join(expression.split())
    if len(expression) > 1000:
        raise ValueError("a cron expression may have 1,000 characters at most")
    try:
        next(CronSim(_plain(expression), _ANY_TIME))
    except CronSimError as error:
        raise ValueError(
            f'"{expression}" is not a cron expression: {str(error).lower()}. '
            "The fields are minute, hour, day of month, month and day of week"
        ) from None
    except StopIteration:
        raise ValueError(f'"{expression}" never comes round') from None
    return expression


def cron_in_words(expression: str) -> str:
    cron = CronSim(_plain(expression), _ANY_TIME)
    words = re.sub(r"([23])([123])th\b", lambda day: day[0][:2] + ("st", "nd", "rd")[int(day[2]) - 1], cron.explain())
    short = not cron.parts[3].startswith("*") and min(cron.days) > 0 and max(cron.days) > 28
    return words[0].lower() + words[1:] + (", passing over months that lack such a day" if short else "")


def next_cron_time(expression: str, after: datetime, zone: ZoneInfo) -> datetime | None:
    """A fixed time runs once on a day when the clocks change. One with `*` in its hour or minute follows the clock."""
    plain = _plain(expression)
    wall = wall_time(after, zone)
    if not any(field.startswith("*") for field in plain.split()[:-3]):
        return next((due for match in CronSim(plain, wall) if (due := first_pass(match, zone)) > after), None)

    # In the first pass of a repeated hour, times that the wall clock has shown already will come again.
    ahead: list[datetime] = []
    for match in CronSim(plain, wall - (passes(wall, zone)[-1] - after)):
        instants = passes(match, zone)
        ahead += (instant for instant in instants if instant > after)
        if instants and instants[0] > after:
            break
    return min(ahead, default=None)
