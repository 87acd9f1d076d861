"""The `upload` step.

A file is written under a hidden name, gets its receipt, and is then renamed. After a kill, a draft that has a receipt
and is gone has been delivered, even if the other side has already taken the file away.
"""

import posixpath
from pathlib import Path
from typing import Any

from qjs_executor.folders import DRAFT_PREFIX, matches
from qjs_executor.site import Site
from qjs_executor.transfers.local_files import (
    Entry,
    digest_of,
    entries_of,
    entry_of,
    key_of,
    move_into,
    safe_name,
    settled,
)
from qjs_executor.transfers.route import FileTrouble, Route, settle_seconds
from qjs_executor.transfers.servers import FileServer, address_of, open_server, remote_folder


def _send(server: FileServer, route: Route, entry: Entry, item: str, target: str, replace: bool) -> bool:
    """Returns whether it was this call that delivered it."""
    source, folder = Path(entry.name), posixpath.dirname(target)
    digest, own = digest_of(source), f"{DRAFT_PREFIX}{key_of(route.job, item)}.part"

    def check_room() -> None:
        if not replace and server.entry(target):
            raise FileTrouble(f"the server already has {safe_name(target)}. To overwrite it, say if_exists: replace")

    if (receipt := route.receipt(item, digest)) is None:
        check_room()
        server.write(source, path := posixpath.join(folder, own))
        if entry_of(source) != entry:
            server.remove(path)
            return False
        if (written := server.entry(path)) is None or written.size != entry.size:
            raise FileTrouble(f"{safe_name(target)} was sent, but the server does not show all of it")
        if (receipt := route.take(item, digest, own, finished=False))["draft"] != own:
            server.remove(path)
    if receipt["finished"]:
        return False
    if server.entry(draft := posixpath.join(folder, receipt["draft"])):
        check_room()
        server.rename(draft, target, replace=replace)
    route.take(item, digest)
    return True


def _ready(settings: dict[str, Any], site: Site, route: Route) -> dict[Entry, str]:
    """The files to send, each with what its receipt calls it."""
    if "run_files" in settings:
        pattern = site.fill(settings["run_files"])
        kept = [one for one in site.kept() if one["role"] == "attachment" and matches(one["name"], pattern)]
        return {entry: key_of(site.work, one["name"]) for one in kept if (entry := entry_of(site.fetch(one)))}
    pattern = site.file_name(settings["files"])

    def look() -> list[Entry]:
        return entries_of(site.folders.find(pattern), pattern)

    found = look()
    sent = route.finished(entry.key for entry in found) if settings["after"] == "keep" else set()
    found = [entry for entry in found if entry.key not in sent]
    ready = settled(found, look, settle_seconds(settings))
    for entry in sorted(set(found).difference(ready)):
        site.say(f"Left {safe_name(entry.name)}, which is still being written.")
    return {entry: entry.key for entry in ready}


def run(settings: dict[str, Any], site: Site) -> str | None:
    given, after = site.connection(name := settings["connection"]), settings["after"]
    to = settings.get("to", ".")
    folder = remote_folder(given, site.file_name(to))
    archive = after == "archive" and site.folders.path(site.file_name(settings["archive"]))
    route = Route(site, "upload", address_of(given, given["path"]), site.fill(to))
    if not (ready := _ready(settings, site, route)):
        return route.outcome()
    with open_server(name, given) as server:
        if "to" in settings:
            server.make_folder(folder)
        targets: set[str] = set()
        for entry, item in ready.items():
            if route.is_full(settings):
                break
            source = Path(entry.name)
            target = posixpath.join(folder, source.name)
            try:
                if target in targets or not source.name.isprintable():
                    raise FileTrouble(f"{entry.name!r} was not sent: its name is used twice, or cannot be written")
                targets.add(target)
                if _send(server, route, entry, item, target, settings["if_exists"] == "replace"):
                    route.files += 1
                    site.say(f"Sent {source.name} ({entry.size:,} bytes) to {address_of(given, folder)}.")
            except FileTrouble as trouble:
                route.troubles.append(str(trouble))
                continue
            if entry_of(source) != entry:
                site.say(f"Left {source.name}, which has changed meanwhile.")
            elif archive:
                move_into(archive, source)
            elif after == "delete":
                source.unlink()
    return route.outcome()
