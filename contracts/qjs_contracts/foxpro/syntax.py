"""Reading expressions and templates: all that can be checked without the tables."""

import re
from collections.abc import Iterator
from functools import lru_cache

from qjs_contracts.foxpro.quotes import READINGS, straighten_quotes, with_plain_delimiters
from qjs_contracts.foxpro.tree import Call, Chain, Column, Expression, ExpressionError, Node, Prefixed, Template

__all__ = ["Expression", "ExpressionError", "Template", "columns_in", "parse", "parse_template", "straighten_quotes"]

LONGEST = 8192

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_TEMPLATE_TEXT = re.compile(r"(?:[^{}]|\{\{|\}\})*+")


@lru_cache(maxsize=8192)
def parse(text: str) -> Expression:
    _check_characters(text)
    return Expression(text, _read(text, 0, in_braces=False)[0])


@lru_cache(maxsize=4096)
def parse_template(text: str) -> Template:
    """Read a text with expressions in braces. A doubled brace outside them stands for one."""
    _check_characters(text)
    parts: list[str | Node] = []
    at = 0
    while at < len(text):
        if (plain := _TEMPLATE_TEXT.match(text, at)) and plain[0]:
            parts.append(plain[0].replace("{{", "{").replace("}}", "}"))
            at = plain.end()
        elif text[at] == "}":
            raise ExpressionError('this "}" closes nothing. Write "}}" for a brace.', text, at)
        else:
            field, end = _read(text, at + 1, in_braces=True)
            parts.append(field)
            at = end + 1
    return Template(text, tuple(parts))


def columns_in(parsed: Expression | Template) -> list[tuple[str | None, str]]:
    """Each (table, column) that is referred to, once, in lower case and in order of appearance."""
    roots = parsed.parts if isinstance(parsed, Template) else (parsed.root,)
    return list(dict.fromkeys((column.table, column.name) for root in roots for column in _columns(root)))


def _columns(node: Node | str) -> Iterator[Column]:
    if isinstance(node, Column):
        yield node
    elif isinstance(node, Call | Prefixed | Chain):
        for operand in node.operands:
            yield from _columns(operand)


def _check_characters(text: str) -> None:
    if len(text) > LONGEST:
        raise ExpressionError(f"this is longer than {LONGEST} characters.", text, LONGEST)
    if found := _UNSTORABLE.search(text):
        raise ExpressionError(f"the character U+{ord(found[0]):04X} cannot be used.", text, found.start())


def _read(text: str, start: int, *, in_braces: bool) -> tuple[Node, int]:
    """The expression that begins at `start`, and where it ends."""
    from qjs_contracts.foxpro.grammar import read  # builds the parser, which most commands never need

    errors = []
    for reading in READINGS:
        try:
            end = _closing_brace(text, start, reading) if in_braces else len(text)
            return read(with_plain_delimiters(text[start:end], reading), text, start), end
        except ExpressionError as error:
            errors.append(error)
    raise errors[0]


def _closing_brace(text: str, start: int, reading: str) -> int:
    found = re.compile(rf"(?:{reading}|\{{[^{{}}]*\}}|[^{{}}])*+\}}").match(text, start)
    if not found:
        raise ExpressionError('this "{" is never closed. Write "{{" for a brace.', text, start - 1)
    return found.end() - 1
