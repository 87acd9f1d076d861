"""transform(): a value as text, plainly or by a picture such as '@$ 999,999.99'."""

import re

from qjs_contracts.foxpro.dates import dtoc, spelled, ttoc
from qjs_contracts.foxpro.fragments import Sql, bound, joined, sharing, sql
from qjs_contracts.foxpro.letters import upper
from qjs_contracts.foxpro.values import C, D, L, N, T, Value, passing_null, within
from qjs_contracts.refusal import Refused

LONGEST_PICTURE = 255

_CODES = "BCDEKLRSTXYZ(^0!$"


def shown(value: Value) -> Sql:
    """The value as FoxPro prints it when no picture is given."""
    if value.type is N:
        # SET DECIMALS leaves a quotient two places.
        number = sql("round({n}, 2)", n=value.unrounded) if value.unrounded else value.sql
        return sql("CASE WHEN {n} = trunc({n}) THEN trunc({n}) ELSE {n} END::text", n=number)
    if value.type is L:
        return _either(value, ".T.", ".F.")
    return dtoc(value) if value.type is D else ttoc(value) if value.type is T else value.sql


def transform(value: Value, picture: Value | None = None) -> Value:
    written = picture.literal if picture else ""
    if not isinstance(written, str) or len(written) > LONGEST_PICTURE:
        raise Refused(f"the picture of transform() must be written out, in at most {LONGEST_PICTURE} characters.")
    codes, _, mask = written[1:].partition(" ") if written.startswith("@") else ("", "", written)
    codes = codes.upper()
    if unknown := set(codes) - set(_CODES):
        raise Refused(f'"@{min(unknown)}" is not a format code of transform().')
    text = passing_null(lambda known: Value(C, _formatted(known, codes, mask)), [value])
    padded = value.padded and not mask
    return Value(C, sql("coalesce({text}, '.NULL.')", text=text.sql) if text.nullable else text.sql, padded=padded)


def _formatted(value: Value, codes: str, mask: str) -> Sql:
    if value.type is N:
        text = sharing("_number", [(value.sql, 4)], lambda held: _number(value, held, codes, mask))
    elif value.type is L and mask.upper() in ("Y", "L"):
        text = _either(value, *("YN" if mask.upper() == "Y" else "TF"))
    elif value.type in (D, T):
        text = _moment(value, codes)
    else:
        text = sharing("_text", [(shown(value), 1 + len(mask))], lambda held: _masked(held, mask, "R" in codes))
    if "!" in codes:
        text = upper(text)
    if "B" in codes:
        text = sql("rpad(ltrim({text}), length({text}))", text=text)
    return sql("btrim({text})", text=text) if "T" in codes else text


def _either(value: Value, true: str, false: str) -> Sql:
    return sql(f"CASE WHEN {{value}} THEN '{true}' ELSE '{false}' END", value=value.sql)


def _moment(value: Value, codes: str) -> Sql:
    clock = " HH12:MI:SS AM" if value.type is T else ""
    if "YL" in codes:
        return spelled("FMDay, FMMonth FMDD, YYYY" + clock, "", value)
    if "YS" in codes:
        return spelled("FMMM/FMDD/YYYY" + clock, "", value)
    return spelled("DD/MM/YYYY" + clock, "  /  /    ", value) if "E" in codes else shown(value)


def _slice(text: Sql, start: int, length: int) -> Sql:
    return sql(f"rpad(substr({{text}}, {start + 1}, {length}), {length})", text=text)


def _masked(text: Sql, mask: str, inserting: bool) -> Sql:
    """The mask's own characters go between those of the text if `inserting`, and over them otherwise."""
    if not mask:
        return text
    parts, used = [], 0
    for run in re.finditer(r"(?P<kept>[9#XxAaNn]+)|(?P<capitals>!+)|[^9#XxAaNn!]+", mask):
        taken = _slice(text, used, len(run[0]))
        part = bound(run[0]) if run.lastgroup is None else upper(taken) if run["capitals"] else taken
        if inserting:
            part = sql(f"CASE WHEN length({{text}}) > {used} THEN {{part}} ELSE '' END", text=text, part=part)
        parts.append(part)
        used += 0 if inserting and run.lastgroup is None else len(run[0])
    return sql("{parts}", parts=joined(" || ", parts))


def _number(value: Value, number: Sql, codes: str, mask: str) -> Sql:
    if "0" in codes:
        checked = within(Value(N, sql("trunc({n})", n=number)), 0, 2**32 - 1, 'a number shown by "@0"')
        return sql("""'0x' || upper(lpad(to_hex({n}::bigint), 8, '0') COLLATE "C")""", n=checked)
    if "^" in codes:
        places = len(mask.partition(".")[2]) or 9
        return sql(f"translate(ltrim(to_char({{n}}, '9.{'9' * places}EEEE')), 'e', 'E')", n=number)
    size = sql("abs({n})", n=number) if "(" in codes or "X" in codes else number
    text = (
        _in_mask(size, mask, zeros="L" in codes) if mask else shown(Value(N, size, unrounded=value.unrounded and size))
    )
    if "$" in codes or "$$" in mask.replace(",", ""):
        text = _prefixed(sql("'$'"), text)
    endings = {"(": "WHEN {n} < 0 THEN ')'", "X": "WHEN {n} < 0 THEN ' DB'", "C": "WHEN {n} > 0 THEN ' CR'"}
    if "(" in codes:
        text = _prefixed(sql("CASE WHEN {n} < 0 THEN '(' ELSE '' END", n=number), text)
    if arms := " ".join(arm for code, arm in endings.items() if code in codes):
        text = sql(f"{{text}} || CASE {arms} ELSE '' END", text=text, n=number)
    if "Z" in codes:
        text = sql("CASE WHEN {n} = 0 THEN repeat(' ', length({text})) ELSE {text} END", n=number, text=text)
    return text


def _prefixed(sign: Sql, text: Sql) -> Sql:
    """The sign just before the first digit, in place of a blank if there is one."""
    template = "repeat(' ', length({text}) - length({sign} || ltrim({text}))) || {sign} || ltrim({text})"
    return sql(template, text=text, sign=sign)


def _in_mask(number: Sql, mask: str, *, zeros: bool) -> Sql:
    """The number, right-justified in the digit places of the mask; asterisks if they are too few."""
    # One dollar sign stays where it is, and a run of them floats.
    digit = "[9#*]" if mask.count("$") == 1 else "[9#*$]"
    before, _, after = mask.partition(".")
    wholes, places = len(re.findall(digit, before)), len(re.findall(digit, after))
    width = wholes + places
    plain = sql(f"replace(round({{n}}, {places})::text, '.', '')", n=number)
    if places and not wholes:
        plain = sql("regexp_replace({plain}, '^0', '')", plain=plain)
    justified = f"lpad({{plain}}, {width})"
    if zeros:
        justified = (
            f"CASE WHEN {{plain}} ^@ '-' THEN '-' || lpad(substr({{plain}}, 2), {width - 1}, '0') "
            f"ELSE lpad({{plain}}, {width}, '0') END"
        )
    digits = sql(f"CASE WHEN length({{plain}}) > {width} THEN repeat('*', {width}) ELSE {justified} END", plain=plain)

    def laid_out(held: Sql) -> Sql:
        parts, used = [], 0
        for index, run in enumerate(re.split(f"({digit}+)", mask)):
            parts.append(_slice(held, used, len(run)) if index % 2 else bound(run))
            used += len(run) if index % 2 else 0
        return sql("{parts}", parts=joined(" || ", parts))

    text = sharing("_digits", [(digits, len(mask))], laid_out)
    if "," in mask:
        text = sql("replace(replace({text}, ' ,', '  '), '-,', ' -')", text=text)
    return sql("replace({text}, ' ', '*')", text=text) if "*" in mask else text
