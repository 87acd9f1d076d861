"""Letter case and character codes, which must not follow the database's locale."""

from qjs_contracts.foxpro.fragments import Sql, bound, sql
from qjs_contracts.foxpro.values import Value, within

_CAPITALS = "".join(chr(code) for code in range(0xC0, 0xDF) if chr(code).isalpha())
_SMALL = _CAPITALS.lower()

CLASSES = {
    "isalpha": f"^[A-Za-z{_CAPITALS}{_SMALL}\xdf\xff]",
    "isupper": f"^[A-Z{_CAPITALS}]",
    "islower": f"^[a-z{_SMALL}\xdf\xff]",
    "isdigit": "^[0-9]",
}

# Windows-1252 departs from Unicode only at these codes.
_WINDOWS_CODES = bytes(code for code in range(128, 160) if bytes([code]).decode("cp1252", "ignore"))
_CODES = f"decode('{_WINDOWS_CODES.hex()}', 'hex')"
_WINDOWS_SIGNS = f"convert_from({_CODES}, 'WIN1252')"


def _recased(function: str, text: Sql, accented: str, into: str) -> Sql:
    # translate() is slow, so plain text is spared it.
    template = (
        f"{function}(CASE WHEN {{text}} ~ '[^ -~]' THEN translate({{text}}, {{accented}}, {{into}}) "
        'ELSE {text} END COLLATE "C")'
    )
    return sql(template, text=text, accented=bound(accented), into=bound(into))


def upper(text: Sql) -> Sql:
    return _recased("upper", text, _SMALL, _CAPITALS)


def lower(text: Sql) -> Sql:
    return _recased("lower", text, _CAPITALS, _SMALL)


def proper(text: Sql) -> Sql:
    """Only a space starts a word, whereas initcap() starts one after any punctuation."""
    return sql(
        "SELECT coalesce(string_agg({initial} || substr(_word, 2), ' ' ORDER BY _place), '') "
        "FROM string_to_table({small}, ' ') WITH ORDINALITY AS _words(_word, _place)",
        initial=upper(sql("left(_word, 1)")),
        small=lower(text),
    )


def starts_in(letters: str, text: Value) -> Sql:
    return sql("{text} ~ {letters}", text=text.sql, letters=bound(letters))


def character(code: Value) -> Sql:
    checked = within(code, 1, 255, "the code in chr()")
    if code.number is not None and code.number < 128:
        return sql("chr({code})", code=checked)
    place = f"position(set_byte(decode('00', 'hex'), 0, {{code}}) IN {_CODES})"
    template = f"CASE WHEN {place} = 0 THEN chr({{code}}) ELSE substr({_WINDOWS_SIGNS}, {place}, 1) END"
    return sql(template, code=checked)


def code_of(text: Value) -> Sql:
    place = f"strpos({_WINDOWS_SIGNS}, left({{text}}, 1))"
    return sql(
        "CASE WHEN ascii({text}) < 256 THEN ascii({text}) "
        f"WHEN {place} = 0 THEN ascii({{text}}) ELSE get_byte({_CODES}, {place} - 1) END::numeric",
        text=text.sql,
    )
