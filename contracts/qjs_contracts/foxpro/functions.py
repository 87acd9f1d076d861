"""Calling a function: its arguments checked against its signature, then handed to what builds its SQL."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from sqlalchemy import Text

from qjs_contracts.foxpro import arithmetic, comparisons, dates, letters, logic, pictures, searching, strings
from qjs_contracts.foxpro.fragments import Sql, of_row, sql
from qjs_contracts.foxpro.scope import Scope
from qjs_contracts.foxpro.signatures import Signature
from qjs_contracts.foxpro.tree import FoxType
from qjs_contracts.foxpro.values import C, D, L, N, T, Value, constant, converted, fits, passing_null, whole
from qjs_contracts.refusal import Refused

Builder = Callable[..., Sql | Value]

# SQLAlchemy does recurse through a subquery, so few of them may lie one inside another.
_TASK_DEPTH = 100

# Every other function gives .null. when an argument is .null.
_SEE_NULL = {"empty", "isblank", "isnull", "vartype", "nvl", "evl", "iif", "icase", "inlist", "transform"}


def builders(scope: Scope) -> dict[str, Builder]:
    return {
        "alltrim": partial(searching.trimmed, "btrim"),
        "ltrim": partial(searching.trimmed, "ltrim"),
        "rtrim": partial(searching.trimmed, "rtrim"),
        "trim": partial(searching.trimmed, "rtrim"),
        "upper": partial(_recased, letters.upper),
        "lower": partial(_recased, letters.lower),
        "proper": partial(_recased, letters.proper),
        "chr": letters.character,
        "asc": letters.code_of,
        **{name: partial(letters.starts_in, members) for name, members in letters.CLASSES.items()},
        "len": strings.length,
        "left": partial(strings.end_of, "left"),
        "right": partial(strings.end_of, "right"),
        "substr": strings.substr,
        "stuff": strings.stuff,
        "space": strings.space,
        "replicate": strings.replicate,
        "padl": partial(strings.padded, "left"),
        "padr": partial(strings.padded, "right"),
        "padc": partial(strings.padded, "both"),
        "str": strings.fixed_point,
        "transform": pictures.transform,
        "at": searching.at,
        "atc": searching.atc,
        "rat": searching.rat,
        "occurs": searching.occurs,
        "like": searching.like,
        "strtran": searching.strtran,
        "chrtran": searching.chrtran,
        "getwordcount": searching.getwordcount,
        "getwordnum": searching.getwordnum,
        **{name: arithmetic.exactly(name) for name in ("abs", "ceiling", "floor", "sign")},
        **{name: arithmetic.approximately(name) for name in ("exp", "log10", "sqrt")},
        "int": arithmetic.exactly("trunc"),
        "log": arithmetic.approximately("ln"),
        "round": arithmetic.rounded,
        "mod": arithmetic.mod,
        "val": arithmetic.val,
        "date": partial(dates.date_of, scope.now),
        "datetime": partial(dates.datetime_of, scope.now),
        "time": partial(dates.time_of, scope.now),
        "seconds": partial(dates.seconds_of, scope.now),
        "ctod": partial(dates.ctod, scope.now),
        "ctot": partial(dates.ctot, scope.now),
        "dtoc": dates.dtoc,
        "dtos": dates.dtos,
        "ttoc": dates.ttoc,
        "dtot": lambda day: converted(day, T).sql,
        "ttod": lambda moment: converted(moment, D).sql,
        "cdow": partial(dates.spelled, "FMDay", ""),
        "cmonth": partial(dates.spelled, "FMMonth", ""),
        "dmy": partial(dates.spelled, "DD FMMonth YYYY", ""),
        "mdy": partial(dates.spelled, "FMMonth DD, YYYY", ""),
        **{name: partial(dates.part_of, name) for name in ("year", "month", "day", "hour", "minute")},
        "sec": partial(dates.part_of, "second"),
        "dow": dates.dow,
        "week": dates.week,
        "quarter": dates.quarter,
        "gomonth": dates.gomonth,
        "empty": logic.empty,
        "isblank": logic.isblank,
        "isnull": logic.isnull,
        "vartype": logic.vartype,
        "nvl": logic.nvl,
        "evl": logic.evl,
        "iif": logic.icase,
        "icase": logic.icase,
        "min": partial(comparisons.extreme, "least"),
        "max": partial(comparisons.extreme, "greatest"),
        "inlist": partial(comparisons.inlist, exact=scope.exact),
        "between": partial(comparisons.between, exact=scope.exact),
        "hastask": partial(_has_task, scope),
        # Old filters carry "not deleted()", and PostgreSQL shows no deleted rows.
        "deleted": lambda *_: constant(L, False),
    }


def _recased(case: Callable[[Sql], Sql], text: Value) -> Value:
    return Value(C, case(text.sql), padded=text.padded)


def _has_task(scope: Scope, code: Value) -> Sql:
    if scope.open_task is None:
        raise Refused("hastask() needs an account, and a table of tasks under accounts.")
    trimmed = sql("rtrim({code})", code=code.sql)
    asked = of_row(scope.open_task(trimmed.element(Text())))
    return replace(asked, size=asked.size + trimmed.size, depth=trimmed.depth + _TASK_DEPTH, may_fail=trimmed.may_fail)


def check_argument(signature: Signature, index: int, argument: Value) -> None:
    wanted = _wanted(signature.parameter(index))
    if wanted and not fits(argument.type, wanted):
        raise Refused(f"{signature.name}() needs {wanted.noun} here, and this is {argument.type.noun}.")


def _wanted(parameter: str) -> FoxType | None:
    return None if parameter == "?" else N if parameter == "I" else FoxType(parameter)


def call(signature: Signature, build: Builder, arguments: Sequence[Value]) -> Value:
    def built(*given: Value) -> Value:
        result = build(*(_prepared(signature.parameter(index), each) for index, each in enumerate(given)))
        if isinstance(result, Value):
            return result
        assert signature.result, "a builder whose result has no fixed type gives a Value"
        return Value(signature.result, result)

    return built(*arguments) if signature.name in _SEE_NULL else passing_null(built, arguments)


def _prepared(parameter: str, argument: Value) -> Value:
    if parameter == "I":
        return whole(argument)
    return converted(argument, FoxType(parameter)) if parameter in (D, T) else argument
