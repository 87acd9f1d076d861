"""`do PROGRAM [in MODULE] [with ARGUMENTS]`, as it is typed or pasted out of a manual."""

import re
from dataclasses import dataclass

_LONGEST = 100_000
_DOUBLE, _SINGLE = '"\u201c\u201d\u201e\u2033', "'\u2018\u2019\u2032"
_PROGRAM = re.compile(r"\s*do\s+(\w[\w.-]*)", re.IGNORECASE)
_MODULE = re.compile(r"\s*\bin\s+[\w.\\/:-]+", re.IGNORECASE)
_WITH = re.compile(r"\s+with\b\s*", re.IGNORECASE)
_COMMA = re.compile(r"\s*,\s*")
_BARE = re.compile(r"[-+]?\d+(\.\d+)?(?!\w)|\.[tfyn]\.|\{\^[\d/.-]+\}|\$\{\w+:[^}]+\}", re.IGNORECASE)
_LOGICAL = {".t.": "true", ".y.": "true", ".f.": "false", ".n.": "false"}
_AFTER_ARGUMENT = r"(?=\s*(?:,|$|in\s))"


@dataclass(frozen=True, slots=True)
class RunStatement:
    program: str
    arguments: tuple[str | None, ...]
    """Each is plain text. None stands where an argument was left out."""


def _refusal(text: str, place: int, cause: str) -> ValueError:
    start = max(place - 60, 0)
    return ValueError(f"{cause}\n  {' '.join(text[start : place + 40].splitlines())}\n  {' ' * (place - start)}^")


def _argument(text: str, place: int) -> tuple[str | None, int]:
    opening = text[place : place + 1]
    if opening in ("", ","):
        return None, place
    if bare := _BARE.match(text, place):
        return _LOGICAL.get(bare[0].lower(), bare[0].strip("{^}") if opening == "{" else bare[0]), bare.end()
    closings = next((marks for marks in (_DOUBLE, _SINGLE) if opening in marks), r"\]" if opening == "[" else None)
    if closings is None:
        raise _refusal(text, place, "an argument is text in quotes, a number, .t., .f. or a date such as {^2027-03-01}")
    # A word processor curls some quotes and not others, so any of the family may close what one of it has opened.
    closing = re.compile(f"[{closings}]{_AFTER_ARGUMENT}", re.IGNORECASE).search(text, place + 1)
    if closing is None:
        raise _refusal(text, place, "this quote is not closed before a comma or the end")
    value = text[place + 1 : closing.start()]
    if opening in "\"'" and opening in value:
        raise _refusal(
            text, place + 1 + value.index(opening) + 1, "a comma is missing, or a quote is inside its own kind"
        )
    return value, closing.end()


def parse_statement(given: str) -> RunStatement:
    if len(given) > _LONGEST:
        raise ValueError("a run statement may have 100,000 characters at most")
    text = re.sub(r";[ \t]*\r?\n", " ", given).strip()  # FoxPro continues a line with a semicolon
    program = _PROGRAM.match(text)
    if program is None:
        raise _refusal(text, 0, "a run statement reads: do PROGRAM [in MODULE] [with ARGUMENTS]")
    module = _MODULE.match(text, program.end())
    place, arguments = (module or program).end(), []
    more = _WITH.match(text, place)
    while more:
        argument, place = _argument(text, more.end())
        arguments.append(argument)
        more = _COMMA.match(text, place)
    if not module and (module := _MODULE.match(text, place)):
        place = module.end()
    if rest := text[place:].lstrip():
        raise _refusal(text, len(text) - len(rest), f"expected {'a comma' if arguments else '`with`'} or the end here")
    return RunStatement(re.sub(r"\.(prg|fxp)$", "", program[1].lower()), tuple(arguments))
