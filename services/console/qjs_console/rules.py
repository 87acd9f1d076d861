"""Listing rules, switching one, and trying one that is not saved."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.account_views import RuleView
from qjs_console.accounts import freeze, scans_in
from qjs_console.definitions import entries
from qjs_console.fields import PlainText
from qjs_console.jobs import find_job
from qjs_console.people import Caller
from qjs_contracts.accounts import watched_field
from qjs_contracts.refusal import Refused
from qjs_contracts.steps.qfilestep import Scan
from qjs_infra.database import fetch
from qjs_infra.vault import Vault

_RULES = """
SELECT * FROM rule
WHERE trigger = coalesce(:trigger, trigger) AND (CAST(:group AS text) IS NULL OR lower(definition ->> 'group') = lower(:group))
  AND (:words = '' OR strpos(lower(concat_ws(' ', name, trigger, definition ->> 'group', definition ->> 'description',
                                            definition ->> 'condition')), lower(:words)) > 0)
ORDER BY trigger COLLATE "C", coalesce((definition -> 'order')::int, 50), key COLLATE "C" LIMIT :limit OFFSET :skipped
"""

_SCANNERS = """
SELECT trigger, (array_agg(DISTINCT job.name))[1:20] AS jobs
FROM revision,
     LATERAL (SELECT name FROM job WHERE id = job_id AND revision_id = revision.id AND deleted_at IS NULL OFFSET 0) job,
     jsonb_path_query(coalesce(work, definition -> 'steps'), '$[*].qfilestep') scan,
     coalesce(scan ->> 'trigger', :usual) trigger
WHERE coalesce(work, definition -> 'steps') @? '$[*].qfilestep'
GROUP BY trigger ORDER BY trigger
"""


class RuleTrial(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    name: PlainText = Field("this rule", description="It stands in for the saved rule of that name.")
    definition: dict[str, Any] = Field(description="It is tried as though it were active.")
    job: PlainText | None = Field(None, description="Whose filter picks the accounts. With none, every account.")
    account: PlainText | None = Field(None, description="Only this account.")
    with_others: bool = Field(False, description="Among the other active rules, and not alone.")
    samples: int = Field(5, ge=0, le=1000, description="For how many accounts the changes are shown.")


async def list_rules(
    db: AsyncConnection,
    trigger: str | None = None,
    group: str | None = None,
    words: str = "",
    *,
    limit: int | None = None,
    skipped: int = 0,
) -> list[RuleView]:
    """In the order in which they fire."""
    rows = await fetch(db, _RULES, trigger=trigger, group=group, words=words.strip(), limit=limit, skipped=skipped)
    return [RuleView.model_validate(row.definition | row._asdict()) for row in rows]


async def scanning_jobs(db: AsyncConnection) -> dict[str, list[str]]:
    """By trigger, the first twenty jobs that fire it."""
    return {row.trigger: row.jobs for row in await fetch(db, _SCANNERS, usual=Scan().trigger)}


async def switch_rule(db: AsyncConnection, vault: Vault, caller: Caller, name: str, *, active: bool) -> list[str]:
    """`db` comes from `editing`. A rule that no longer fits the firm's tables is not switched on."""
    rule = await entries.find_entry(db, "rule", name)
    given = {rule.name: rule.definition | {"active": active}}
    applied = await entries.save(db, vault, caller, "rule", given, dry_run=False)
    return [f"The rule {rule.name} is {'on' if active else 'off'}.", *applied.warnings]


async def trial_requests(db: AsyncConnection, caller: Caller, asked: RuleTrial) -> list[dict[str, Any]]:
    """For the errand `preview`."""
    ((name, rule),) = entries.files_of("rule", {asked.name: asked.definition})[0].definitions.rules.items()
    if asked.job:
        job = await find_job(db, caller, asked.job)
        scans = [
            one | {"max_accounts": job.definition.max_accounts}
            for one in scans_in(job.steps, job.definition.params)
            if Scan.model_validate(one["scan"]).trigger == rule.trigger
        ]
        if not scans:
            raise Refused(f"{job.name} does not fire the trigger {rule.trigger}.")
    else:
        scans = [{"scan": {"filter": ".t."} | ({} if watched_field(rule.trigger) else {"trigger": rule.trigger})}]
    requests = []
    for scan in scans:
        frozen = await freeze(db, rule.trigger, **scan)
        others = {key: one for key, one in frozen["rules"].items() if key.casefold() != name.casefold()}
        frozen["rules"] = (others if asked.with_others else {}) | {name: rule.stored() | {"active": True}}
        account = (asked.account or "").strip() or None
        requests.append({"frozen": frozen, "trigger": rule.trigger, "account": account, "samples": asked.samples})
    return requests
