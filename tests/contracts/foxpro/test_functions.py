import re
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy.exc import DBAPIError

from qjs_contracts.foxpro.functions import builders
from qjs_contracts.foxpro.signatures import SIGNATURES
from qjs_contracts.foxpro.syntax import ExpressionError

BLANK = ""


def check(books, expected, **options):
    assert {text: books.value(text, **options) for text in expected} == expected


def test_every_function_is_built_and_documented(books):
    manual = (Path(__file__).parents[3] / "docs" / "expressions.md").read_text()
    assert set(builders(books.scope())) == set(SIGNATURES)
    assert set(SIGNATURES) <= set(re.findall(r"`(\w+)[(`]", manual))


def test_arithmetic_is_decimal_and_has_foxpros_precedence(books):
    expected = {
        "7 / 2": 3.5,
        "0.1 + 0.2 = 0.3": True,
        "int(1 / 3 * 3)": 1,
        "-3 ^ 2": 9,
        "2 ** 3 ** 2": 64,
        "2 ^ -1 - -1": 1.5,
        "11 % 4 * 2": 6,
        "mod(8, -3)": -1,
        "5.5 % 2": 1.5,
        "0x1F + $1.50 + 1e2": 132.5,
        "round(2.5, 0) + round(-2.5, 0) + round(1549, -2)": 1500,
        "int(-2.7) + ceiling(2.1) + floor(-2.1) + sign(-4)": -3,
        "sqrt(2.25) + log10(1000) + log(1) + exp(0)": 5.5,
        "1 + ;\n 2 && a remark": 3,
    }
    check(books, expected)


def test_text_is_cut_and_padded_without_errors_out_of_range(books):
    expected = {
        "substr('ledger', 0) + substr('ledger', 99, 2) + substr('ledger', 2, -1)": "",
        "substr('ledger', 2.9, 1e30)": "edger",
        "right('ledger', -2) + right('ledger', 3) + left('ledger', 1)": "gerl",
        "stuff('ledger', 2, 3, 'i') + stuff('ab', 9, 1, 'c')": "lierabc",
        "padl(42, 5, '0x') + padr('ledger', 3) + padc('a', 4, '*')": "00042led*a**",
        "padl({^2025-03-04}, 11) + padr('a', -1)": " 03/04/2025",
        "replicate('ab', 2) + replicate('', 5) + replicate('a', -1) + space(-1)": "abab",
        "'a  ' - 'b ' + '|'": "ab   |",
    }
    check(books, expected)


def test_text_is_searched_and_replaced_with_all_options(books):
    expected = {
        "at('', 'abc') + rat('', 'abc') + occurs('', 'abc') + at('a', 'abc', 2) + at('a', 'a', 0)": 0,
        "'' $ 'abc'": False,
        "atc('É.', 'café.')": 4,
        "strtran('a.b.c.d', '.', '\\1', 2)": "a.b\\1c\\1d",
        "strtran('Fee FEE fee fEe', 'fee', 'cOst', 1, -1, 3)": "Cost COST cost cOst",
        "strtran('Fee fee', 'FEE', 'x', 2, 1, calls - 6)": "Fee x",
        "strtran('', 'a', 'b', 1) + strtran('abc', '', 'b', 1)": "abc",
        "chrtran('(555) 01', '() ', '')": "55501",
        "ltrim('00.70', '0', '.') + rtrim('aXyxY', 1, 'xy') + alltrim(' *a* ', 0, '*')": "70a *a* ",
        "like('5%_*', '5%_ off') and not like('5%', '50') and like('!?\\', '!a\\')": True,
        "getwordcount('  one  two ') + getwordcount('') + getwordcount('a-b', '')": 3,
        "getwordnum('a]b-c', 3, '-]') + getwordnum('a', 2)": "c",
    }
    check(books, expected)


@settings(max_examples=60)
@given(st.text("ab.\\é", min_size=1, max_size=2), st.text("ab.\\é", max_size=9), st.integers(1, 3))
def test_occurrences_are_counted_from_either_end_and_may_overlap(books, sought, text, n):
    places = [index + 1 for index in range(len(text)) if text.startswith(sought, index)]
    nth, nth_last = ([*each, 0, 0, 0][n - 1] for each in (places, places[::-1]))
    given = f"'{sought}', '{text}'"
    found = books.value(f"at({given}, {n}) * 10000 + rat({given}, {n}) * 100 + occurs({given})")
    assert found == nth * 10000 + nth_last * 100 + len(places)
    assert books.value(f"strtran('{text}', '{sought}', '#', 1, {n})") == text.replace(sought, "#", n)


def test_case_and_codes_are_those_of_western_windows(books):
    expected = {
        "upper('peña') + lower('ÉI')": "PEÑAéi",
        "proper('o`NEIL-ray  éT')": "O`neil-ray  Ét",
        "chr(66) + chr(128) + chr(233) + chr(calls + 58)": "B€éA",
        "asc('€') + asc('') + asc('AB')": 193,
        "isalpha('é1') and isdigit('1a') and isupper('Ab') and islower('aB') and !isalpha('')": True,
    }
    check(books, expected)


def test_numbers_turn_to_text_and_back(books):
    expected = {
        "str(41.5)": "        42",
        "str(-123.456, 6, 2)": "-123.5",
        "str(99.96, 4, 2)": " 100",
        "str(1234.5, 3, 1)": "***",
        "val('rubbish') + val('') + val('-') + val('.')": 0,
        "val(' -.5x') + val('1,200') + val('2e') + val('3.')": 5.5,
    }
    check(books, expected)


def test_transform_follows_its_picture(books):
    expected = {
        "transform(balance) + transform(7.00) + transform(10 / 3)": "1250.5073.33",
        "transform(balance, '999,999.99')": "  1,250.50",
        "transform(-250.456, '99,999.99')": "  -250.46",
        "transform(balance, '999.99')": "***.**",
        "transform(0.5, '.99') + transform(0.5, '9.9')": ".500.5",
        "transform(31.2, '$$$,$$$.99')": "    $31.20",
        "transform(31.2, '$999.99')": "$ 31.20",
        "transform(balance, '@$ 99,999.99')": "$1,250.50",
        "transform(-4, '@L 9999') + transform(4, '**9')": "-004**4",
        "transform(-4, '@( 999') + transform(-4, '@X 9') + transform(4, '@C')": " (4)4 DB4 CR",
        "transform(0, '@Z 99') + transform(4, '@B 99') + transform(' a ', '@T')": "  4 a",
        "transform(255, '@0') + transform(1500, '@^ 9.99')": "0x000000FF1.50E+03",
        "transform('5550100199', '@R (999) 999-9999')": "(555) 010-0199",
        "transform(123456789, '999-99-9999')": "123-45-6789",
        "transform('abcd', '!X-')": "Ab-",
        "transform(.f.) + transform(.t., 'Y') + transform(.null.)": ".F.Y.NULL.",
        "transform(lwork, '@E') + transform(lwork, '@YL')": "10/01/2025Friday, January 10, 2025",
    }
    check(books, expected)


def test_the_clock_is_that_of_the_scope(books):
    check(books, {"date()": "2025-06-18", "datetime()": "2025-06-18T14:05:09", "time()": "14:05:09", "seco()": 50709})


def test_dates_are_american_with_the_century(books):
    expected = {
        "{^2025-1-2 1:05 pm} + 61": "2025-01-02T13:06:01",
        "{^2025/01/02,}": "2025-01-02T00:00:00",
        "3 + {01/30/2025}": "2025-02-02",
        "date() - lwork": 159,
        "ctod('2/3/2021 10:00')": "2021-02-03",
        "dtos(ctod('2-3-74')) + dtos(ctod('2.3.75')) + dtos(ctod('^2021-02-03'))": "207402031975020320210203",
        "ctot('2/3/2021 12:07 am')": "2021-02-03T00:07:00",
        "ctot('2021-02-03T16:07:08')": "2021-02-03T16:07:08",
        "ctot('4:07 PM')": "1899-12-30T16:07:00",
        "ttoc(seen) + ttoc(seen, 2) + dtoc(seen, 1)": "01/10/2025 08:30:00 AM08:30:00 AM20250110",
        "dmy(lwork) + mdy(lwork) + cdow(lwork) + cmonth(lwork)": "10 January 2025January 10, 2025FridayJanuary",
        "gomonth({^2024-03-31}, -1)": "2024-02-29",
        "dow(lwork) * 10 + dow(lwork, 6)": 61,
        "quarter(lwork) * 10 + quarter(lwork, 7)": 13,
        "week({^2022-01-02}) * 100 + week({^2022-01-01}, 3)": 252,
        "hour(seen) * 100 + minute(seen) + sec(seen)": 830,
        "datetime(year(lwork), month(lwork), 1, calls)": "2025-01-01T07:00:00",
        "dtot(lwork) < seen and ttod(seen) = lwork and lwork < seen": True,
    }
    check(books, expected)


@settings(max_examples=30)
@given(st.dates(date(1800, 1, 1), date(2200, 1, 1)))
def test_a_date_survives_text_and_has_its_iso_week(books, day):
    assert books.value(f"week(ctod(dtoc({{^{day}}})), 2, 2)") == day.isocalendar().week


def test_what_is_no_date_is_a_blank_and_stays_one(books):
    blanks = ["ctod('soon')", "ctod('13/01/2025')", "ctod('1/1/0000')", "ctot('1/1/2025 25:00')", "date(2025, 2, 30)"]
    blanks += ["{} + 5", "{/:}", "gomonth({}, 1)", "gomonth(date(), 1e9)", "{^9999-12-31} + 1", "cdow({})"]
    check(books, dict.fromkeys(blanks, BLANK))
    expected = {"dtoc({}) + dtos({})": "  /  /    " + " " * 8, "year({}) + dow({}) + week({}) + (date() - {})": 0}
    check(books, expected)
    assert books.value("date(year(lwork), month(lwork), 1)", account=3) == BLANK


def test_null_passes_through_all_but_the_functions_that_look_at_it(books):
    maybe = "iif(calls > 0, .null., 1)"
    nulls = [
        f"substr('abc', {maybe})",
        f"max({maybe}, 2)",
        f"{maybe} = 1 or .f.",
        "len(.null.)",
        "inlist(1, 2, .null.)",
    ]
    check(books, dict.fromkeys([*nulls, f"{maybe} > 0 and 1 / calls > 0", "icase(calls = 0, 'a')"], None))
    expected = {
        f"empty({maybe}) or isblank({maybe})": False,
        f"nvl({maybe}, 5)": 5,
        f"iif({maybe} = 1, 'a', 'b') + vartype({maybe}) + vartype(lwork)": "bXD",
        f"{maybe} > 0 and 1 / calls < 0": False,
        "inlist(1, .null., 1)": True,
        "evl(calls - 7, 9) + evl(calls, 9)": 16,
        "evl(0, 'none') + nvl(.null., '!') + iif(.f., 1, '?')": "none!?",
    }
    check(books, expected)


@pytest.mark.parametrize(
    ("text", "cause", "at"),
    [
        ("lwork + lwork", "cannot be used between a date and a date", 6),
        ("calls = '7'", "a number cannot be compared with text", 6),
        ("left(name, 'a')", "left() needs a number here", 11),
        ("active and calls", "needs a logical", 11),
        ("iif(active, 1, 'a')", "could be a number or text", 0),
        ("1 + debt.blance", 'Did you mean "balance"', 4),
        ("empty(extra)", "cannot be used", 6),
        ("date(2025, 13, 1)", "the month must be from 1 to 12", 0),
        ("transform(calls, name)", "must be written out", 0),
        ("space(1e8)", "the length of a text", 0),
    ],
)
def test_a_wrong_name_or_type_is_refused_before_anything_runs(books, text, cause, at):
    with pytest.raises(ExpressionError, match=re.escape(cause)) as refused:
        books.value(text)
    assert refused.value.at == at


@pytest.mark.parametrize(
    ("text", "cause"),
    [("1 / (calls - 7)", "by zero"), ("date(2025, calls * 2, 1)", "the month"), ("replicate(name, 1e7)", "the length")],
)
def test_what_is_an_error_in_foxpro_fails_in_the_database(books, text, cause):
    with pytest.raises(DBAPIError, match=cause):
        books.value(text)


# Each holds a value that is large enough to be shared, one that may be .null., and a column.
ARGUMENTS = {
    "C": ["name", "statid", "''", "'\\(%'", "proper(name)", "icase(active, ourfile)"],
    "N": ["calls", "balance", "-1.5", "val(ourfile)", "icase(active, rate)"],
    "D": ["lwork", "{}", "paid", "ctod(name)", "icase(active, lwork)"],
    "L": ["active", ".t.", "icase(active, hastask(name))"],
}
ARGUMENTS |= {"I": ARGUMENTS["N"], "T": ARGUMENTS["D"]}
MAY_FAIL = {"chr", "date", "datetime", "dow", "week", "quarter", "mod", "log", "log10", "sqrt", "exp"}


@pytest.mark.parametrize("name", sorted(SIGNATURES))
@settings(max_examples=8)
@given(data=st.data())
def test_a_call_that_is_accepted_runs_on_any_account(books, name, data):
    signature, any_type = SIGNATURES[name], data.draw(st.sampled_from("CNDL"))
    kinds = signature.parameters[: data.draw(st.integers(signature.required, len(signature.parameters)))]
    arguments = [data.draw(st.sampled_from(ARGUMENTS.get(kind, ARGUMENTS[any_type]))) for kind in kinds]
    try:
        books.matching(f"empty({name}({', '.join(arguments)}))")
    except ExpressionError:
        pass
    except DBAPIError as error:
        if name not in MAY_FAIL or not error.orig.sqlstate.startswith("22"):
            raise
