"""Checking rules and filters against the firm's real tables, before they are applied."""

from typing import Any

from sqlalchemy.ext.asyncio import AsyncEngine

from qjs_console.accounts import scans_in
from qjs_console.definitions.job_changes import JobChange
from qjs_console.definitions.plan import Plan
from qjs_console.errands import Unanswered, ask
from qjs_contracts.accounts import watched_field
from qjs_contracts.refusal import Refused
from qjs_contracts.steps.qfilestep import Scan
from qjs_infra.vault import Vault


def _placed(plan: Plan, problem: dict[str, Any], scans: list[tuple[JobChange, Any]]) -> str:
    rule = problem.get("rule", "")
    change: JobChange | None = scans[problem["scan"]][0] if "scan" in problem else None
    for file in plan.files:
        if rule in file.definitions.rules:
            return file.at(["rules", rule, *problem["path"]], problem["cause"])
    cause = f'rule "{rule}": {problem["cause"]}' if rule else str(problem["cause"])
    if change:
        return change.at(["run" if change.job.run else "steps"], cause)
    return next((file.at(["accounts"], cause) for file in plan.files if file.definitions.accounts), cause)


async def check_against_tables(engine: AsyncEngine, vault: Vault, plan: Plan) -> list[str]:
    """Returns a warning if the tables could not be looked at. They are checked again before each batch."""
    accounts, before = plan.configuration.accounts, plan.present.configuration.accounts
    if accounts is None:
        return []
    remapped = before is None or before.stored() != accounts.stored()
    active = {name: rule for name, rule in plan.all_rules.values() if rule.get("active", True)}
    rules = [name for name in (active if remapped else plan.rules) if name in active]
    triggers = {active[name]["trigger"] for name in rules}
    scans = [
        (change, scan)
        for change in plan.changes.named.values()
        for scan in scans_in(change.steps, change.job.params)
        if change.job.active
        and (remapped or change.changed_keys or Scan.model_validate(scan["scan"]).trigger in triggers)
    ]
    if not (remapped or rules or scans):
        return []
    # A job that stays as it is needs only the changed rules checked, and those of fields, which they may set off.
    anew = {Scan.model_validate(scan["scan"]).trigger for change, scan in scans if change.changed_keys}
    changed = set(rules)
    active = {
        name: rule
        for name, rule in active.items()
        if name in changed or rule["trigger"] in anew or watched_field(rule["trigger"])
    }
    frozen = {
        "now": plan.present.now,
        "zone": plan.configuration.settings.zone,
        "accounts": accounts.stored(),
        "rules": active,
    }
    request = {
        "frozen": frozen,
        "rules": rules,
        "scans": [scan for _, scan in scans],
        "configuration": plan.configuration.stored(),
        "sealed": {name: vault.seal(value) for name, value in plan.secrets.items()},
    }
    try:
        problems = await ask(engine, "check", request)
    except (Unanswered, Refused) as trouble:
        return [f"rules and filters were not checked against the firm's tables: {trouble}"]
    if problems:
        raise Refused(*dict.fromkeys(_placed(plan, problem, scans) for problem in problems))
    return []
