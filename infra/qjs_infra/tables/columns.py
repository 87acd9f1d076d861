"""What the tables are built from."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    DateTime,
    Identity,
    Index,
    MetaData,
    text,
)

metadata = MetaData()
Time = DateTime(timezone=True)


def id_column() -> Column[int]:
    return Column("id", BigInteger, Identity(), primary_key=True)


def required(name: str, *kind: Any, default: str | None = None) -> Column[Any]:
    return Column(name, *kind, nullable=False, server_default=None if default is None else text(default))


def partial_index(name: str, *columns: str, where: str, **options: Any) -> Index:
    return Index(name, *columns, postgresql_where=text(where), **options)
