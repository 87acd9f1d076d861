import pickle
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qjs_contracts.foxpro.syntax import ExpressionError, columns_in, parse, parse_template, straighten_quotes

WORDS = "( ) , + - * / ^ $ = # ! . .and. or not .t. null { } {^2025-02-30} {} [ ] ' \" \u2019 1 0x1 1e9999 a.b iif subs"


def refusal(text, read=parse):
    with pytest.raises(ExpressionError) as refused:
        read(text)
    return refused.value


@settings(max_examples=500)
@given(st.text(st.characters()) | st.lists(st.sampled_from([*WORDS.split(), " ", "\n", "\0"])).map("".join))
def test_any_text_is_either_parsed_or_refused(text):
    for read in (parse, parse_template):
        with suppress(ExpressionError):
            read(text)


def test_an_error_gives_its_cause_and_points_at_the_place():
    assert str(refusal("1 +\n2 + emty(x)\n+ 3")) == (
        'no function is called "emty". Did you mean "empty"?\n  2 + emty(x)\n      ^'
    )


def test_an_error_can_be_sent_to_another_process():
    error = refusal("1 +")
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


@pytest.mark.parametrize(
    ("text", "cause", "at"),
    [
        ("", "a value is missing", 0),
        ("a and ", "a value is missing", 5),
        ("(a + 1", '")" is missing', 6),
        ("a b", '"b" was not expected', 2),
        ("a = 'open", "never closed", 4),
        ("1 + left('a')", "takes 2 arguments, not 1", 4),
        ("date(2025, 1)", "a year, a month and a day", 0),
        ("getw('a b')", "getwordcount or getwordnum", 0),
        ("upp('a')", "no function is called", 0),
        ("a < {^2025-02-29}", "no such date", 4),
        ("a < {1/2/25}", "write a date as", 4),
        ("1e999", "out of range", 0),
        ("&filter", "macros", 0),
        ("'a\0'", "U+0000", 2),
    ],
)
def test_a_mistake_is_named(text, cause, at):
    error = refusal(text)
    assert cause in error.cause
    assert error.at == at


@pytest.mark.parametrize(
    ("text", "cause"),
    [("1+" * 5000 + "1", "longer than"), ("abs(" * 1500 + "1" + ")" * 1500, "nested"), ("!" * 8000 + "a", "nested")],
    ids=["long", "calls", "prefixes"],
)
def test_length_and_nesting_are_limited_with_a_short_message(text, cause):
    message = str(refusal(text))
    assert cause in message
    assert len(message) < 400


@pytest.mark.parametrize(
    ("text", "strings"),
    [
        ("\u2018a\u2019 + \u201cb\u201d", ["a", "b"]),
        ("'a\u2032 + 'b\u2032", ["a", "b"]),
        ("'O\u2019Hara' + 'the boys\u2019 '", ["O\u2019Hara", "the boys\u2019 "]),
        ("\u2018O\u2019Hara\u2019 + [\u201cx\u201d]", ["O\u2019Hara", "\u201cx\u201d"]),
        ('"O\u2019Hara" + \'b\u2032', ["O\u2019Hara", "b"]),
    ],
)
def test_pasted_quotes_delimit_strings_and_apostrophes_are_kept(text, strings):
    assert [operand.value for operand in parse(text).root.operands] == strings


def test_quotes_can_be_straightened_throughout():
    assert straighten_quotes("\u201ca = \u2018b\u2032\u2033") == "\"a = 'b'\""


def test_each_column_is_listed_once_in_lower_case():
    assert columns_in(parse("Debt.A>1.and.b.or.DEBT->a<len(notes)")) == [("debt", "a"), (None, "b"), (None, "notes")]
    assert columns_in(parse_template("{{x}} {d.y - {^2025-01-01}} {'}' + z}")) == [("d", "y"), (None, "z")]


@pytest.mark.parametrize(("text", "at"), [("Dear {name", 5), ("a } b", 2), ("Owes {1 +} now", 9), ("{}", 1)])
def test_a_mistake_in_a_template_is_placed_in_the_whole_text(text, at):
    assert refusal(text, parse_template).at == at


def test_reading_needs_no_sqlalchemy_and_loads_the_parser_on_first_use():
    script = (
        "import sys; from qjs_contracts.foxpro.syntax import parse; assert 'lark' not in sys.modules;"
        "parse('1'); assert 'sqlalchemy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
