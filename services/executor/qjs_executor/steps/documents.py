"""The `documents` step."""

from typing import Any

from qjs_contracts.refusal import Refused
from qjs_executor.account_records import open_accounts
from qjs_executor.letters.batch import Batch
from qjs_executor.site import NOTHING_TO_DO, Site


def run(settings: dict[str, Any], site: Site) -> str | None:
    wanted, state = (site.fill(settings.get(key, "")).strip().upper() or None for key in ("tasks", "state"))
    if "tasks" in settings and not wanted:
        raise Refused("the name of the task group is empty")
    made, failed, ended = 0, 0, False
    for code, group in site.call("documents.groups", wanted=wanted):
        # A connection each, so that a group's locks go before the next group's are asked for.
        with open_accounts(site) as records:
            for totals in Batch(site, records, code, group, state).work():
                made, ended = made + totals["numtasks"], True
                failed += totals["taskerror"] if group.get("fail_on_errors") else 0
    site.facts["rows"] = made
    if failed:
        raise Refused(f"{failed:,} tasks failed, and their accounts have a review task")
    if not ended:
        site.say("No such task is due.")
    return None if ended else NOTHING_TO_DO
