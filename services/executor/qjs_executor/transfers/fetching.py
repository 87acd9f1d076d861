"""Fetching a server's files in order: small ones in groups, which share their round trips, syncs and commits."""

import posixpath
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from typing import Any

from qjs_executor.transfers.landing import Draft, Landing
from qjs_executor.transfers.local_files import Entry, safe_name
from qjs_executor.transfers.route import FileTrouble
from qjs_executor.transfers.servers import FileServer

_SMALL_BYTES, _LARGEST_GROUP = 1 << 17, 64


def _fill(draft: Draft, entry: Entry, content: Iterable[bytes]) -> tuple[str, int]:
    """Returns the digest and the length of what came."""
    received = 0

    def counted() -> Iterator[bytes]:
        nonlocal received
        for piece in content:
            received += len(piece)
            yield piece

    return draft.add(entry.name, counted()), received


def _fetch_group(
    server: FileServer, folder: str, group: list[Entry], landing: Landing, most_files: int
) -> dict[Entry, Entry | None]:
    """As `fetched` gives them. Zips may make `most_files` early, and the rest of the group is then left out."""
    paths = {entry: posixpath.join(folder, entry.name) for entry in group}
    before = dict(zip(paths, server.entries_at(list(paths.values())), strict=True))
    same = [entry for entry, now in before.items() if now and now.size == entry.size]
    outcomes: dict[Entry, Entry | None] = dict.fromkeys(paths.keys() - same)
    with landing.delivery() as new_draft:
        filled = []
        for entry, content in zip(same, server.read([(paths[one], one.size) for one in same]), strict=True):
            if most_files > 0:
                filled.append((entry, draft := new_draft(), *_fill(draft, entry, content)))
                most_files -= len(draft.digests)
        after = server.entries_at([paths[entry] for entry, *_ in filled])
        for (entry, draft, digest, received), now in zip(filled, after, strict=True):
            outcomes[entry] = now if now == before[entry] else None
            if outcomes[entry]:
                if received != entry.size:
                    sent = f"the server sent {received:,} of its {entry.size:,} bytes"
                    raise FileTrouble(f"{safe_name(entry.name)}: {sent}")
                draft.stands_for(entry.key, digest)
    return outcomes


def fetched(
    server: FileServer, folder: str, entries: list[Entry], landing: Landing, settings: dict[str, Any]
) -> Iterator[tuple[Entry, Entry | None]]:
    """Each entry with the state of the server's file that we now have safe, or with None if it is changing.

    Groups begin with one file and double, so that a connection that never lasts long still gets some files through.
    """
    waiting, size, route = deque(entries), 1, landing.route
    while waiting and not route.is_full(settings):
        most = settings["max_files"] - route.files
        group = list(takewhile(lambda one: one.size <= _SMALL_BYTES, islice(waiting, min(size, most)))) or [waiting[0]]
        try:
            outcomes = _fetch_group(server, folder, group, landing, most)
        except FileTrouble as trouble:
            # Nothing of the group was delivered. The file at fault is known once it comes by itself.
            if len(group) == 1:
                route.troubles.append(str(trouble))
                waiting.popleft()
            size = 1
            continue
        size = min(2 * size, _LARGEST_GROUP)
        while waiting and waiting[0] in outcomes:
            yield waiting[0], outcomes[waiting.popleft()]
