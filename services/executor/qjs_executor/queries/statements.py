"""Reading SQL as far as its database does to find where a statement ends, and where :NAME is a parameter."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from qjs_contracts.refusal import Refused, no_such
from qjs_executor.databases import Database, Dialect
from qjs_executor.site import StepFailed

_PLAIN_QUOTES = r"""'[^']*+'|"[^"]*+\""""
_QUOTED = {
    "postgresql": rf"[eE]'(?:[^'\\]++|\\.|'')*+'|{_PLAIN_QUOTES}|(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag)",
    "mariadb": r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+"|`[^`]*+`""",
    "sqlite": rf"{_PLAIN_QUOTES}|`[^`]*+`|\[[^\]]*+\]",
}
_DELIMITER = re.compile(r"delimiter[ \t]+(\S+)", re.IGNORECASE)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_ROUTINE = re.compile(r"create (or replace )?(function|procedure) ")
_TRIGGER = re.compile(r"create (temp |temporary )?trigger ")


@dataclass
class Statement:
    line: int
    parts: list[str] = field(default_factory=list)
    """SQL and the names of parameters, by turns."""
    words: str = ""
    """Its keywords and bare names in lower case, each followed by a space."""

    @property
    def names(self) -> list[str]:
        return [name.lower() for name in self.parts[1::2]]

    @property
    def opening(self) -> str:
        text = " ".join("".join(f":{part}" if at % 2 else part for at, part in enumerate(self.parts))[:400].split())
        return text if len(text) <= 70 else f"{text[:70]}..."

    def check(self, values: Mapping[str, Any]) -> None:
        for name in self.names:
            if name not in values:
                hint = " Give the step a range." if name.endswith("_date") else ""
                raise Refused(no_such("parameter", name, values) + hint)

    def bound(self, database: Database, values: Mapping[str, Any]) -> tuple[str, list[Any] | None]:
        """What to give the driver's `execute`. For the servers the driver quotes the values, as COPY and DDL bind none."""
        self.check(values)
        parts, given = self.parts.copy(), [values[name] for name in self.names]
        if database.dialect == "sqlite":
            parts[1::2] = "?" * len(given)
            return "".join(parts), list(map(_for_sqlite, given))
        if database.dialect == "mariadb":
            parts[1::2] = [f" {database.connection.cursor().mogrify('%s', [value])} " for value in given]
        else:
            from psycopg.sql import quote

            parts[1::2] = [f"({quote(value, database.connection)})" for value in given]
        return "".join(parts), None


def _for_sqlite(value: Any) -> Any:
    if value is None or isinstance(value, int | str):
        return value
    return str(value) if hasattr(value, "isoformat") else float(value)


@lru_cache
def _tokens(dialect: Dialect, backslashes: bool, delimiter: str) -> re.Pattern[str]:
    quoted = _QUOTED[dialect] if backslashes else rf"{_PLAIN_QUOTES}|`[^`]*+`"
    comment = r"(?:--(?=\s|$)|#)[^\n]*" if dialect == "mariadb" else r"--[^\n]*"
    word = r"[\w$]*" if dialect == "postgresql" else r"\w*"
    return re.compile(
        rf"(?P<blank>\s+|{comment})|(?P<end>{re.escape(delimiter)})|(?P<comment>/\*)|(?P<quoted>{quoted})"
        rf"""|(?P<word>\w{word})|::|(?<![\w\])]):(?P<name>[A-Za-z_]\w*)|(?P<unclosed>['"]|\$\$)|.""",
        re.DOTALL,
    )


def _comment_end(text: str, start: int, nests: bool) -> int | None:
    depth = 1
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += -1 if mark[0] == "*/" else nests
        if not depth:
            return mark.end()
    return None


def _is_inside_a_body(dialect: Dialect, words: list[str], brackets: int) -> bool:
    """Whether a semicolon here belongs to the statement. MariaDB's bodies need DELIMITER, as they do in its own client."""
    opening = " ".join(words[:5]) + " "
    if dialect == "mariadb" or not opening.startswith("create "):
        return False
    if (_TRIGGER if dialect == "sqlite" else _ROUTINE).match(opening):
        return "begin" in words and words.count("begin") + words.count("case") > words.count("end")
    return brackets > 0


def statements(text: str, database: Database) -> Iterator[Statement]:
    dialect, delimiter = database.dialect, ";"
    backslashes = dialect != "mariadb" or not database.connection.server_status & 512  # NO_BACKSLASH_ESCAPES
    current: Statement | None = None
    words: list[str] = []
    place = start = counted = brackets = 0
    line = 1
    while token := _tokens(dialect, backslashes, delimiter).match(text, place):
        kind, at, place = token.lastgroup, token.start(), token.end()
        if kind == "comment":
            place = _comment_end(text, place, dialect == "postgresql") or 0
            if place and not (dialect == "mariadb" and text.startswith(("/*!", "/*M!"), at)):  # those are code
                continue
        if kind == "unclosed" or not place:
            line += text.count("\n", counted, at)
            raise StepFailed(f"line {line}: this {token[0]} is never closed", line)
        if kind == "blank" or (kind == "end" and current is None):
            continue
        if current is None:
            if dialect == "mariadb" and (change := _DELIMITER.match(text, at)):
                delimiter, place = change[1], change.end()
                continue
            line, counted = line + text.count("\n", counted, at), at
            current, words, start, brackets = Statement(line), [], at, 0
        if kind == "word":
            words.append(token[0].lower())
        elif kind == "comment":
            words += re.findall(r"[a-z_]+", text[at:place].lower().removeprefix("/*m"))
        elif kind == "name":
            current.parts += [text[start:at], token["name"]]
            start = place
        elif kind is None:
            brackets += (token[0] == "(") - (token[0] == ")")
        elif kind == "end" and not _is_inside_a_body(dialect, words, brackets):
            yield Statement(current.line, [*current.parts, text[start:at]], " ".join(words) + " ")
            current = None
    if current:
        yield Statement(current.line, [*current.parts, text[start:]], " ".join(words) + " ")
