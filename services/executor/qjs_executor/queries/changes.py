"""Which rows an incremental file has not carried yet.

No clock and no counter can tell, since a row may commit long after its stamp was taken. So each row is compared, by a
digest, with those that the query gave before.
"""

import json
from array import array
from base64 import b64decode, b64encode
from bisect import bisect_left, bisect_right
from hashlib import blake2b
from operator import neg

from qjs_executor.queries.results import Page
from qjs_executor.site import Site

_PARTS = 16  # each is sorted and stored by itself, so that a row costs 17 bytes of memory


def _packed(digests: "array[int]") -> str:
    return b64encode(digests.tobytes()).decode()


class Changes:
    def __init__(self, site: Site, name: str) -> None:
        self._site, self._path = site, site.scratch / "digests"
        self._key = f"export:{blake2b(name.encode(), digest_size=12).hexdigest()}"
        last = site.call("queries.recall_rows", key=self._key, path=str(self._path))
        succeeded = last.get("succeeded")
        self.unfinished_file: str | None = None if succeeded else last.get("file")
        """What a run that then failed has written. The next file holds its rows again."""
        self.is_retry = last.get("work") == site.work
        self._before = [array("Q") for _ in range(_PARTS)]
        with self._path.open() as file:
            for number, part in enumerate(map(json.loads, file)):
                known = b64decode(part["unchanged"]) + (b64decode(part["written"]) if succeeded else b"")
                self._before[number] = array("Q", sorted(array("Q", known)))
        self._matched = [bytearray(len(part)) for part in self._before]
        self._unchanged, self._written = ([array("Q") for _ in range(_PARTS)] for _ in range(2))

    def among(self, page: Page) -> Page:
        """Of rows that are alike, as many are unchanged as there were before."""
        new = []
        for row in page:
            digest = int.from_bytes(blake2b(json.dumps(row).encode(), digest_size=8).digest())
            before, matched = self._before[part := digest % _PARTS], self._matched[part]
            first = bisect_left(before, digest)
            end = bisect_right(before, digest, first)
            # Alike rows are matched from the first on, so the first that is free can be found by halving.
            if (place := bisect_left(matched, 0, first, end, key=neg)) < end:
                matched[place] = 1
                self._unchanged[part].append(digest)
            else:
                self._written[part].append(digest)
                new.append(row)
        return new

    def remember(self, file: str | None) -> None:
        """Before the file appears. Its rows count as carried only if this run goes on to succeed."""
        with self._path.open("w") as parts:
            for unchanged, written in zip(self._unchanged, self._written, strict=True):
                print(json.dumps({"unchanged": _packed(unchanged), "written": _packed(written)}), file=parts)
        self._site.call("queries.remember_rows", key=self._key, path=str(self._path), file=file)
