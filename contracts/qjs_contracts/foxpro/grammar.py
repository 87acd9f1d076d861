"""The grammar, and turning text into a tree by it."""

import re
from decimal import Decimal

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from qjs_contracts.foxpro.literals import read_date, read_number
from qjs_contracts.foxpro.quotes import straighten_quotes
from qjs_contracts.foxpro.signatures import signature
from qjs_contracts.foxpro.tree import (
    Call,
    Chain,
    Column,
    ExpressionError,
    FoxType,
    Literal,
    Node,
    Operator,
    Prefixed,
    placed,
)
from qjs_contracts.refusal import Refused

DEEPEST = 64

_PARSER = Lark(
    r"""
    ?start: either
    ?either: both (OR both)*
    ?both: denial (AND denial)*
    ?denial: NOT denial -> prefixed | comparison
    ?comparison: sum ((COMPARE | DOLLAR) sum)*
    ?sum: product (SIGN product)*
    ?product: power (TIMES power)*
    ?power: signed (RAISE signed)*
    ?signed: SIGN signed -> prefixed | atom
    ?atom: NUMBER | currency | STRING | DATE | LOGICAL | NULL | NAME | call | "(" either ")"
    currency: DOLLAR NUMBER
    call: NAME "(" (either ("," either)*)? ")"

    OR.2: /\.or\.|or\b/i
    AND.2: /\.and\.|and\b/i
    NOT.2: /\.not\.|not\b|!(?!=)/i
    LOGICAL.2: /\.[tfyn]\./i
    NULL.2: /\.null\.|null\b/i
    COMPARE: /==|<>|!=|<=|>=|=<|=>|[=#<>]/
    DOLLAR: "$"
    SIGN: /[-+]/
    RAISE.2: /\*\*|\^/
    TIMES: /[*\/%]/
    NUMBER: /0x[0-9a-f]+|([0-9]+(\.(?!(and|or)\.)[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]{1,4})?/i
    STRING: /'[^']*'|"[^"]*"|\[[^\]]*\]/
    DATE: /\{[^{}]*\}/
    NAME: /[^\W\d]\w*((\.(?!(and|or)\.)|->)[^\W\d]\w*)?/i

    %ignore /\s+|;[ \t\r]*\n|&&[^\n]*/
    """,
    parser="lalr",
    lexer="basic",
)

_SPELLINGS = {"!": "not", "!=": "<>", "#": "<>", "=<": "<=", "=>": ">=", "**": "^"}


def read(source: str, text: str, offset: int) -> Node:
    """Parse `source`, which stands for the part of `text` that starts at `offset`."""
    try:
        return _Reader(text, offset).node(_PARSER.parse(source), 1)
    except UnexpectedCharacters as error:
        at, cause = error.pos_in_stream or 0, _stray(error.char)
    except UnexpectedToken as error:
        if error.token.type != "$END":
            at, cause = error.token.start_pos or 0, f'"{error.token[:30]}" was not expected here.'
        elif "NAME" in error.expected:
            at, cause = len(source.rstrip()), "a value is missing here."
        else:
            at, cause = len(source.rstrip()), 'a ")" is missing here.'
    raise ExpressionError(cause, text, offset + at)


def _stray(character: str) -> str:
    if straighten_quotes(character) in "'\"[":
        return "this string is never closed."
    if character == "{":
        return "this date is never closed."
    if character == "&":
        return "macros (&name) are not supported."
    return f'"{character}" was not expected here.'


class _Reader:
    def __init__(self, text: str, offset: int) -> None:
        self.text, self.offset = text, offset

    def node(self, parsed: Tree[Token] | Token, depth: int) -> Node:
        at = self._start(parsed)
        with placed(self.text, at):
            if depth > DEEPEST:
                raise Refused(f"the expression is nested more than {DEEPEST} deep.")
            if isinstance(parsed, Token):
                return _leaf(parsed, at)
            first, *rest = parsed.children
            if parsed.data == "currency":
                return Literal(at, FoxType.N, read_number(str(rest[0])))
            if parsed.data == "call":
                function = signature(str(first))
                function.check_count(len(rest))
                return Call(at, function.name, tuple(self.node(each, depth + 1) for each in rest))
        if parsed.data == "prefixed":
            operand = self.node(rest[0], depth + 1)
            if first == "-" and isinstance(operand, Literal) and isinstance(operand.value, Decimal):
                return Literal(at, FoxType.N, operand.value.copy_negate())
            return Prefixed(at, _symbol(first), (operand,))
        operators = tuple(Operator(self._start(each), _symbol(each)) for each in rest[::2])
        return Chain(at, operators, tuple(self.node(each, depth + 1) for each in parsed.children[::2]))

    def _start(self, parsed: Tree[Token] | Token) -> int:
        while isinstance(parsed, Tree):
            parsed = parsed.children[0]
        return self.offset + (parsed.start_pos or 0)


def _symbol(written: object) -> str:
    symbol = str(written).strip(".").lower()
    return _SPELLINGS.get(symbol, symbol)


def _leaf(token: Token, at: int) -> Node:
    match token.type:
        case "NUMBER":
            return Literal(at, FoxType.N, read_number(str(token)))
        case "STRING":
            return Literal(at, FoxType.C, token[1:-1])
        case "DATE":
            return Literal(at, *read_date(token))
        case "LOGICAL":
            return Literal(at, FoxType.L, token[1] in "tTyY")
        case "NULL":
            return Literal(at, FoxType.NULL, None)
    *table, name = re.split(r"\.|->", token.lower())
    return Column(at, table[0] if table else None, name)
