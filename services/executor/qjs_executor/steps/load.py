"""The `load` step."""

import gc
import hashlib
import json
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from qjs_contracts.refusal import Refused
from qjs_contracts.steps import defaults
from qjs_executor.databases import Database, open_database
from qjs_executor.folders import sync_to_disk
from qjs_executor.loading.digests import Digests, KeptDigests
from qjs_executor.loading.follow_up import FollowUps
from qjs_executor.loading.inbox import Incoming, incoming
from qjs_executor.loading.loader import Loader
from qjs_executor.loading.problems import Problems, Rejected
from qjs_executor.loading.telling import tell_problems
from qjs_executor.receipts import Receipts
from qjs_executor.site import NOTHING_TO_DO, Site

_LISTING_SECONDS = 0.5  # between two calls that list what became of files


class _StillWritten(Exception):
    """The file changed while it was read."""


def _account_column(settings: Mapping[str, Any], site: Site) -> str | None:
    follow_up = settings.get("follow_up", {})
    if "trigger" not in follow_up:
        return None
    if not (accounts := site.defined("accounts")):
        raise Refused("follow_up.trigger needs accounts to be defined")
    table = settings["table"].rpartition(".")[2].lower()
    return str(follow_up.get("account") or accounts.get("keys", {}).get(table, accounts["key"]))


class _Intake:
    def __init__(self, settings: dict[str, Any], site: Site, database: Database) -> None:
        self._settings, self._site, self._database = settings, site, database
        self._is_dry, self._again = (bool(settings.get(key) or site.request.get(key)) for key in ("dry_run", "again"))
        self._loader = Loader(database, settings, site.now(), _account_column(settings, site))
        self._schema = site.folders.path(site.file_name(settings["xsd"])) if "xsd" in settings else None
        self._folders = {
            key: site.folders.path(site.file_name(settings[key])) for key in ("archive", "rejected") if key in settings
        }
        scope = f"load {self._loader.table.identity}"
        if part := settings.get("sheet") or settings.get("record"):
            scope += f" {hashlib.sha256(part.casefold().encode()).hexdigest()[:16]}"
        self._receipts = Receipts(database, scope)
        self._owner = hashlib.sha256(f"{site.call('loads.job_id')} {scope}".encode()).hexdigest()
        self._follow_ups = FollowUps(database, site, self._owner, settings.get("follow_up", {}))
        self.counts, self.rejections = Counter[str](), list[str]()
        self._unlisted, self._listed_at = list[dict[str, Any]](), 0.0
        self._unsynced: set[Path] = set()
        self._held_at_start: dict[str, str | None] = {}

    def _digests(self) -> Digests:
        if "archive" in self._folders or "upload" in self._site.request or not self._loader.table.exists:
            return Digests()

        def loaded_among(digests: list[str]) -> Mapping[str, str | None]:
            self._held_at_start = self._receipts.held(digests)
            return self._held_at_start

        return KeptDigests(Receipts(self._database, f"digests {self._owner} {self._site.step}"), loaded_among)

    def _is_loaded(self, file: Incoming, *, anew: bool = False) -> bool:
        """A file that is asked for again is loaded once more, however often that run is retried."""
        if not self._loader.table.exists:
            return False
        is_known = not (anew or self._again) and file.digest in self._held_at_start
        if not (held := self._held_at_start if is_known else self._receipts.held([file.digest])):
            return False
        receipt = json.loads(held[file.digest] or "{}")
        is_own = receipt["work"] == [self._site.work, self._site.step]
        if self._again and not is_own:
            return False
        # A poll of a folder in which loaded files stay would otherwise list them all, every time.
        if not is_own and (self._site.request or "archive" in self._folders):
            self._site.say(f"{file.name} was loaded before, as {receipt['file']} by run {receipt['run']}.")
            if file.is_upload or "archive" in self._folders:
                self._note(file, "loaded before", detail=f"As {receipt['file']}, by run {receipt['run']}.")
        return True

    def _note(self, file: Incoming, outcome: str, problems: Problems | None = None, **more: Any) -> None:
        """`problems` have just been told, so their sheet is the step's latest file."""
        sheet = {"sheet": self._site.facts["kept"][-1]} if problems and (problems.errors or problems.warnings) else {}
        more["detail"] = (more.get("detail") or "")[:500].replace("\0", "") or None
        self._unlisted.append({"name": file.name, "digest": file.own_digest, "outcome": outcome} | sheet | more)

    def _list(self) -> None:
        while self._unsynced:
            with suppress(FileNotFoundError):  # nothing has gone there
                sync_to_disk(self._unsynced.pop())
        if self._unlisted:
            self._site.call("loads.list_files", step=self._site.step, files=self._unlisted)
            self._unlisted, self._listed_at = [], time.monotonic()

    def _count(self, name: str, counts: Mapping[str, int]) -> None:
        self.counts.update({"files": 1, **counts})
        figures = ", ".join(f"{count:,} {what}" for what, count in counts.items())
        self._site.say(f"{name}: {figures}.{' This was a dry run, and nothing is changed.' * self._is_dry}")

    def _problems(self) -> Problems:
        return Problems(self._settings.get("accept_warnings", defaults.ACCEPT_WARNINGS))

    def _load(self, file: Incoming, problems: Problems) -> None:
        loader, site = self._loader, self._site
        if not loader.table.exists and not self._is_dry and self._database.dialect == "mariadb":
            self._receipts.forget_all()
            loader.create_ahead(file.path, problems, self._schema)
            problems = self._problems()
        with loader.transaction(commits=not self._is_dry):
            if self._is_loaded(file, anew=True):  # by another job, while this one waited for its turn
                return
            if not loader.table.exists:  # the receipts of a table that has been dropped stand for nothing
                self._receipts.forget_all()
                self._held_at_start.clear()
            elif self._again:
                self._receipts.forget([file.digest])
            loaded = loader.load(file.path, problems, self._schema)
            if file.has_changed():
                raise _StillWritten
            receipt = {"file": file.name, "run": site.run, "work": [site.work, site.step], **loaded.counts}
            self._receipts.take({file.digest: json.dumps(receipt)})
            note = self._follow_ups.note(file.name, loaded)
            # Before the commit, since no run looks at the file again after it. A second telling mails nothing.
            told = None
            if problems.warnings:
                told = tell_problems(file, problems, self._settings, site, mails=not self._is_dry)
        self._note(file, "checked" if self._is_dry else "loaded", problems, counts=loaded.counts, detail=told)
        loader.table.exists |= not self._is_dry
        self._count(file.name, loaded.counts)
        if not self._is_dry:
            self._follow_ups.carry_out(*note)

    def _take(self, file: Incoming) -> None:
        problems, goes_to = self._problems(), "archive"
        try:
            if not self._is_loaded(file):
                self._load(file, problems)
        except (Rejected, _StillWritten) as rejection:
            if isinstance(rejection, _StillWritten) or file.has_changed():
                self._site.say(f"{file.name} is still being written, and waits for the next run.")
                return
            problems.end_with(rejection)
            self.rejections.append(tell_problems(file, problems, self._settings, self._site, mails=not self._is_dry))
            self._note(file, "rejected", problems, detail=self.rejections[-1])
            goes_to = "rejected"
        if goes_to in self._folders and not self._is_dry:
            file.move_to(self._folders[goes_to])
            self._unsynced.add(self._folders[goes_to])

    def _take_all(self) -> None:
        for key, note in ({} if self._is_dry else self._follow_ups.left_behind()).items():
            self._count(f"{note['file']} (loaded by run {note['first_run']})", note["counts"])
            self._follow_ups.carry_out(key, note)
        most = self.counts["files"] + self._settings["max_files"]
        digests, saw_all = self._digests(), not self._site.request.get("only")
        for file in incoming(self._settings, self._site, digests):
            if self.counts["files"] >= most and not self._is_loaded(file):
                self._site.say(f"This run has reached max_files. {file.name} and any others wait for the next.")
                saw_all = False
                break
            self._take(file)
            if time.monotonic() - self._listed_at > _LISTING_SECONDS:
                self._list()
        if not self._is_dry:
            digests.save(saw_all=saw_all)

    def run(self) -> None:
        try:
            self._take_all()
        except Exception:  # not a termination, which may have come in the middle of a call
            self._list()
            raise
        self._list()


def run(settings: dict[str, Any], site: Site) -> str | None:
    # Rows are many small lists with no cycles, which the collector would go through again and again.
    gc.set_threshold(100_000)
    if "format" in settings:
        settings = site.defined("formats", settings["format"]) | settings
    with open_database(site, settings["connection"]) as database:
        try:
            (intake := _Intake(settings, site, database)).run()
        except database.error as error:
            raise Refused(f"{settings['table']}: {' '.join(str(error).split())}") from None
    if intake.rejections:
        others = len(intake.rejections) - 1
        raise Refused(intake.rejections[0] + f" ({others:,} more of the files were rejected)" * bool(others))
    if not intake.counts:
        return NOTHING_TO_DO
    if settings.get("dry_run") or site.request.get("dry_run"):
        # As quiet as a run that found nothing, since there is nothing to report or to build on.
        site.facts |= {**intake.counts, "dry_run": True, "nothing": "continue"}
        return None
    site.facts |= {
        **intake.counts,
        "rows": intake.counts["inserted"] + intake.counts["updated"],
    }
    return None
