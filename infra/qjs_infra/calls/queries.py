"""What the steps that run queries remember from run to run, and the events that they publish."""

import json
from typing import Any

from qjs_contracts.events import Event
from qjs_infra.calls.caller import Call, asked_by, require
from qjs_infra.calls.site import recall, remember
from qjs_infra.database import execute, fetch_value

# A run that only its mail has failed did all its work.
_SUCCEEDED = """
SELECT EXISTS (
    SELECT FROM run WHERE job_id = :job AND due_at >= (SELECT due_at FROM run WHERE id = :work)
      AND (id = :work OR CAST(request -> 'lineage' ->> 0 AS bigint) = :work)
      AND (status IN ('RAN', 'SUCCESS') OR cause = 'mail'))
"""

_PUBLISH = """
WITH given AS (
    SELECT * FROM unnest(CAST(:keys AS text[]), CAST(:rows AS text[])) WITH ORDINALITY AS given (key, row, place)
), new AS (
    INSERT INTO mark (job_id, key, value) SELECT :job, key, 'true' FROM given ON CONFLICT DO NOTHING RETURNING key
)
INSERT INTO event (type, at, job_id, run_id, machine, data)
SELECT :type, qjs_now(), job.id, run.id, run.machine,
       jsonb_build_object('job', job.name, 'name', CAST(:name AS text), 'row', CAST(given.row AS jsonb))
FROM new JOIN given USING (key), job, run WHERE job.id = :job AND run.id = :run ORDER BY place
"""


@asked_by("export")
async def recall_rows(call: Call, key: str, path: str) -> dict[str, Any]:
    """Writes a line for each part of the digests, and says which run left them."""
    last = await recall(call, key) or {}
    with call.files.target(path).open("w") as file:
        for part in range(last.get("parts", 0)):
            sql = "SELECT CAST(value AS text) FROM mark WHERE job_id = :job AND key = :key"
            print(await fetch_value(call.db, sql, job=call.job_id, key=f"{key}/{part}"), file=file)
    return last and last | {"succeeded": await fetch_value(call.db, _SUCCEEDED, job=call.job_id, work=last["work"])}


@asked_by("export")
async def remember_rows(call: Call, key: str, path: str, file: str | None) -> None:
    parts = 0
    with call.files.source(path).open() as lines:
        for line in lines:
            await remember(call, f"{key}/{parts}", json.loads(line))
            parts += 1
    await remember(call, key, {"work": call.lineage[0], "parts": parts, "file": file})


@asked_by("events")
async def publish(call: Call, name: str, rows: dict[str, str]) -> int:
    """Each row is JSON, under the digest of its key. Returns how many were new."""
    steps = call.grant.of_kind("events")
    require(any(one.settings["name"] == name and one.settings.get("publish") for one in steps), f"the event {name}")
    keys = [f"event:{name.lower()}:{key}" for key in rows]
    about = {"job": call.job_id, "run": call.run, "type": Event.ROW_FOUND, "name": name}
    new = await execute(call.db, _PUBLISH, keys=keys, rows=list(rows.values()), **about)
    await execute(call.db, "NOTIFY qjs_relay")
    return new


@asked_by("bulk_mail")
async def machine(call: Call) -> str:
    return str(await fetch_value(call.db, "SELECT machine FROM run WHERE id = :run", run=call.run))
