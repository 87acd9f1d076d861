"""The `sql` step."""

import re
import secrets
from collections.abc import Mapping
from typing import Any

from qjs_contracts.refusal import Refused
from qjs_executor.databases import Database, open_database
from qjs_executor.queries.statements import Statement, statements
from qjs_executor.queries.values import values_for
from qjs_executor.receipts import Receipts
from qjs_executor.site import Site, StepFailed

_MOST_BYTES = 64 << 20
_MOST_LINES = 200
_BEGINS = re.compile(r"(begin( work| transaction| deferred| immediate| exclusive)*|start transaction) $")
_COMMITS = re.compile(r"(commit|end)( work| transaction)? $")
_CONTROLS = re.compile(
    r"(begin(?! not atomic)|start transaction|commit|end|abort|rollback(?!( \w+)? to )|prepare transaction) "
)
_MARIADB_COMMITS = re.compile(
    r"((create|drop)(?!( or replace)? temporary| prepare)|alter|rename|truncate|lock|grant|revoke|analyze( \w+)? table|optimize"
    r"|repair|check|flush|reset|set password|set( \w+)? autocommit) "
)
_CHANGES = ("insert ", "update ", "delete ", "merge ", "replace ", "with ")


def _script(settings: dict[str, Any], site: Site) -> str:
    if "script" in settings:
        return str(settings["script"])
    path = site.folders.path(site.file_name(settings["file"]))
    if path.stat().st_size > _MOST_BYTES:
        raise Refused(f"{path} is larger than 64 MB, which is the most for a script")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Refused(f"{path} is not UTF-8. Save it as that") from None


def _failure(number: int, statement: Statement, cause: object, lines_in: int = 0) -> StepFailed:
    line = statement.line + lines_in
    return StepFailed(f"statement {number}, line {line} ({statement.opening}): {cause}", line)


def _checked(
    found: list[Statement], database: Database, values: Mapping[str, Any], whole: bool
) -> dict[int, Statement]:
    """By their numbers. What would leave the script half applied is refused before any of it runs."""
    numbered = dict(enumerate(found, 1))
    if whole and found and _BEGINS.match(found[0].words) and _COMMITS.match(found[-1].words):
        del numbered[1], numbered[len(found)]
    for number, statement in numbered.items():
        commits = database.dialect == "mariadb" and len(numbered) > 1 and _MARIADB_COMMITS.match(statement.words)
        if whole and (commits or _CONTROLS.match(statement.words)):
            cause = "this would end the script's one transaction. Give it a step of its own, or set transaction: false"
            raise _failure(number, statement, cause)
        if re.match(r"copy .*(from stdin|to stdout) ", statement.words):
            raise _failure(number, statement, "a script has no input or output to copy. Use a load or an export step")
        try:
            statement.check(values)
        except Refused as refusal:
            raise _failure(number, statement, refusal) from None
    return numbered


def _execute(number: int, statement: Statement, database: Database, values: Mapping[str, Any]) -> int:
    """Returns how many rows it changed."""
    cursor, sql = database.connection.cursor(), ""
    try:
        sql, given = statement.bound(database, values)
        cursor.execute(sql, given)
        if database.dialect == "sqlite":
            for _ in cursor:  # it does a statement's work only as the rows are read
                pass
        count = int(cursor.rowcount)
        only_read = statement.words.startswith("with ") and cursor.description
        cursor.close()
    except database.error as error:
        position = int(getattr(getattr(error, "diag", None), "statement_position", None) or 0)
        raise _failure(number, statement, database.explain(error), sql.count("\n", 0, position)) from None
    return max(count, 0) if statement.words.startswith(_CHANGES) and not only_read else 0


def _receipt(site: Site) -> str:
    """The same over the retries of a run, and never that of another installation's run."""
    key = f"sql:{site.step}"
    if (known := site.recall(key)) is None or known["work"] != site.work:
        site.remember(key, known := {"work": site.work, "receipt": secrets.token_hex(16)})
    return str(known["receipt"])


def run(settings: dict[str, Any], site: Site) -> None:
    text, values, whole = _script(settings, site), values_for(settings, site), settings["transaction"]
    retries = site.definition.get("retries")
    with open_database(site, settings["connection"]) as database:
        script = _checked(list(statements(text, database)), database, values, whole)
        if not script:
            raise Refused("the script has no statements")
        cursor, rows = database.connection.cursor(), 0
        try:
            # An attempt can be lost between its commit and its report, and the next must not do the work again.
            receipts = Receipts(database, "sql") if whole and retries and not retries.get("restart") else None
            receipt = _receipt(site) if receipts else ""
            if receipts and (held := receipts.held([receipt])):
                site.say("An earlier attempt has committed this script.")
                site.facts["rows"] = int(held[receipt] or 0)
                return
            if whole:
                cursor.execute("BEGIN IMMEDIATE" if database.dialect == "sqlite" else "BEGIN")
            for place, (number, statement) in enumerate(script.items()):
                rows += (count := _execute(number, statement, database, values))
                if place < _MOST_LINES:
                    site.say(f"Line {statement.line}: {statement.opening}" + (f" [{count:,} changed]" if count else ""))
            if receipts:
                receipts.take({receipt: str(rows)})
            database.connection.commit()
        except StepFailed:
            site.say("The transaction was rolled back." if whole else "What was committed before the failure stays.")
            raise
        except database.error as error:
            raise Refused(f"the script's transaction failed: {database.explain(error)}") from None
    site.say(f"Committed. Statements: {len(script):,}. Rows changed: {rows:,}.")
    site.facts["rows"] = rows
