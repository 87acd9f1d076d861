"""Which events a subscriber gets: routing keys with RabbitMQ's wildcards."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from qjs_contracts.events import Event, binding_key, routing_key
from qjs_contracts.refusal import Refused, no_such

EVERY_EVENT = "#"
DEFAULT_MESSAGES, FEWEST_MESSAGES, MOST_MESSAGES = 100_000, 10, 10_000_000
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,49}")
_PATTERN = re.compile(r"(\*|#|[^\s.*#]+)(\.(\*|#|[^\s.*#]+)){0,3}")


def subscriber_name(given: str) -> str:
    if not _NAME.fullmatch(name := given.lower()):
        raise Refused(
            f'a subscriber cannot be called "{given[:80]}". Use up to 50 of a-z, 0-9, _ and -, with no sign first.'
        )
    return name


def _fits(pattern: Sequence[str], words: Sequence[str | None]) -> bool:
    """None stands for any word."""
    if not pattern:
        return not words
    if pattern[0] == "#":
        return any(_fits(pattern[1:], words[skipped:]) for skipped in range(len(words) + 1))
    return bool(words) and (words[0] is None or pattern[0] in ("*", words[0])) and _fits(pattern[1:], words[1:])


@lru_cache(maxsize=4096)
def is_wanted(patterns: tuple[str, ...], key: str) -> bool:
    """As a topic exchange decides it."""
    return any(_fits(pattern.split("."), key.split(".")) for pattern in patterns)


def events_matching(patterns: Iterable[str]) -> list[Event]:
    """Those that may match, on some machine or under some name."""
    split = [pattern.split(".") for pattern in patterns]
    stems = {event: routing_key(event, None).split(".") for event in Event}
    return [
        event for event, stem in stems.items() if any(_fits(one, stem) or _fits(one, [*stem, None]) for one in split)
    ]


def pattern_of(given: str) -> str:
    """From an event's type, such as JobFailed, or a routing key, such as `job.*.sched-1`.

    `job.failed` would match nothing, since a machine follows it, so it is taken to mean the type.
    """
    types = {name: event for event in Event for name in (event.lower(), routing_key(event, None))}
    pattern = given.lower()
    if event := types.get(pattern.removeprefix("qjs.")):
        return binding_key(event)
    if pattern.isalpha():
        raise Refused(no_such("event", given[:80], Event))
    if len(pattern.encode(errors="replace")) > 255 or not pattern.isprintable() or not _PATTERN.fullmatch(pattern):
        raise Refused(f'"{given[:80]}" is not a routing key. Give one such as job.failed.*, *.*.sched-1 or account.#')
    # Almost every key has three words, so `job.*` is a slip, although it would fit a key of two.
    matching = events_matching([pattern])
    if not matching or (pattern.count(".") == 1 and "#" not in pattern and pattern.startswith(("job.", "account."))):
        raise Refused(f'no event has a routing key like "{given}". A * stands for one word, and a # for any number.')
    return pattern
