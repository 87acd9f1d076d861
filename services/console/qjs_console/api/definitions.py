"""Routes for definitions and secrets."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Request
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field

from qjs_console import secret_store
from qjs_console.api.access import Admin, Db, Editing, Operator, Secrets
from qjs_console.bulk import in_bulk
from qjs_console.definitions import entries
from qjs_console.definitions.apply import apply, editing
from qjs_console.definitions.export import export, list_revisions
from qjs_console.definitions.remove import delete_entry, delete_job
from qjs_console.definitions.withdraw import Added, Withdrawal, withdraw
from qjs_console.jobs import find_job
from qjs_console.views import Applied, Done, RevisionView, SecretView
from qjs_contracts.configuration import Definitions
from qjs_contracts.definition_files import DefinitionFile, read_definition_files
from qjs_contracts.fields import Name
from qjs_contracts.refusal import Refused
from qjs_infra.database import fetch_value

router = APIRouter(tags=["definitions"])


class File(BaseModel):
    name: str = "definitions.yaml"
    text: str


class Files(BaseModel):
    files: list[File]
    dry_run: bool = False
    overwrite: bool = Field(
        False, description="Otherwise, undoing a deletion or a change made in the console is refused with 409."
    )


class Edit(BaseModel):
    definition: dict[str, Any]
    version: str | None = Field(None, description="As it was read. None for a new definition.")
    dry_run: bool = False


@router.post("/definitions")
async def apply_definitions(caller: Admin, request: Request, vault: Secrets, given: Files) -> Applied:
    """Create or update what the files define, all or none, and leave the rest alone."""
    with in_bulk():
        files = await asyncio.to_thread(read_definition_files, [(file.name, file.text) for file in given.files])
        async with editing(request.app.state.engine) as db:
            return await apply(db, vault, caller.name, files, dry_run=given.dry_run, overwrite=given.overwrite)


@router.get("/definitions", response_class=PlainTextResponse)
async def export_definitions(caller: Operator, db: Db, job: Annotated[list[str] | None, Query()] = None) -> str:
    """Everything as YAML, or only the given jobs."""
    with in_bulk():
        return await export(db, [(await find_job(db, caller, name)).id for name in job] if job else None)


@router.get("/definitions/schema")
async def definitions_schema() -> dict[str, Any]:
    """The JSON Schema of a definitions file."""
    return Definitions.model_json_schema()


@router.get("/definitions/{kind}/{name}")
async def read_definition(caller: Operator, db: Db, kind: str, name: str) -> entries.Entry:
    return await entries.find_entry(db, kind, name)


@router.put("/definitions/{kind}/{name}")
async def save_definition(caller: Operator, db: Editing, vault: Secrets, kind: str, name: str, edit: Edit) -> Applied:
    """Refused with 409 if someone else has changed it since. An operator may change only when and where a job runs."""
    former = str(edit.definition.get("renamed_from") or name).encode(errors="replace").decode().replace("\0", "")
    entries.check_version(kind, former, await entries.look_up(db, kind, former), edit.version)
    if former.casefold() != name.casefold():
        entries.check_version(kind, name, await entries.look_up(db, kind, name), None)
    return await entries.save(db, vault, caller, kind, {name: edit.definition}, dry_run=edit.dry_run)


@router.delete("/definitions/{kind}/{name}")
async def delete_definition(caller: Admin, db: Editing, kind: str, name: str) -> Done:
    await delete_entry(db, caller.name, kind, name)
    return Done(messages=[f'The {kind} "{name}" is deleted.'])


@router.post("/withdrawals")
async def withdraw_definitions(
    caller: Admin,
    db: Editing,
    entries: Annotated[list[Added], Body(max_length=1000)],
    dry_run: Annotated[bool, Body()] = False,
) -> Withdrawal:
    """Delete those of these definitions that are unchanged, and that nothing else needs.

    If `accounts` goes, so does what the deleted jobs have filed under accounts and other records.
    """
    return await withdraw(db, caller.name, entries, dry_run=dry_run)


@router.delete("/jobs/{name}")
async def delete(caller: Admin, db: Editing, name: str) -> Done:
    job = await find_job(db, caller, name)
    await delete_job(db, caller.name, job)
    return Done(messages=[f"{job.name} is deleted. Its runs stay in the history."])


@router.post("/jobs/{name}/rename")
async def rename(caller: Admin, db: Editing, vault: Secrets, name: str, to: Annotated[Name, Body(embed=True)]) -> Done:
    job = await find_job(db, caller, name)
    taken = "SELECT true FROM job WHERE key = :key AND deleted_at IS NULL AND id <> :job"
    if await fetch_value(db, taken, key=to.casefold(), job=job.id):
        raise Refused(f'a job is already called "{to}".')
    tree = {"jobs": {to: job.definition.stored() | {"renamed_from": job.name}}}
    await apply(db, vault, caller.name, [DefinitionFile(None, tree, Definitions.model_validate(tree))], dry_run=False)
    return Done(messages=[f"{job.name} is now {to}. Change its name in your files too."])


@router.get("/jobs/{name}/revisions")
async def revisions(caller: Operator, db: Db, name: str) -> list[RevisionView]:
    return await list_revisions(db, (await find_job(db, caller, name)).id)


@router.get("/secrets")
async def secrets(caller: Admin, db: Db) -> list[SecretView]:
    return await secret_store.list_secrets(db)


@router.put("/secrets/{name}")
async def set_secret(
    caller: Admin, db: Db, vault: Secrets, name: Name, value: Annotated[str, Body(embed=True, max_length=65536)]
) -> Done:
    await secret_store.set_secret(db, vault, caller.name, name, value)
    return Done(messages=[f'The secret "{name}" is set.'])


@router.delete("/secrets/{name}")
async def delete_secret(caller: Admin, db: Editing, name: str) -> Done:
    await secret_store.delete_secret(db, caller.name, name)
    return Done(messages=[f'The secret "{name}" is deleted.'])
