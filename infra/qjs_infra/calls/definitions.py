"""The definitions that a step reads. Defaults are filled in here, since the models are slow to import in a step."""

from typing import Any

from qjs_contracts.connections import MAIL
from qjs_contracts.refusal import Unknown
from qjs_infra.calls.caller import FORKED, Call, asked_by, require
from qjs_infra.database import fetch_value
from qjs_infra.state import job_of


def entry(call: Call, section: str, name: str) -> Any:
    require(call.grant.names(section, name), f'the {section.removesuffix("s")} "{name}"')
    entries = getattr(call.state.configuration, section)
    found = next((one for key, one in entries.items() if key.casefold() == name.casefold()), None)
    if found is None:
        raise Unknown(section.removesuffix("s"), name, entries)
    return found


@asked_by(*FORKED)
async def settings(call: Call, step: int) -> Any:
    require(step in call.grant.steps, f"a step {step}")
    own = call.grant.steps[step]
    return own.model.in_full()[own.kind]


@asked_by(*FORKED)
async def zone(call: Call) -> str:
    sql = "SELECT definition::text FROM revision WHERE id = (SELECT revision_id FROM run WHERE id = :run)"
    return call.state.configuration.zone_of(job_of(await fetch_value(call.db, sql, run=call.run))).key


@asked_by(*FORKED)
async def defined(call: Call, section: str, name: str | None) -> Any:
    configuration, grant = call.state.configuration, call.grant
    if name is not None and section in ("docimports", "formats", "reports", "transfers"):
        return entry(call, section, name).in_full()
    match section, name:
        case "folders", None:
            return grant.folders
        case "accounts", None if grant.reads_accounts:
            return configuration.accounts and configuration.accounts.in_full()
        case "connections", None if grant.of_kind("bulk_mail"):
            server = configuration.connections.get(MAIL)
            return {MAIL: {"footer": server.footer or ""}} if server else {}
    return require(False, section)
