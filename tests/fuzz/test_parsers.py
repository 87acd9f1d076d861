import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz import parsers
from tests.fuzz.parsers import PARSERS


@st.composite
def near(draw, samples):
    """A text that the parser takes, with a few of its words dropped, repeated or replaced."""
    words = re.findall(r"\w+|\W", draw(st.sampled_from(samples)))
    others = st.sampled_from(re.findall(r"\w+|\W", " ".join(samples))) | st.text(max_size=2) | st.integers().map(str)
    for _ in range(draw(st.integers(0, 4))):
        at = draw(st.integers(0, len(words)))
        words[at : at + draw(st.integers(0, 3))] = draw(st.lists(others, max_size=3))
    return "".join(words)


@pytest.mark.parametrize("check", PARSERS, ids=lambda check: check.__name__)
@settings(max_examples=150)
@given(data=st.data())
def test_any_text_is_refused_in_words_or_read_into_something_usable(check, data):
    check(data.draw(near(PARSERS[check])))


@pytest.mark.parametrize(
    ("check", "text"),
    [
        (parsers.recipients, "'Lee, .example Ann','"),
        (parsers.recipients, "A\x85Bcc: x <zoe@example.com>"),
        (parsers.recipients, "A\u2028B <zoe@example.com>"),
        (parsers.recipients, "=?utf-8?q?Zo=C3=AB ?= <zoe@example.com>"),
        (parsers.crontab, "A=${secret:\ud800}\n@daily a"),
        (parsers.duration, "1h"),
        (parsers.file_name, "logs/\ue0000\ue001${param:a}\ue0007\ue001"),
    ],
    ids=lambda part: getattr(part, "__name__", ""),
)
def test_so_are_texts_that_are_hard_to_come_upon(check, text):
    check(text)
