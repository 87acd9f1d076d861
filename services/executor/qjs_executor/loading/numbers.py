"""Amounts as people write them."""

import re
from decimal import Decimal

from qjs_executor.loading.columns import Column
from qjs_executor.loading.problems import Wrong

_MONEY = r"(?:(?:US)?[$€£¥₹]|USD|EUR|GBP|CAD|AUD|CHF)"
_AMOUNT = re.compile(
    rf"(?P<a>[-+(]?) ?{_MONEY}? ?(?P<b>[-+(]?) ?(?P<figures>[0-9.,](?:[0-9.,' ]*[0-9.,])?)(?P<power>[eE][-+]?[0-9]{{1,3}})?"
    rf" ?(?P<c>[-)]?) ?{_MONEY}? ?(?P<d>[-)]?)"
)
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
_LOOKALIKES = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '")
_FIGURES = {
    mark: re.compile(
        rf"([0-9]*|[1-9][0-9]{{0,2}}(?P<by>[{other}' ])(?:[0-9]{{3}}(?P=by))*[0-9]{{3}}|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}(?<!{apart}))"
        rf"(?:[{mark}](?P<fraction>[0-9]*))?"
    )
    for mark, other, apart in ((".", ",", "x"), (",", ".", "[0-9]"))
}
MARKS = tuple(_FIGURES)


def readings(text: str) -> dict[str, Decimal]:
    """Its value under each decimal mark with which it is a number."""
    amount = _AMOUNT.fullmatch(text if text.isascii() else text.translate(_LOOKALIKES))
    if not amount or (sign := _SIGNS.get("".join(amount.group("a", "b", "c", "d")))) is None:
        return {}
    found = {}
    for mark, shape in _FIGURES.items():
        if (parts := shape.fullmatch(amount["figures"])) and (parts[1] or parts["fraction"]):
            whole = parts[1] if parts[1].isdecimal() else re.sub(r"\D", "", parts[1])
            found[mark] = Decimal(f"{sign}{whole or 0}.{parts['fraction'] or ''}{amount['power'] or ''}")
    return found


def fitted(number: Decimal, column: Column) -> str:
    """As the database takes it. Nothing is rounded to fit."""
    if not number.is_finite() or abs(number.adjusted()) > 300:
        raise Wrong("is out of range")
    whole, _, fraction = f"{number:f}".partition(".")
    if column.scale is not None and len(fraction) > column.scale + 5 and len(whole) + column.scale < 12:
        # Programs print 98765.43 as 98765.42999999999, when they have held it as a float.
        whole, _, fraction = f"{Decimal(f'{number:.15g}'):f}".partition(".")
    needed = fraction.rstrip("0")
    if column.kind == "integer" and needed:
        raise Wrong("is not a whole number")
    if column.scale is not None and len(needed) > column.scale:
        raise Wrong(f"has more than {column.scale} decimal places")
    if column.digits is not None and len(whole.lstrip("-0")) > column.digits:
        raise Wrong(f"has more than {column.digits} digits before the decimal mark")
    if column.bounds and not column.bounds[0] <= number <= column.bounds[1]:
        raise Wrong(f"is outside {column.bounds[0]:,} to {column.bounds[1]:,}")
    kept = "" if column.kind == "integer" else fraction[: column.scale]
    return f"{whole}.{kept}" if kept else whole


def ready_shape(column: Column, *, with_fraction: bool) -> re.Pattern[str] | None:
    """Matches a column's values, joined by NUL, when all can go to the database as they are."""
    digits = len(str(column.bounds[1])) - 1 if column.bounds else 30 if column.digits is None else column.digits
    scale = 0 if column.kind == "integer" or not with_fraction else 30 if column.scale is None else column.scale
    sign = "" if column.bounds and column.bounds[0] == 0 else "-?"
    one = f"(?:{sign}[0-9]{{1,{digits}}}+" + (rf"(?:\.[0-9]{{1,{scale}}}+)?+)?+" if scale > 0 else ")?+")
    return re.compile(f"{one}(?:\0{one})*+") if digits > 0 else None
