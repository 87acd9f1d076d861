"""Quotes as they arrive when an expression is pasted from a manual or a word processor."""

import re

_SINGLE = "\u2018\u2019\u201a\u201b\u2032\u2035"
_DOUBLE = "\u201c\u201d\u201e\u201f\u2033\u2036"
_PLAIN = str.maketrans(dict.fromkeys(_SINGLE, "'") | dict.fromkeys(_DOUBLE, '"'))


def straighten_quotes(text: str) -> str:
    """Turn every curly quote and prime into a plain quote."""
    return text.translate(_PLAIN)


def _strings(*, plain_closes_plain: bool) -> str:
    forms = [r"\[[^\]]*\]"]
    for plain, curly in (("'", _SINGLE), ('"', _DOUBLE)):
        if plain_closes_plain:
            forms.append(f"{plain}[^{plain}]*{plain}")
        # A curly quote with a letter after it is an apostrophe.
        forms.append(rf"[{plain}{curly}][^{plain}]*?(?:{plain}|[{curly}](?!\w))")
    return "|".join(forms)


# Patterns for a string, to be tried in turn. Only where the text makes no sense otherwise may a curly quote close a
# string that a plain one opened.
READINGS = (_strings(plain_closes_plain=True), _strings(plain_closes_plain=False))


def with_plain_delimiters(text: str, reading: str) -> str:
    """The text with plain quotes round its strings, their contents and every offset unchanged."""

    def delimited(string: re.Match[str]) -> str:
        return straighten_quotes(string[0][0]) + string[0][1:-1] + straighten_quotes(string[0][-1])

    return re.sub(reading, delimited, text)
