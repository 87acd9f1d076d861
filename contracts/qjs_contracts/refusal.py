"""Saying no to an input: where, what, and the way out."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

MOST_PROBLEMS = 20
_MOST_COMPARED = 100  # difflib takes seconds over 100,000 names, so of more than these it gets the likeliest


class Placed(str):
    """A problem in a definition, which also knows its keys, so that a form can show it under its field."""

    path: Sequence[str | int]
    cause: str


class Refused(Exception):
    """The input was not accepted, and nothing was changed."""

    def __init__(self, *problems: str) -> None:
        self.problems = problems[:MOST_PROBLEMS]
        shown = list(self.problems)
        if len(problems) > MOST_PROBLEMS:
            shown.append("... and more.")
        super().__init__("\n".join(shown))


class Unknown(Refused):
    """The input names something that does not exist."""

    def __init__(self, kind: str, name: str, known: Iterable[str] = ()) -> None:
        super().__init__(no_such(kind, name, known))


class Forbidden(Refused):
    """The caller's role does not allow this."""


class Conflict(Refused):
    """Someone else has changed the same thing."""


class TooMany(Refused):
    """The same request may be taken later."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, with a leading space; empty when none is near."""
    by_key = {word.casefold(): word for word in known}
    keys: Iterable[str] = by_key
    if len(by_key) > _MOST_COMPARED:
        from rapidfuzz import fuzz, process

        keys = [
            key for key, *_ in process.extract(name.casefold(), list(by_key), scorer=fuzz.ratio, limit=_MOST_COMPARED)
        ]
    near = get_close_matches(name.casefold(), keys, n=1)
    return f' Did you mean "{by_key[near[0]]}"?' if near else ""


def no_such(kind: str, name: str, known: Iterable[str] = ()) -> str:
    return f'no {kind} is called "{name}".{did_you_mean(name, known)}'
