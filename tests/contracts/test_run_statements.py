import pytest
from hypothesis import given
from hypothesis import strategies as st

from qjs_contracts.run_statements import RunStatement, parse_statement


@pytest.mark.parametrize(
    ("text", "program", "arguments"),
    [
        ("do certify", "certify", ()),
        ("DO Tidy.prg IN manager", "tidy", ()),
        ('Do letters in day WITH "A" ,"B"', "letters", ("A", "B")),
        ("do export with 645, 'LAST7DAYS' in autorun", "export", ("645", "LAST7DAYS")),
        ("do scan with \u201cX\u201d,\u2033a = 'b\u2032\"", "scan", ("X", "a = 'b\u2032")),
        (
            'do scan with "in, with", [it\'s "so"],, -1.5, .T., {^2027-03-01}',
            "scan",
            ("in, with", 'it\'s "so"', None, "-1.5", "true", "2027-03-01"),
        ),
        ('do scan with "a", ;\n  ""', "scan", ("a", "")),
        ("do scan with \"inlist(code, 'A', 'B')\", ${param:day}", "scan", ("inlist(code, 'A', 'B')", "${param:day}")),
    ],
)
def test_a_statement_is_read_as_it_is_typed_or_pasted(text, program, arguments):
    assert parse_statement(text) == RunStatement(program, arguments)


@pytest.mark.parametrize(
    ("text", "cause", "column"),
    [
        ("letters", "a run statement reads", 0),
        ('do letters "A"', "expected `with` or the end", 11),
        ('do letters with "A', "this quote is not closed", 16),
        ('do letters with "A" "B"', "a comma is missing", 19),
        ("do letters with date()", "an argument is text in quotes", 16),
    ],
)
def test_a_wrong_statement_is_pointed_at(text, cause, column):
    with pytest.raises(ValueError, match=cause) as caught:
        parse_statement(text)
    assert str(caught.value).splitlines()[-1].index("^") - 2 == column


@given(st.lists(st.text("ab ,'[]in;$", max_size=8), min_size=1, max_size=4))
def test_each_quoted_argument_stays_one_argument(arguments):
    assert parse_statement("do x with " + ", ".join(f'"{one}"' for one in arguments)).arguments == tuple(arguments)
