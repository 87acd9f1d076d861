"""The `download` step."""

import posixpath
from typing import Any

from qjs_contracts.paths import free_name
from qjs_contracts.refusal import Refused
from qjs_executor.site import Site
from qjs_executor.transfers.fetching import fetched
from qjs_executor.transfers.landing import Landing
from qjs_executor.transfers.local_files import safe_name, settled
from qjs_executor.transfers.route import FileTrouble, settle_seconds
from qjs_executor.transfers.servers import FileServer, address_of, open_server, remote_folder


def _archive(server: FileServer, path: str, archive: str) -> None:
    server.make_folder(archive)
    name = free_name(posixpath.basename(path), lambda one: server.entry(posixpath.join(archive, one)))
    server.rename(path, posixpath.join(archive, name))


def run(settings: dict[str, Any], site: Site) -> str | None:
    given, after = site.connection(name := settings["connection"]), settings["after"]
    below, pattern = posixpath.split(site.file_name(settings["files"]))
    if "*" in below or "?" in below:
        raise Refused(f'"{below}": * and ? can only be in the last part of files')
    folder, pattern = remote_folder(given, below), pattern or "*"
    archive = after == "archive" and remote_folder(given, site.file_name(settings["archive"]))
    if archive == folder:
        raise Refused(f"the archive, {archive}, is the folder that the files are fetched from")
    landing = Landing(site, settings, address_of(given, folder), unzip=settings["unzip"])
    route = landing.route
    with open_server(name, given) as server:
        if not (found := server.entries(folder, pattern)):
            site.say(f"{name} has no file like {posixpath.join(folder, pattern)}.")
        # What is to be removed is always read, since a name, a size and a time do not prove that we have it.
        had = route.finished(entry.key for entry in found) if after == "keep" else set()
        found = [entry for entry in found if entry.key not in had]
        ready = settled(found, lambda: server.entries(folder, pattern), settle_seconds(settings))
        changing = set(found).difference(ready)
        for entry, ours in fetched(server, folder, ready, landing, settings):
            path = posixpath.join(folder, entry.name)
            try:
                # An original is looked at once more, just before it goes.
                if not ours or (after != "keep" and server.entry(path) != ours):
                    changing.add(entry)
                elif archive:
                    _archive(server, path, archive)
                elif after == "delete":
                    server.remove(path)
            except FileTrouble as trouble:
                route.troubles.append(str(trouble))
    for entry in sorted(changing):
        site.say(f"Left {safe_name(entry.name)}, which is still being written.")
    return route.outcome()
