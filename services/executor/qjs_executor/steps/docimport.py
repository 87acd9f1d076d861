"""The `docimport` step.

A document is filed, its note is written, and then it leaves the folder. The first two each commit with a receipt, so a
run that was killed in between is finished by the next, and nothing is done twice.
"""

import re
import shutil
from pathlib import Path
from typing import Any

from qjs_executor.account_records import AccountRecords, open_accounts
from qjs_executor.receipts import Receipts
from qjs_executor.site import NOTHING_TO_DO, Site
from qjs_executor.transfers.local_files import (
    SET_ASIDE,
    Entry,
    digest_of,
    entries_of,
    entry_of,
    is_wanted,
    key_of,
    move_into,
    safe_name,
    settled,
)
from qjs_executor.transfers.route import FileTrouble, settle_seconds


def _shape(named: str | None) -> re.Pattern[str]:
    if named is None:
        return re.compile(r"([^\W_]+).*", re.DOTALL)
    sides = (re.escape(re.sub(r"\*+", "*", side)) for side in named.split("{account}"))
    return re.compile("(.+?)".join(side.replace(r"\*", ".*").replace(r"\?", ".") for side in sides), re.IGNORECASE)


def _account(records: AccountRecords, shape: re.Pattern[str], name: str) -> str:
    if not (found := shape.fullmatch(name)) or not found[1].isprintable():
        raise FileTrouble("its name does not fit")
    spelled = found[1].strip()
    if not (accounts := records.existing([spelled]) or records.existing([spelled.upper()])):
        raise FileTrouble(f"there is no account {spelled}")
    return accounts.pop()


def _file(site: Site, records: AccountRecords, receipts: Receipts, entry: Entry, account: str, note: str) -> bool:
    """Returns whether the file in the folder is the one that the account now has."""
    if not entry.size:
        raise FileTrouble("it is empty")
    if entry.size > site.most_file_bytes:
        raise FileTrouble(f"it is larger than settings.max_file_mb, which is {site.most_file_bytes >> 20:,} MB")
    path, name = Path(entry.name), safe_name(entry.name)
    digest = digest_of(copy := shutil.copyfile(path, site.scratch / "document"))
    if entry_of(path) != entry:
        return False
    if receipts.held([item := key_of(account, digest)]):
        site.say(f"Account {account} already has {name}.")
        return True
    site.call("transfers.file_document", path=str(copy), name=name, account=account, digest=digest)
    with records.database.connection.transaction():
        receipts.take({item: name})
        if note and "notes" in records.accounts:
            records.add_notes([(account, note.replace("{account}", account).replace("{file}", name))])
    site.say(f"Filed {name} under account {account}.")
    site.facts["rows"] += 1
    return entry_of(path) == entry


def run(code: str, site: Site) -> str | None:
    settings: dict[str, Any] = site.defined("docimports", site.fill(code))
    pattern, shape = site.file_name(settings["files"]), _shape(settings.get("named"))
    places = {
        key: site.folders.path(site.file_name(settings[key])) for key in settings.keys() & {"archive", "set_aside"}
    }

    last = re.split(r"[\\/]", pattern)[-1]

    def look() -> list[Entry]:
        # Scanners write .PDF as readily as .pdf.
        paths = (one for one in site.folders.find(f"{pattern.removesuffix(last)}*") if is_wanted(one.name, last))
        ours = (one for one in paths if one.parent.name not in ("filed", SET_ASIDE) or one.parent.name in pattern)
        return entries_of((one for one in ours if one.parent not in places.values()), pattern)

    if not (ready := settled(look(), look, settle_seconds(settings))):
        return NOTHING_TO_DO
    site.facts["rows"], most = 0, settings["max_files"]
    with open_accounts(site) as records:
        receipts = Receipts(records.database, "docimport")
        for entry in ready[:most]:
            path = Path(entry.name)
            try:
                account = _account(records, shape, path.name)
                if _file(site, records, receipts, entry, account, settings["note"]):
                    if settings["delete"]:
                        path.unlink()
                    else:
                        move_into(places.get("archive", path.parent / "filed"), path)
            except FileTrouble as trouble:
                moved = move_into(places.get("set_aside", path.parent / SET_ASIDE), path)
                site.say(f"Set {safe_name(path.name)} aside in {moved.parent}: {trouble}.")
                site.facts["rows"] += 1
    if len(ready) > most:
        site.say(f"{len(ready) - most:,} more wait for the next run (max_files).")
    return None
