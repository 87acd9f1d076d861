"""What follows a load.

A note of it commits with the load, in the firm's database. The note stays until the scheduler has recorded that the run
succeeded, so whichever run comes next finishes what a killed one left, the job's later steps and its report included.
Each part goes under the note's own key, and so is done once.
"""

import json
import secrets
import time
from collections.abc import Mapping
from functools import cache
from typing import Any

from qjs_contracts.refusal import Refused
from qjs_contracts.statuses import BATCH_UNDER_WAY, BatchStatus
from qjs_executor.databases import Database
from qjs_executor.loading.loader import Loaded
from qjs_executor.receipts import Receipts
from qjs_executor.site import Site


class FollowUps:
    def __init__(self, database: Database, site: Site, owner: str, settings: Mapping[str, Any]) -> None:
        self._site, self._settings = site, settings
        self._notes = Receipts(database, f"follow-up {owner}")
        self._own = {"run": site.run, "work": site.work, "step": site.step}

    def note(self, name: str, loaded: Loaded) -> tuple[str, dict[str, Any]]:
        """In the load's transaction."""
        key = f"{time.time_ns():020}-{secrets.token_hex(8)}"
        note = {"file": name, "counts": loaded.counts, "accounts": loaded.accounts, "first_run": self._site.run}
        note |= self._own | dict(self._settings)
        self._notes.take({key: json.dumps(note)})
        return key, note

    def left_behind(self) -> dict[str, dict[str, Any]]:
        left, over = {}, []
        how_far = cache(lambda run, step: self._site.call("loads.how_far", run=run, step=step))
        for key, detail in sorted(self._notes.all().items()):
            note = json.loads(detail or "{}")
            if note["work"] == self._site.work:
                if note["step"] != self._site.step:
                    continue
            elif (reached := how_far(note["run"], note["step"])) == "run":
                over.append(key)
                continue
            elif reached == "step":  # only the later steps are owed
                note |= {"accounts": [], "jobs": []}
            left[key] = note | self._own
            self._notes.amend(key, json.dumps(left[key]))
        self._notes.forget(over)
        return left

    def _fire_trigger(self, key: str, note: Mapping[str, Any]) -> None:
        """Take the accounts through the trigger's rules, and wait."""
        site, which = self._site, {"trigger": note["trigger"], "accounts": note["accounts"]}
        news = site.call("loads.fire_trigger", step=site.step, key=key, since=note["first_run"], **which)
        while news["status"] in BATCH_UNDER_WAY:
            time.sleep(0.1)
            news = site.call("loads.batch_news", step=site.step)
        for line in news.get("summary") or []:
            site.say(line)
        if news["status"] != BatchStatus.DONE:
            raise Refused(news["detail"] or f"its batch was {news['status']}")

    def carry_out(self, key: str, note: Mapping[str, Any]) -> None:
        site = self._site
        if note.get("trigger") and note["accounts"]:
            anew = bool(site.request.get("anew"))
            if not site.call("loads.take_up_batch", step=site.step, key=key, since=note["first_run"], anew=anew):
                self._fire_trigger(key, note)
                site.call("loads.set_batches_aside", step=site.step)
        for job in note.get("jobs", []):
            site.call("loads.request_job", name=job, file=note["file"], key=key, since=note["first_run"])
            site.say(f"Asked for {job}.")
