"""A rule's change of an account, as the three cells that pages give it."""

import json
from typing import NamedTuple

from qjs_console.account_views import AccountChange

_KINDS = {
    "note": "A note", "add_task": "A new task", "delete_task": "A task deleted", "lan_mail": "LAN mail",
    "request_job": "A request for a job", "matched": "Matched, with no change", "failed": "Failed",
    "not done": "Matched, and not done",
}  # fmt: skip


class Words(NamedTuple):
    what: str
    before: str = ""
    after: str = ""


def _record(stored: str | None) -> str:
    fields = json.loads(stored or "{}").items()
    return ", ".join(f"{key}: {str(value).strip()}" for key, value in fields if value not in (None, {}, ""))


def in_words(change: AccountChange) -> Words:
    if change.kind == "set":
        before, after = ((value or "").strip() or "(empty)" for value in (change.before, change.after))
        return Words(f"{change.table}.{change.column}", before, after)
    what = _KINDS.get(change.kind, change.kind)
    if change.kind in ("matched", "failed", "not done"):
        return Words(what, after=change.after or "")
    if change.kind == "note":
        return Words(what, after=str(json.loads(change.after or "{}").get(change.column, "")))
    return Words(what, _record(change.before), _record(change.after))
