"""Cutting, padding and repeating text. A position or a length out of range is no error."""

from dataclasses import replace

from qjs_contracts.foxpro.fragments import Sql, sharing, sql
from qjs_contracts.foxpro.pictures import shown
from qjs_contracts.foxpro.values import C, L, N, Value, constant, whole, within
from qjs_contracts.refusal import Refused

LONGEST_TEXT = 16_777_184  # as in FoxPro

_SPACE = constant(C, " ")


def length(text: Value) -> Sql:
    return sql("length({text})::numeric", text=text.sql)


def end_of(side: str, text: Value, count: Value) -> Sql:
    return sql(side + "({text}, greatest({count}, 0))", text=text.sql, count=count.sql)


def substr(text: Value, start: Value, count: Value | None = None) -> Sql:
    taken = "substr({text}, {start}, greatest({count}, 0))" if count else "substr({text}, {start})"
    template = f"CASE WHEN {{start}} < 1 THEN '' ELSE {taken} END"
    return sql(template, text=text.sql, start=start.sql, count=(count or start).sql)


def stuff(text: Value, start: Value, count: Value, inserted: Value) -> Sql:
    return sql(
        "left({text}, {start} - 1) || {inserted} || substr({text}, {start} + greatest({count}, 0))",
        text=text.sql,
        start=sql("greatest({start}, 1)", start=start.sql),
        count=count.sql,
        inserted=inserted.sql,
    )


def _length_of_result(count: Value) -> Sql:
    if count.number is not None:
        count = whole(max(int(count.number), 0))
    else:
        count = replace(count, sql=sql("greatest({count}, 0)", count=count.sql))
    return within(count, 0, LONGEST_TEXT, "the length of a text")


def space(count: Value) -> Sql:
    return sql("repeat(' ', {count})", count=_length_of_result(count))


def replicate(text: Value, times: Value) -> Sql:
    def repeated(held: Sql) -> Sql:
        total = Value(N, sql("length({text})::numeric * {times}", text=held, times=times.sql))
        return sql("rpad('', {total}, {text})", total=_length_of_result(whole(total)), text=held)

    return sharing("_repeated", [(text.sql, 2)], repeated)


def padded(side: str, value: Value, width: Value, fill: Value = _SPACE) -> Sql:
    if value.type is L:
        raise Refused("a logical cannot be padded. Put transform() round it.")
    templates = {
        "left": "lpad({text}, {width}, {fill})",
        "right": "rpad({text}, {width}, {fill})",
        "both": "rpad(repeat({fill}, ({width} - length({text})) / 2) || {text}, {width}, {fill})",
    }
    one_character = sql("rpad({fill}, 1)", fill=fill.sql)
    return sql(templates[side], text=shown(value), width=_length_of_result(width), fill=one_character)


def fixed_point(number: Value, width: Value | None = None, places: Value | None = None) -> Sql:
    """str(): decimals are given up to make the number fit, and asterisks stand for one that still does not."""
    fewer_places = (
        "SELECT lpad(round({n}, _places)::text, {width}) FROM generate_series(0, {places}) AS _places "
        "WHERE length(round({n}, _places)::text) <= {width} ORDER BY _places DESC LIMIT 1"
    )
    return sql(
        "CASE WHEN length(round({n}, {places})::text) <= {width} THEN lpad(round({n}, {places})::text, {width}) ELSE "
        + (f"coalesce(({fewer_places}), repeat('*', {{width}}))" if places else "repeat('*', {width})")
        + " END",
        n=number.sql,
        width=_length_of_result(width or whole(10)),
        places=sql("least(greatest({places}, 0), 18)", places=places.sql) if places else sql("0"),
    )
