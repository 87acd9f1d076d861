"""The `archive_mail` step."""

from typing import Any

from qjs_executor.site import NOTHING_TO_DO, Site

_PAGE = 20_000


def run(settings: dict[str, Any], site: Site) -> str | None:
    days, unread, total = settings["days"], settings["unread"], 0
    while moved := site.call("upkeep.archive_mail", days=days, unread=unread, most=_PAGE):
        total += moved
    site.facts["rows"] = total
    site.say(f"Archived {total:,} LAN mails older than {days} days.")
    return None if total else NOTHING_TO_DO
