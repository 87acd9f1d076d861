"""Questions that change nothing: do these definitions fit the tables, what is this for an account, what was done to it."""

import asyncio
from typing import Any

import asyncpg
import sqlalchemy as sa

from qjs_contracts.accounts import watched_field
from qjs_contracts.configuration import Configuration
from qjs_contracts.foxpro.compiler import compile_expression, json_value
from qjs_contracts.foxpro.syntax import ExpressionError, parse
from qjs_contracts.refusal import Refused, Unknown
from qjs_contracts.steps.qfilestep import Scan
from qjs_infra.database import describe
from qjs_qfilestep.catalog import Catalog
from qjs_qfilestep.desk import Desk
from qjs_qfilestep.firm import has_ledger
from qjs_qfilestep.rules.actions import Actions
from qjs_qfilestep.rules.frame import Frame, Uses
from qjs_qfilestep.rules.matches import Query
from qjs_qfilestep.rules.rulebook import Frozen, RuleRefused, compile_rule, load_catalog, load_rulebook
from qjs_qfilestep.rules.selection import scan_statement

# Each chunk gives a row at least, so only the latest are opened.
_HISTORY = """
WITH latest AS (
    SELECT * FROM (
        SELECT batch, first_match, state, undone_places, failed_rule, failure, at, accounts,
               coalesce(at, (SELECT selected_at FROM qjs.batch WHERE uid = batch)) AS moment
        FROM qjs.chunk WHERE qjs.span(least_account, greatest_account) && qjs.span($1, $1) ORDER BY moment DESC OFFSET 0
    ) near WHERE $1 = ANY (accounts) ORDER BY moment DESC LIMIT $2
)
SELECT chunk.at, batch.number AS batch, batch.trigger, batch.job, coalesce(change.rule, chunk.failed_rule) AS rule,
       coalesce(change.kind, CASE chunk.state WHEN 'failed' THEN 'failed' WHEN 'done' THEN 'matched'
                                              WHEN 'undone' THEN 'matched' ELSE 'not done' END) AS kind,
       change.table_name AS "table", change.column_name AS "column", change.before,
       CASE WHEN chunk.state = 'failed' THEN chunk.failure ELSE change.after END AS after,
       coalesce((chunk.state = 'undone' OR own.places <@ chunk.undone_places)
                AND NOT change.number = ANY (change.kept), false) AS undone
FROM latest chunk
JOIN qjs.batch ON batch.uid = chunk.batch
CROSS JOIN array_positions(chunk.accounts, $1) own (places)
LEFT JOIN LATERAL (
    SELECT id, rule, kind, table_name, column_name, kept, item.*
    FROM qjs.change, unnest(change.places, change.before, change.after) WITH ORDINALITY item (place, before, after, number)
    WHERE change.batch = chunk.batch AND change.first_match = chunk.first_match AND item.place = ANY (own.places)
) change ON true
ORDER BY moment DESC, change.id DESC LIMIT $2
"""

_COLUMNS = """
SELECT lower(relname) AS "table", lower(attname) AS name, format_type(atttypid, atttypmod) AS type
FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped
WHERE relkind IN ('r', 'p') AND NOT relispartition AND pg_table_is_visible(pg_class.oid)
  AND relnamespace::regnamespace::text NOT IN ('pg_catalog', 'qjs') AND has_table_privilege(pg_class.oid, 'SELECT')
ORDER BY lower(relname) <> $1, lower(relname), attnum
"""


def _check_mapping(catalog: Catalog) -> None:
    accounts = catalog.accounts
    catalog.table(accounts.table)
    if notes := accounts.notes:
        for column in filter(None, (notes.date, notes.text, *notes.also)):
            catalog.table(notes.table).column(column)
    if tasks := accounts.tasks:
        for column in (tasks.code, tasks.due, tasks.done, *tasks.also):
            catalog.table(tasks.table).column(column)


def _check_rules(frozen: Frozen, catalog: Catalog) -> list[dict[str, Any]]:
    """A rule of SYSTEM is checked as though any table might be the one that is scanned, with any parameters."""
    lenient, problems = catalog.changed(catalog.tables, single=True), []
    actions: dict[str | None, Actions] = {}
    for name, rule in frozen.rules.items():
        watched = watched_field(rule.trigger)
        scanned = watched and watched[0]
        try:
            if watched:
                catalog.table(watched[0]).column(watched[1])
            if scanned not in actions:
                actions[scanned] = Actions(Frame(catalog if watched else lenient, scanned, frozen.wall_clock, None))
            compile_rule(name, rule, actions[scanned])
        except Refused as refusal:
            path, cause = (
                (refusal.path, refusal.cause) if isinstance(refusal, RuleRefused) else (["trigger"], str(refusal))
            )
            problems.append({"rule": name, "path": path, "cause": cause})
    return problems


async def check(desk: Desk, request: dict[str, Any]) -> list[dict[str, Any]]:
    """`request` has definitions that are about to be applied: `frozen`, `scans`, `configuration` and `sealed` secrets."""
    frozen = await asyncio.to_thread(Frozen.model_validate, request["frozen"])
    accounts = frozen.mapping()
    firm = await desk.firm(accounts, Configuration.model_validate(request["configuration"]), request["sealed"])
    catalog = await load_catalog(firm, frozen, *(f"{name}." for name in accounts.selectors))
    try:
        _check_mapping(catalog)
        for name in accounts.selectors:
            Frame(catalog, None, frozen.wall_clock, {}).use(name, Uses())
    except (Refused, ExpressionError) as refusal:
        return [{"cause": str(refusal)}]

    problems, scanned = [], {one["scan"].get("trigger", Scan().trigger) for one in request["scans"]}
    for index, one in enumerate(request["scans"]):
        own = frozen.model_copy(
            update={"scan": Scan.model_validate(one["scan"]), "params": one["params"], "single": None}
        )
        try:
            book = await load_rulebook(firm, own, own.scan.trigger, will_run=False)
            async with firm.acquire() as db, db.transaction(readonly=True):
                await scan_statement(db, book)
        except RuleRefused as refusal:
            problems.append({"scan": index, "rule": refusal.rule, "path": refusal.path, "cause": refusal.cause})
        except Refused as refusal:
            problems.append({"scan": index, "cause": str(refusal)})
    frozen.rules = {name: frozen.rules[name] for name in request["rules"] if frozen.rules[name].trigger not in scanned}
    return problems + await asyncio.to_thread(_check_rules, frozen, catalog)


async def evaluate(desk: Desk, request: dict[str, Any]) -> dict[str, Any]:
    frozen, account = Frozen.model_validate(request["frozen"]), request["account"]
    if frozen.accounts and request["exact"] is not None:
        frozen.accounts.exact = request["exact"]
    firm = await desk.firm(frozen.mapping())
    catalog = await load_catalog(firm, frozen, request["expression"], only=account)
    frame, uses = Frame(catalog, None, frozen.wall_clock, {}), Uses()
    try:
        compiled = compile_expression(parse(request["expression"]), frame.scope(uses))
    except ExpressionError as error:
        raise Refused(str(error)) from None
    own = frame.use(catalog.accounts.table, uses)
    query = sa.select(own.table.account_of(own.source), compiled.sql).select_from(frame.joined(uses))
    async with firm.acquire() as db, db.transaction(readonly=True):
        await db.execute(f"SET LOCAL timezone = '{frozen.zone}'")
        try:
            rows = await db.fetch(*Query(query).bound(accounts=[account], rows=None))
        except asyncpg.DataError as error:
            raise Refused(f"for account {account}: {describe(error)}") from None
    if rows[0][0] is None:
        raise Unknown("account", account)
    if len(rows) > 1:
        raise Refused(f"account {account} has more than one row in a table of this expression.")
    return {"type": compiled.type, "value": json_value(compiled.type, rows[0][1])}


async def columns(desk: Desk, request: dict[str, Any]) -> dict[str, Any]:
    """Of the tables that a rule can name: those with a column for the account. The table of accounts comes first."""
    accounts = Frozen.model_validate(request["frozen"]).mapping()
    async with (await desk.firm(accounts)).acquire() as firm:
        rows = await firm.fetch(_COLUMNS, accounts.table)
    usable = {row["table"] for row in rows if row["name"] == accounts.key_of(row["table"])}
    return {"columns": [dict(row) for row in rows if row["table"] in usable]}


async def history(desk: Desk, request: dict[str, Any]) -> list[dict[str, Any]]:
    async with (await desk.firm(Frozen.model_validate(request["frozen"]).mapping())).acquire() as firm:
        rows = await firm.fetch(_HISTORY, request["account"], request["limit"]) if await has_ledger(firm) else []
    return [dict(row) for row in rows]
