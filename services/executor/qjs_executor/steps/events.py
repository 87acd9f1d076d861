"""The `events` step."""

import json
import secrets
from collections.abc import Iterator
from datetime import date
from functools import cache
from hashlib import blake2b
from typing import Any

from qjs_contracts.refusal import Refused
from qjs_executor.account_records import AccountRecords, open_accounts
from qjs_executor.queries.json_rows import json_objects
from qjs_executor.queries.results import Result, Spool, changed, open_reader
from qjs_executor.queries.values import text_for, values_for
from qjs_executor.receipts import Receipts
from qjs_executor.site import NOTHING_TO_DO, Site
from qjs_infra.cells import Values


def _keyed(result: Result, key: list[str]) -> Iterator[dict[str, Values]]:
    """Each page by the digests of its keys. Of rows with one key, the first counts."""
    places = [result.place_of(name) for name in sorted(key, key=str.lower)]
    for page in result.pages:
        rows: dict[str, Values] = {}
        for row in page:
            rows.setdefault(blake2b(json.dumps([row[at] for at in places]).encode(), digest_size=16).hexdigest(), row)
        yield rows


def _scope(name: str, site: Site) -> str:
    """It is the job's own, and outlasts a change of the job's name."""
    if (token := site.recall("events")) is None:
        site.remember("events", token := secrets.token_hex(8))
    return f"events:{token}:{name.lower()}"


def _day(given: Any) -> date:
    try:
        return date.fromisoformat(str(given)[:10])
    except ValueError:
        raise Refused(
            f"a task's due date is {'empty' if given is None else repr(given)}, which is not a date"
        ) from None


def _write_on_accounts(settings: dict[str, Any], result: Result, records: AccountRecords, site: Site) -> int:
    """All in one transaction with their receipts. Returns how many rows were new."""
    place = result.place_of(settings.get("account", records.accounts["key"]))
    receipts, task = Receipts(records.database, _scope(settings["name"], site)), settings.get("task")
    due, count = task["due"] if task else "", 0
    fixed_day = cache(lambda: site.value(due))
    with records.database.connection.transaction():
        for page in _keyed(result, settings["key"]):
            held = receipts.held(list(page))
            new = {key: row for key, row in page.items() if key not in held}
            rows = [((row[place] or "").rstrip(), result.named(row)) for row in new.values()]
            if not rows:
                continue
            accounts = [account for account, _ in rows]
            if unknown := sorted(set(accounts) - records.existing(accounts)):
                raise Refused(f"the query names accounts that do not exist: {', '.join(map(repr, unknown[:10]))}")
            if "note" in settings:
                records.add_notes([(account, text_for(settings["note"], row, site)) for account, row in rows])
            if task:
                days = [_day(row[due.lower()] if due.lower() in row else fixed_day()) for _, row in rows]
                codes = [text_for(task["code"], row, site) for _, row in rows]
                records.add_tasks(list(zip(accounts, codes, days, strict=True)))
            receipts.take(dict.fromkeys(new))
            count += len(new)
    return count


def _publish(settings: dict[str, Any], result: Result, site: Site) -> int:
    count = 0
    for page in _keyed(result, settings["key"]):
        rows = dict(zip(page, json_objects(result, list(page.values())), strict=True))
        count += site.call("queries.publish", name=settings["name"], rows=rows)
    return count


def run(settings: dict[str, Any], site: Site) -> str | None:
    values, written, published = values_for(settings, site), 0, 0
    with open_reader(site, settings["connection"]) as reader, reader.query(settings["query"], values) as found:
        # PostgreSQL, where notes and events are kept, cannot hold a NUL.
        texts = {
            at: lambda text: text.replace("\0", "\ufffd") for at, one in enumerate(found.columns) if one.kind == "text"
        }
        result = Result(found.columns, Spool(changed(page, texts) for page in found.pages))
    if settings.keys() & {"note", "task"}:
        with open_accounts(site) as records:
            try:
                written = _write_on_accounts(settings, result, records, site)
            except records.database.error as error:
                raise Refused(f"no note or task was added: {records.database.explain(error)}") from None
        site.say(f"New rows written on their accounts: {written:,}.")
    if settings["publish"]:
        site.say(f"New rows published: {(published := _publish(settings, result, site)):,}.")
    site.facts["rows"] = max(written, published)
    return None if written or published else NOTHING_TO_DO
