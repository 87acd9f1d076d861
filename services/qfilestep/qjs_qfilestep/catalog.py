"""The firm's tables, as its database describes them."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, Self, cast

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql
from sqlalchemy.exc import SAWarning
from sqlalchemy.types import TypeEngine, UserDefinedType

from qjs_contracts.accounts import Accounts
from qjs_contracts.refusal import Refused, did_you_mean, no_such
from qjs_qfilestep.firm import Firm, quoted

Sql = sa.ColumnElement[Any]

_VISIBLE_TABLES = """
SELECT relname, nspname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE relkind IN ('r', 'p') AND pg_table_is_visible(pg_class.oid) AND nspname NOT IN ('pg_catalog', 'qjs')
ORDER BY relname = lower(relname)
"""

# Through triggers, rewrite rules or foreign keys' actions, on the table or on one of its partitions or heirs.
_REACTIVE = """
WITH RECURSIVE family (oid) AS (
    SELECT CAST(CAST(:name AS text) AS regclass)::oid
    UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid
)
SELECT EXISTS (
    SELECT FROM family JOIN pg_trigger ON tgrelid = family.oid JOIN pg_proc ON pg_proc.oid = tgfoid
    WHERE NOT tgisinternal AND (pronamespace::regnamespace::text, proname) <> ('qjs', 'note_field_change')
    UNION ALL SELECT FROM family JOIN pg_rewrite ON ev_class = family.oid
    UNION ALL SELECT FROM family JOIN pg_constraint ON confrelid = family.oid
    WHERE confupdtype IN ('c', 'n', 'd') OR confdeltype IN ('c', 'n', 'd'))
"""


class Locator(StrEnum):
    """How one row of a table is found again."""

    ACCOUNT = "account"
    KEY = "key"
    IMAGE = "image"


class _Padded(UserDefinedType[str]):
    """char of any length: a cast to char(n) would cut a value short."""

    cache_ok = True

    def get_col_spec(self, **_: Any) -> str:
        return "bpchar"


def from_text(text: Sql, kind: TypeEngine[Any]) -> Sql:
    if isinstance(kind, sa.CHAR):
        return sa.cast(text, _Padded())
    is_text = isinstance(kind, sa.String) and not isinstance(kind, sa.Enum | postgresql.CITEXT)
    return text if is_text else sa.cast(text, kind)


@dataclass(frozen=True)
class FirmColumn:
    name: str
    type: TypeEngine[Any]
    required: bool
    """It refuses NULL, and has no default."""
    computed: bool
    counted: bool
    """A sequence fills it."""


@dataclass(frozen=True)
class FirmTable:
    name: str
    schema: str
    columns: dict[str, FirmColumn]
    """By name in lower case."""
    key: str
    primary_key: list[str]
    indexed: bool
    """On the account."""
    unique: bool
    """An index allows one row an account."""
    single: bool = False
    """No index says so, but it has one row an account."""
    shadowed: bool = False
    """It is named without its schema, so that on a connection with a temporary copy of it, the copy stands in."""
    reactive: bool = False
    """A write to it can make the database change other fields, in any table."""

    @property
    def label(self) -> str:
        return self.name.lower()

    @property
    def full_name(self) -> str:
        return f"{quoted(self.schema)}.{quoted(self.name)}"

    @cached_property
    def generated(self) -> list[str]:
        return [name for name, column in self.columns.items() if column.computed]

    @property
    def locator(self) -> Locator:
        return (
            Locator.ACCOUNT
            if self.unique
            else Locator.KEY
            if self.primary_key
            else Locator.ACCOUNT
            if self.single
            else Locator.IMAGE
        )

    def column(self, name: str) -> FirmColumn:
        if name not in self.columns:
            raise Refused(f'the table {self.label} has no column "{name}".{did_you_mean(name, self.columns)}')
        return self.columns[name]

    def _columns(self) -> list[sa.ColumnClause[Any]]:
        return [sa.column(column.name, column.type) for column in self.columns.values()]

    def clause(self) -> sa.TableClause:
        schema = None if self.shadowed else self.schema
        return sa.table(self.name, *self._columns(), sa.column("ctid"), sa.column("tableoid"), schema=schema)

    @cached_property
    def target(self) -> sa.Alias:
        """For an UPDATE or a DELETE, beside the same table under its own name."""
        return cast(sa.Alias, self.clause().alias("qjs_target"))

    @cached_property
    def whole(self) -> sa.TableClause:
        """For an INSERT."""
        return self.clause()

    def from_image(self, image: Sql, name: str) -> sa.FromClause:
        """A row of this table, made from its JSON."""
        row = sa.func.jsonb_populate_record(
            sa.literal_column(f"NULL::{self.full_name}"), sa.cast(image, postgresql.JSONB)
        )
        return row.table_valued(*self._columns(), name=name)

    def field(self, source: sa.FromClause, name: str) -> Sql:
        return source.c[self.column(name).name]

    def account_of(self, source: sa.FromClause) -> Sql:
        return sa.cast(self.field(source, self.key), sa.Text)

    def belongs_to(self, source: sa.FromClause, account: Sql) -> Sql:
        kind = self.column(self.key).type
        same = self.field(source, self.key) == from_text(account, kind)
        # Accounts are told apart by their text, and no two may share a row.
        return same & (self.account_of(source) == account) if isinstance(kind, postgresql.CITEXT) else same

    def locator_of(self, source: sa.FromClause) -> Sql:
        """What `is_row`, or `from_image`, takes to find this row again."""
        if self.locator == Locator.ACCOUNT:
            return sa.cast(sa.null(), sa.Text)
        if self.locator == Locator.IMAGE:
            return image_of(source)
        parts = [sa.cast(self.field(source, name), sa.Text) for name in self.primary_key]
        return parts[0] if len(parts) == 1 else sa.cast(postgresql.array(parts), sa.Text)

    def is_row(self, source: sa.FromClause, row: Sql) -> Sql:
        listed = sa.Grouping(sa.cast(row, postgresql.ARRAY(sa.Text)))
        parts = [row] if len(self.primary_key) == 1 else [listed[n + 1] for n in range(len(self.primary_key))]
        pairs = zip(self.primary_key, parts, strict=True)
        return sa.and_(*(self.field(source, name) == from_text(part, self.column(name).type) for name, part in pairs))


def image_of(source: sa.FromClause) -> Sql:
    return sa.cast(sa.func.row_to_json(sa.literal_column(f"{quoted(source.name)}.*")), sa.Text)  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Catalog:
    accounts: Accounts
    names: list[str]
    """Of every table."""
    tables: dict[str, FirmTable] = field(default_factory=dict)
    """Those that were asked for."""

    def table(self, name: str) -> FirmTable:
        if name not in self.tables:
            raise Refused(no_such("table", name, self.names))
        table = self.tables[name]
        if table.key not in table.columns:
            raise Refused(
                f'the table {name} has no column "{table.key}" for the account. Name its own under accounts.keys.'
            )
        return table

    def changed(self, names: Collection[str], **change: Any) -> Self:
        return replace(
            self, tables={key: replace(one, **change) if key in names else one for key, one in self.tables.items()}
        )


def _described(table: sa.Table, key: str) -> FirmTable:
    def column(one: sa.Column[Any]) -> FirmColumn:
        counted = one.identity is not None or "nextval(" in str(getattr(one.server_default, "arg", ""))
        kind = one.type.data_type if isinstance(one.type, postgresql.DOMAIN) else one.type
        return FirmColumn(
            one.name, kind, not one.nullable and one.server_default is None, one.computed is not None, counted
        )

    indexes = [
        (one.columns, True)
        for one in table.constraints
        if isinstance(one, sa.PrimaryKeyConstraint | sa.UniqueConstraint)
    ]
    indexes += [
        (one.columns, bool(one.unique))
        for one in table.indexes
        if one.dialect_options["postgresql"]["where"] is None and len(one.expressions) == len(one.columns)
    ]
    named = [([one.name.lower() for one in columns], unique) for columns, unique in indexes if len(columns)]
    return FirmTable(
        table.name,
        table.schema or "",
        {one.name.lower(): column(one) for one in table.columns},
        key,
        [one.name.lower() for one in table.primary_key],
        indexed=any(columns[0] == key for columns, _ in named),
        unique=any(unique and columns == [key] for columns, unique in named),
    )


def _reflect(db: sa.Connection, accounts: Accounts, wanted: Collection[str]) -> Catalog:
    visible = {name.lower(): (name, schema) for name, schema in db.execute(sa.text(_VISIBLE_TABLES))}
    metadata, found = sa.MetaData(), [visible[name] for name in wanted if name in visible]
    with warnings.catch_warnings(action="ignore", category=SAWarning):  # about types that no rule need use
        for schema in {schema for _, schema in found}:
            metadata.reflect(db, schema, only=[name for name, own in found if own == schema], resolve_fks=False)
    tables = {one.name.lower(): _described(one, accounts.key_of(one.name.lower())) for one in metadata.tables.values()}
    reactive = [name for name, one in tables.items() if db.scalar(sa.text(_REACTIVE), {"name": one.full_name})]
    return Catalog(accounts, list(visible), tables).changed(reactive, reactive=True)


async def read_catalog(firm: Firm, accounts: Accounts, wanted: Collection[str]) -> Catalog:
    async with firm.reflecting() as db:
        return await db.run_sync(_reflect, accounts, wanted)
