"""What the steps that move files share: receipts, what becomes of originals, and how a step ends."""

from collections.abc import Iterable, Mapping
from typing import Any

from qjs_contracts.durations import parse_duration
from qjs_contracts.refusal import Refused
from qjs_executor.site import NOTHING_TO_DO, Site
from qjs_executor.transfers.local_files import key_of

SILENCE_SECONDS = 60
_PAGE = 5000


class FileTrouble(Refused):
    """About one file or mail, so the step goes on with the others, and fails at its end."""


def settle_seconds(settings: Mapping[str, Any]) -> float:
    return parse_duration(settings["settle"]).total_seconds()


class Route:
    """From one place to another. Its receipts hold for every job that goes the same way."""

    def __init__(self, site: Site, *ends: object) -> None:
        self._site, self._key = site, key_of(*ends)
        begun = site.call("transfers.begin", route=self._key)
        self.job: int = begun["job"]
        self._owed: bool = begun["owed"]
        self.files = 0
        self.troubles: list[str] = []

    def finished(self, items: Iterable[str]) -> set[str]:
        asked = list(items)
        pages = (asked[start : start + _PAGE] for start in range(0, len(asked), _PAGE))
        return {item for page in pages for item in self._site.call("transfers.finished", route=self._key, items=page)}

    def receipt(self, item: str, digest: str) -> Any:
        return self._site.call("transfers.receipt", route=self._key, item=item, digest=digest)

    def take(self, item: str, digest: str = "", draft: str | None = None, *, finished: bool = True) -> Any:
        return self.take_all([{"item": item, "digest": digest, "draft": draft}], finished=finished)[0]

    def take_all(self, claims: list[dict[str, str | None]], *, finished: bool = True) -> Any:
        """In one commit."""
        return self._site.call("transfers.take", route=self._key, claims=claims, finished=finished)

    def is_full(self, settings: dict[str, Any]) -> bool:
        if full := self.files >= settings["max_files"]:
            self._site.say("That is the most for one run (max_files). The rest wait for the next.")
        return bool(full)

    def outcome(self) -> str | None:
        self._site.facts["files"] = self.files
        if self.troubles:
            raise Refused(*self.troubles)
        return None if self.files or self._owed else NOTHING_TO_DO
