"""Each kind of action as one statement over many matches, none of which share an account."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import asyncpg
import sqlalchemy as sa

from qjs_contracts.foxpro.compiler import FoxType, compile_assignment, compile_template, fox_type
from qjs_contracts.foxpro.syntax import parse, parse_template
from qjs_contracts.refusal import Refused
from qjs_contracts.rules import Action, JobRequest, LanMail
from qjs_qfilestep.catalog import FirmTable, Locator, Sql, from_text, image_of
from qjs_qfilestep.rules.frame import Frame, Uses
from qjs_qfilestep.rules.matches import MATCH, AccountFault, Change, Kind, Matches, Query

Reader = Callable[[str, asyncpg.Record, Matches], Iterator[Change]]
"""Given the rule's name, and what its statement has returned."""
_Target = tuple[FirmTable, sa.FromClause, dict[str, Sql]]


@dataclass(frozen=True)
class Statement:
    query: Query
    uses: Uses
    read: Reader
    writes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each table that it changes, the columns that it sets."""


def _text(value: Sql) -> Sql:
    return sa.cast(value, sa.Text)


def _arrays(source: sa.FromClause) -> sa.Subquery:
    return sa.select(*(sa.func.array_agg(column).label(column.name) for column in source.c)).subquery()


def _materialized(query: sa.Select[Any]) -> sa.CTE:
    return query.cte().prefix_with("MATERIALIZED")


def _address(source: sa.FromClause, number: int = 0) -> list[Sql]:
    return [source.c.ctid.label(f"ctid{number}"), source.c.tableoid.label(f"oid{number}")]


def _is_at(target: sa.FromClause, found: sa.FromClause, number: int = 0) -> Sql:
    return (target.c.ctid == found.c[f"ctid{number}"]) & (target.c.tableoid == found.c[f"oid{number}"])


def _updating(targets: list[_Target], source: sa.FromClause) -> sa.Select[Any]:
    """All the values are worked out first. A row in which nothing would change is not written."""
    selected: list[Sql] = [MATCH.c.number]
    for t, (table, row, values) in enumerate(targets):
        selected += _address(row, t)
        for c, (column, value) in enumerate(values.items()):
            selected += [_text(table.field(row, column)).label(f"before{t}_{c}"), value.label(f"value{t}_{c}")]
    found = _materialized(sa.select(*selected).select_from(source))

    results = []
    for t, (table, _, values) in enumerate(targets):
        target = table.target
        columns = [
            (table.field(target, column), found.c[f"before{t}_{c}"], found.c[f"value{t}_{c}"])
            for c, column in enumerate(values)
        ]
        update = (
            sa.update(target)
            .values({column: value for column, _, value in columns})
            .where(
                _is_at(target, found, t),
                sa.or_(*(_text(value).is_distinct_from(before) for _, before, value in columns)),
            )
            .returning(
                found.c.number.label(f"number{t}"),
                *([table.locator_of(target).label(f"located{t}")] if table.locator != Locator.ACCOUNT else []),
                *(before for _, before, _ in columns),
                *(_text(column).label(f"after{t}_{c}") for c, (column, _, _) in enumerate(columns)),
            )
        )
        results.append(_arrays(update.cte()))
    together: sa.FromClause = results[0]
    for result in results[1:]:
        together = together.join(result, sa.true())
    return sa.select(*results).select_from(together)


def _inserting(table: FirmTable, values: Mapping[str, Sql], source: sa.FromClause) -> sa.Select[Any]:
    target = table.whole
    insert = sa.insert(target).from_select(list(values), sa.select(*values.values()).select_from(source))
    added = insert.returning(table.account_of(target).label("account"), image_of(target).label("image"))
    return sa.select(_arrays(added.cte()))


def _deleting(table: FirmTable, rows: sa.FromClause, source: sa.FromClause) -> sa.Select[Any]:
    found, target = _materialized(sa.select(MATCH.c.number, *_address(rows)).select_from(source)), table.target
    deleted = sa.delete(target).where(_is_at(target, found)).returning(found.c.number, image_of(target).label("image"))
    return sa.select(_arrays(deleted.cte()))


def _noting(content: Sql, source: sa.FromClause) -> sa.Select[Any]:
    found = sa.select(MATCH.c.number, _text(content).label("content")).select_from(source)
    return sa.select(_arrays(found.subquery()))


class Actions:
    """Checks actions, and gives their statements. Rules that have the same action share its statement."""

    def __init__(self, frame: Frame) -> None:
        self.frame, self._accounts = frame, frame.accounts
        self._built: dict[tuple[str, str | None], Statement] = {}

    def build(self, rule: str, action: Action) -> Statement:
        key = action.model_dump_json(), rule if action.lan_mail else None  # a mail's subject may name its rule
        if key not in self._built:
            self._built[key] = self._build(rule, action)
        return self._built[key]

    def _build(self, rule: str, action: Action) -> Statement:
        self._uses = Uses()
        self._scope = self.frame.scope(self._uses)
        if action.set:
            return self._set(action.set)
        if action.note:
            return self._note(action.note)
        if action.add_task:
            return self._add_task(action.add_task.code, action.add_task.due)
        if action.complete_task:
            return self._change_tasks(action.complete_task.code, None)
        if action.redate_task:
            return self._change_tasks(action.redate_task.code, action.redate_task.due)
        if action.delete_task:
            return self._delete_tasks(action.delete_task.code)
        if action.lan_mail:
            return self._lan_mail(rule, action.lan_mail)
        assert action.request_job
        return self._request_job(action.request_job)

    def _template(self, text: str) -> Sql:
        return compile_template(parse_template(text), self._scope)

    def _value(self, text: str, table: FirmTable, column: str) -> Sql:
        if table.column(column).computed:
            raise Refused(f"{table.label}.{column} is computed by the database, and cannot be set")
        return compile_assignment(parse(text), self._scope, table.column(column).type)

    def _today(self, table: FirmTable, column: str) -> Sql:
        kind = fox_type(table.column(column).type)
        return self._value({FoxType.T: "datetime()", FoxType.L: ".t."}.get(kind or FoxType.D, "date()"), table, column)

    def _set(self, fields: Mapping[str, str]) -> Statement:
        targets: dict[str, dict[str, Sql]] = {}
        for target, expression in fields.items():
            name, _, column = target.strip().lower().replace("->", ".").rpartition(".")
            name = name or self.frame.table_with(column)
            table = self.frame.use(name, self._uses).table
            if column == table.key or column in table.primary_key:
                raise Refused(f"{name}.{column} says which row this is, and cannot be set")
            if name == self.frame.scanned and table.locator == Locator.IMAGE:
                raise Refused(
                    f"to set a field of the matched row, {name} needs a primary key. Give it one with: "
                    f"ALTER TABLE {name} ADD id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
                )
            targets.setdefault(name, {})[column] = self._value(expression, table, column)
        joins = [self.frame.use(name, self._uses) for name in targets]
        return self._update(
            [(join.table, join.source, targets[join.table.label]) for join in joins], self.frame.joined(self._uses)
        )

    def _update(self, targets: list[_Target], source: sa.FromClause) -> Statement:
        written = [(table, list(values)) for table, _, values in targets]

        def read(rule: str, row: asyncpg.Record, matches: Matches) -> Iterator[Change]:
            for t, (table, columns) in enumerate(written):
                places = [matches.places[number - 1] for number in row[f"number{t}"] or []]
                for c, column in enumerate(columns if places else []):
                    lists: list[Any] = [places, row.get(f"located{t}"), row[f"before{t}_{c}"], row[f"after{t}_{c}"]]
                    differing = [n for n, (old, new) in enumerate(zip(lists[2], lists[3], strict=True)) if old != new]
                    if len(differing) < len(places):
                        lists = [items and [items[n] for n in differing] for items in lists]
                    if differing:
                        yield Change(rule, Kind.SET, lists[0], table.label, column, table.locator, *lists[1:])

        query = Query(partial(_updating, targets, source))
        return Statement(query, self._uses, read, {table.label: columns for table, columns in written})

    def _insert(
        self, kind: Kind, table: FirmTable, values: dict[str, Sql], also: Mapping[str, str], where: str
    ) -> Statement:
        values = {
            table.key: from_text(MATCH.c.account, table.column(table.key).type),
            **{column: self._value(expression, table, column) for column, expression in also.items()},
            **values,
        }
        if missing := [name for name, column in table.columns.items() if column.required and name not in values]:
            raise Refused(f"{table.label} needs a value for {', '.join(missing)}. Give one under accounts.{where}.also")
        named = {table.column(name).name: value for name, value in values.items()}
        query = Query(partial(_inserting, table, named, self.frame.joined(self._uses)))
        column = self._accounts.notes.text if kind == Kind.NOTE and self._accounts.notes else None

        def read(rule: str, row: asyncpg.Record, matches: Matches) -> Iterator[Change]:
            places = matches.places
            if row["account"] != matches.accounts:
                place_of = dict(zip(matches.accounts, places, strict=True))
                if strange := set(row["account"] or []) - place_of.keys():
                    raise AccountFault(f"{table.label} stores the account as {min(strange)}")
                places = [place_of[account] for account in row["account"] or []]
            if places:
                yield Change(rule, kind, places, table.label, column and table.column(column).name, after=row["image"])

        return Statement(query, self._uses, read, {table.label: []})

    def _note(self, text: str) -> Statement:
        notes = self._accounts.notes
        if notes is None:
            raise Refused("accounts.notes does not say where notes are kept")
        table = self.frame.catalog.table(notes.table)
        values = {notes.text: self._template(text)} | (
            {notes.date: self._today(table, notes.date)} if notes.date else {}
        )
        return self._insert(Kind.NOTE, table, values, notes.also, "notes")

    def _add_task(self, code: str, due: str) -> Statement:
        table, source, _ = self.frame.open_tasks(value := self._template(code), Uses())
        tasks = self._accounts.tasks
        assert tasks
        still_open = sa.false() if isinstance(table.field(source, tasks.done).type, sa.Boolean) else sa.null()
        values = {
            tasks.code: from_text(value, table.column(tasks.code).type),
            tasks.due: self._value(due, table, tasks.due),
            tasks.done: sa.cast(still_open, table.column(tasks.done).type),
        }
        return self._insert(Kind.ADD_TASK, table, values, tasks.also, "tasks")

    def _with_tasks(self, table: FirmTable, source: sa.FromClause, is_open: Sql) -> sa.FromClause:
        return self.frame.joined(self._uses).join(source, table.belongs_to(source, MATCH.c.account) & is_open)

    def _change_tasks(self, code: str, due: str | None) -> Statement:
        table, source, is_open = self.frame.open_tasks(self._template(code), self._uses, "qjs_task")
        tasks = self._accounts.tasks
        assert tasks
        values = (
            {tasks.due: self._value(due, table, tasks.due)} if due else {tasks.done: self._today(table, tasks.done)}
        )
        return self._update([(table, source, values)], self._with_tasks(table, source, is_open))

    def _delete_tasks(self, code: str) -> Statement:
        table, source, is_open = self.frame.open_tasks(self._template(code), self._uses, "qjs_task")
        query = Query(partial(_deleting, table, source, self._with_tasks(table, source, is_open)))

        def read(rule: str, row: asyncpg.Record, matches: Matches) -> Iterator[Change]:
            if row["number"]:
                yield Change(
                    rule, Kind.DELETE_TASK, matches.pick(row["number"]).places, table.label, before=row["image"]
                )

        return Statement(query, self._uses, read, {table.label: []})

    def _effect(self, kind: Kind, content: Sql) -> Statement:
        """It only goes into the ledger, from which it is carried out when the batch ends."""

        def read(rule: str, row: asyncpg.Record, matches: Matches) -> Iterator[Change]:
            yield Change(rule, kind, matches.pick(row["number"]).places, after=row["content"])

        return Statement(Query(partial(_noting, content, self.frame.joined(self._uses))), self._uses, read)

    def _lan_mail(self, rule: str, mail: LanMail) -> Statement:
        subject = self._template(mail.subject) if mail.subject else sa.literal(f"{rule}: account ") + MATCH.c.account
        users = sa.func.json_build_array(*map(sa.literal, mail.to))
        return self._effect(Kind.LAN_MAIL, _json({"to": users, "subject": subject, "text": self._template(mail.text)}))

    def _request_job(self, request: JobRequest) -> Statement:
        params = _json({name: self._template(text) for name, text in request.params.items()})
        return self._effect(Kind.REQUEST_JOB, _json({"job": sa.literal(request.job), "params": params}))


def _json(values: Mapping[str, Sql]) -> Sql:
    return sa.func.json_build_object(*(part for name, value in values.items() for part in (sa.literal(name), value)))
