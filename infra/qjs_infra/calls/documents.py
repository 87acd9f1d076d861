"""The scheduler's side of a batch of documents: its history, and the PDFs that are filed."""

import asyncio
import re
import zlib
from pathlib import Path
from typing import Any

from qjs_contracts.refusal import Refused, Unknown
from qjs_infra.calls.caller import Call, asked_by, require
from qjs_infra.calls.site import keep_path
from qjs_infra.database import as_json, execute, fetch, fetch_column, fetch_one, fetch_value
from qjs_infra.document_batches import TOTALS, end_batch

_PAGE = 100

_ENTER = """
INSERT INTO document (batch_id, task, ourfile, taskcode, leg_state, taskerror, error_desc, error_det, doc_codes,
                      timestart, timeend, seconds)
SELECT :batch, task, ourfile, taskcode, leg_state, taskerror, error_desc, error_det, doc_codes, timestart, qjs_now(), seconds
FROM jsonb_populate_recordset(NULL::document, :entries) WITH ORDINALITY ORDER BY ordinality
ON CONFLICT (batch_id, task) DO NOTHING RETURNING id, task
"""


_OF_THIS_RUN = "id = ANY (:ids) AND (SELECT run_id FROM document_batch WHERE id = batch_id) = :run"


def _require_tasks(call: Call, codes: list[str]) -> None:
    for code in codes:
        require(code.strip().upper() in call.grant.tasks, f"the task {code}")


async def _require_batch(call: Call, batch: int) -> None:
    sql = "SELECT run_id = :run FROM document_batch WHERE id = :batch"
    require(await fetch_value(call.db, sql, run=call.run, batch=batch), f"the batch of documents {batch}")


@asked_by("documents")
async def groups(call: Call, wanted: str | None) -> list[tuple[str, dict[str, Any]]]:
    """Each batch's code, and its group with only the tasks that it takes. Task codes are in capitals."""
    require(wanted in call.grant.task_choices, f"the tasks of {wanted or 'the autoexec groups'}")
    defined = call.state.configuration.task_groups
    known = {}
    for name, group in sorted(defined.items()):
        stored = group.model_dump(mode="json", exclude_none=True, exclude={"tasks"})
        known[name.upper()] = stored | {
            "tasks": {code.upper(): [one.stored() for one in documents] for code, documents in group.tasks.items()}
        }
    if wanted is None:
        if not (chosen := [(name, group) for name, group in known.items() if group["autoexec"]]):
            raise Refused('no task group has "autoexec: true". Mark one, or name one: do autodocs with "GROUP"')
        return chosen
    if wanted in known:
        return [(wanted, known[wanted])]
    holders = [name for name, group in known.items() if wanted in group["tasks"]]
    if not holders:
        raise Unknown("task group", wanted, defined)
    if len(holders) > 1:
        raise Refused(f"the task {wanted} is in the groups {' and '.join(holders)}. Name one of them")
    return [(wanted, known[holders[0]] | {"tasks": {wanted: known[holders[0]]["tasks"][wanted]}})]


@asked_by("documents")
async def unfinished(call: Call, code: str, state: str | None) -> dict[str, Any] | None:
    choices = call.grant.task_choices
    group = next((one for name, one in call.state.configuration.task_groups.items() if name.upper() == code), None)
    require(code in choices or (None in choices and group and group.autoexec), f"the tasks of {code}")
    row = await fetch_one(
        call.db,
        """UPDATE document_batch SET run_id = :run
           WHERE timeend IS NULL AND code = :code AND leg_state IS NOT DISTINCT FROM :state
           RETURNING id, code, sealed, bundle, ARRAY(SELECT task FROM document WHERE batch_id = document_batch.id) AS tasks""",
        run=call.run,
        code=code,
        state=state,
    )
    return row._asdict() if row else None


@asked_by("documents")
async def begin(
    call: Call, code: str, state: str | None, descr: str, folder: str | None, printer: str | None, user: str
) -> Any:
    if not await unfinished(call, code, state):
        await execute(
            call.db,
            """INSERT INTO document_batch (run_id, code, descr, leg_state, byuser, pcname, timestart, pdffolder, to_printer)
               SELECT id, :code, :descr, :state, coalesce(asked_by, 'scheduler'), machine || ' # ' || :user, qjs_now(),
                      :folder, :printer
               FROM run WHERE id = :run""",
            run=call.run,
            code=code,
            descr=descr,
            state=state,
            user=user,
            folder=folder,
            printer=printer,
        )
    return await unfinished(call, code, state)


@asked_by("documents")
async def file(call: Call, batch: int, entries: list[dict[str, Any]]) -> list[int]:
    """The entries and their PDFs appear together. Returns the ids of the entries."""
    await _require_batch(call, batch)
    _require_tasks(call, [entry["taskcode"] for entry in entries])
    by_task = {entry["task"]: entry for entry in entries}
    for number, task in await fetch(call.db, _ENTER, batch=batch, entries=as_json(entries)):
        entry, files = by_task[task], []
        for place, (path, code) in enumerate(zip(entry["paths"], entry["doc_codes"], strict=False), 1):
            label = re.sub(r"[^\w-]", "_", f"{entry['ourfile'][:30]}-{code[:30]}").lstrip("-")
            name = f"{label}-{number}{f'.{place}' if place > 1 else ''}.pdf"
            files.append(await keep_path(call, path, name, "private", ["account", entry["ourfile"]]))
        await execute(call.db, "UPDATE document SET files = :files WHERE id = :id", files=files, id=number)
    sql = "SELECT id FROM document WHERE batch_id = :batch AND task = ANY (:tasks)"
    return await fetch_column(call.db, sql, batch=batch, tasks=list(by_task))


@asked_by("documents")
async def unsettled(call: Call, codes: list[str]) -> list[dict[str, Any]]:
    _require_tasks(call, codes)
    rows = await fetch(call.db, "SELECT * FROM document WHERE NOT settled AND taskcode = ANY (:codes)", codes=codes)
    return [row._asdict() for row in rows]


@asked_by("documents")
async def settle(call: Call, entries: list[int]) -> None:
    sql = f"UPDATE document SET settled = true WHERE {_OF_THIS_RUN} OR id = ANY (:ids) AND taskcode = ANY (:codes)"
    await execute(call.db, sql, ids=entries, run=call.run, codes=list(call.grant.tasks))


@asked_by("documents")
async def seal(call: Call, batch: int) -> None:
    """It takes no more tasks, since its bundle may be on its way."""
    await _require_batch(call, batch)
    await execute(call.db, "UPDATE document_batch SET sealed = true WHERE id = :batch", batch=batch)


@asked_by("documents")
async def fetch_filed(call: Call, batch: int, after: int, folder: str) -> list[dict[str, Any]]:
    """The next entries that have PDFs, which are written into the folder."""
    await _require_batch(call, batch)
    rows = await fetch(
        call.db,
        """SELECT id, ourfile, taskcode, doc_codes, pdffile, print_job, printed, files,
                  ARRAY(SELECT name FROM file WHERE id = ANY (files) ORDER BY id) AS names
           FROM document WHERE batch_id = :batch AND id > :after AND cardinality(files) > 0 ORDER BY id LIMIT :page""",
        batch=batch,
        after=after,
        page=_PAGE,
    )
    for row in rows:
        for number, name in zip(row.files, row.names, strict=True):
            sql = "SELECT array_agg(deflated ORDER BY number) FROM file_piece WHERE file_id = :file"
            pieces = await fetch_value(call.db, sql, file=number)
            await asyncio.to_thread(_write, call.files.target(f"{folder}/{name}"), pieces)
    return [row._asdict() for row in rows]


def _write(path: Path, pieces: list[bytes]) -> None:
    path.write_bytes(b"".join(map(zlib.decompress, pieces)))


@asked_by("documents")
async def copied(call: Call, entries: list[int], folder: str) -> None:
    sql = f"UPDATE document SET pdffile = :folder WHERE {_OF_THIS_RUN}"
    await execute(call.db, sql, folder=folder, ids=entries, run=call.run)


@asked_by("documents")
async def bundled(call: Call, batch: int, path: str) -> None:
    await _require_batch(call, batch)
    await execute(call.db, "UPDATE document_batch SET bundle = :path WHERE id = :batch", path=path, batch=batch)


@asked_by("documents")
async def submitted(call: Call, entries: list[int], job: str) -> None:
    sql = f"UPDATE document SET print_job = :job WHERE {_OF_THIS_RUN}"
    await execute(call.db, sql, job=job, ids=entries, run=call.run)


@asked_by("documents")
async def printed(call: Call, batch: int, job: str) -> None:
    await _require_batch(call, batch)
    sql = "UPDATE document SET printed = true WHERE batch_id = :batch AND print_job = :job"
    await execute(call.db, sql, batch=batch, job=job)


@asked_by("documents")
async def end(call: Call, batch: int) -> dict[str, Any]:
    await _require_batch(call, batch)
    await end_batch(call.db, batch)
    return (await fetch(call.db, f"{TOTALS} WHERE batch.id = :batch", batch=batch))[0]._asdict()
