from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from sqlalchemy import select
from sqlalchemy.exc import DBAPIError

from qjs_contracts.foxpro.compiler import Scope, compile_condition, compile_expression
from qjs_contracts.foxpro.syntax import ExpressionError, parse


def check(books, expected, **options):
    assert {text: books.matching(text, **options) for text in expected} == expected


def test_equality_takes_whole_values_and_ignores_trailing_blanks(books):
    expected = {
        "debt.ourfile = '100'": [1, 4],
        "'100 ' = ourfile": [1, 4],
        "ourfile <> '100'": [2, 3],
        "ourfile == '100'": [1],
        "statid = 'SUIT'": [1],
        "inlist(statid, 'SUIT', '')": [1, 3, 4],
        "inlist(ourfile, '1001', '10')": [2],
    }
    check(books, expected)


def test_with_exact_off_the_right_side_is_a_prefix(books):
    expected = {
        "ourfile = '100'": [1, 2, 4],
        "statid = 'SUIT '": [1],
        "ourfile # '1001'": [1, 3, 4],
        "inlist(statid, 'X', 'SU')": [1, 2],
        "ourfile > '100'": [],
        "between(statid, 'A', 'S')": [1, 2],
    }
    check(books, expected, exact=False)


def test_text_is_ordered_by_character_code_whatever_the_collation(books):
    check(books, {"name > 'Z'": [2], "name = 'BOB'": [], "'B' $ name": [], "max(name, 'Z') = 'Z'": [1, 3, 4]})


def test_a_char_column_keeps_its_padding_except_where_it_would_only_mislead(books):
    assert books.value("statid + '|'") == "SUIT  |"
    check(books, {"len(statid) = 6": [1, 2, 3, 4], "statid == 'SUIT'": [1], "lower(statid) == 'suit'": [1]})


def test_a_null_column_is_a_blank_that_isnull_and_nvl_see_through(books):
    expected = {
        "empty(lwork)": [3],
        "empty(name) and empty(statid)": [3, 4],
        "empty(calls) and empty(active) and empty(paid)": [2, 3],
        "lwork < date() - 60": [1, 3],
        "lwork = {}": [3],
        "not active": [2, 3],
        "isnull(name) and isnull(nvl(calls, balance))": [3],
        "nvl(calls, 9) = 9": [3],
        "isblank(calls)": [3],
        "icase(calls = 7, .t.)": [1],
        ".null.": [],
    }
    check(books, expected)


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("calls", ["0", "2", "1.5", "1e30"]),
        ("balance", ["0", "-3"]),
        ("lwork", ["{}", "date()", "datetime()"]),
        ("seen", ["{}", "date() - 1"]),
        ("paid", ["{^2025-01-10 21:00}"]),
        ("active", [".f."]),
        ("ourfile", ["''", "'100'"]),
        ("statid", ["' '", "'SUIT'"]),
    ],
)
def test_a_column_compares_as_any_other_value_does(books, column, values):
    for value in values:
        for symbol in ("=", "<>", "<", ">="):
            computed = books.matching(f"iif(id > 0, {column}, {column}) {symbol} {value}")
            assert books.matching(f"{column} {symbol} {value}") == computed


def test_every_kind_of_column_is_read(books):
    expected = {"calls / id / 2": 3.5, "rate = 0.1": True, "fee + 1": 301, "paid": "2025-01-10T21:00:00"}
    expected |= {"stage = 'legal' and stage # 'other'": True, "right(token, 2)": "0a"}
    assert {text: books.value(text) for text in expected} == expected


@pytest.mark.parametrize(
    "condition",
    [
        "ourfile = '100'",
        "statid = 'SUIT'",
        "inlist(statid, 'A', 'B')",
        "lwork < date() - 60",
        "date() <= lwork",
        "empty(lwork)",
        "between(lwork, ctod('1/1/2025'), gomonth(date(), 1))",
        "inlist(calls, 1, 2)",
        "calls = 7 and 1 / balance > 2",
    ],
)
def test_an_everyday_filter_can_use_an_index(books, condition):
    plan = books.plan(condition)
    assert "Index Cond" in plan
    assert "Seq Scan" not in plan


def test_what_is_guarded_is_not_worked_out(books):
    expected = {
        "calls <> 0 and 14 / calls > 2": [4],
        "calls = 0 or 14 % calls > 0": [2, 3],
        "len(alltrim(upper(str(calls)))) * calls > 0 and 1 / calls > 0": [1, 4],
        "iif(calls = 0, 0, 14 / calls) = 2": [1],
        "iif(id < 0, 1 / 0, 1) = 1": [1, 2, 3, 4],
        "id < 0 and sqrt(-1) + 1 / (day(date()) - 18) > 0": [],
        "balance > 0 and log(balance) > 1": [1],
    }
    check(books, expected)


def test_hastask_asks_for_an_open_task(books):
    check(books, {"hastask('CALL ')": [2], "not hastask(upper('call'))": [1, 3, 4]})


@pytest.mark.parametrize("text", ["debt.name", "hastask('CALL')"])
def test_without_an_account_nothing_of_one_can_be_named(books, text):
    with pytest.raises(ExpressionError, match="account"):
        compile_expression(parse(text), Scope(books.scope().now))


def test_a_condition_must_be_logical(books):
    with pytest.raises(ExpressionError, match="needs a logical"):
        books.matching("calls + 1")


def test_what_a_user_wrote_is_bound_and_never_part_of_the_sql(books):
    written = "x'; -- %(a)s :b $1 {c}"
    assert books.value(f'"{written}"') == written
    condition = compile_condition(parse(f'name = "{written}" or transform(calls, "{written}") = ""'), books.scope())
    assert "--" not in str(select(condition))


@pytest.mark.parametrize(
    "wrapper",
    [
        "upper({})",
        "padc({}, 9)",
        "({} - 'a')",
        "evl({}, 'a')",
        "dtoc(ctod({}))",
        "str(val({}), 9, 2)",
        "alltrim({}, 1, 'a')",
        "strtran({}, 'a', 'b', 1, 1, 3)",
        "left(icase(active, {}), 3)",
        "transform({}, '@R X-X')",
        "iif(between({}, 'a', 'b'), 'a', 'b')",
        "iif({} = 'a' and 1 / id > 0, 'a', 'b')",
    ],
)
def test_nested_calls_do_not_grow_exponentially(books, wrapper):
    def nested(times):
        return wrapper.format(nested(times - 1)) if times else "name"

    shallow, deep = (len(str(compile_expression(parse(nested(times)), books.scope()).sql)) for times in (7, 14))
    assert deep < 3 * shallow
    books.value(nested(14))


def test_a_long_list_of_alternatives_runs_and_an_expression_too_large_is_refused(books):
    assert books.matching(" or ".join(f"calls={n}" for n in range(1, 600))) == [1, 4]
    assert books.value("+".join(["1"] * 400)) == 400
    for text in ("+".join(["1"] * 4000), "+".join(["strtran(name,name,name,1,1,id)"] * 200)):
        with pytest.raises(ExpressionError, match="too large"):
            books.value(text)


@pytest.mark.parametrize(
    ("column", "text", "stored"),
    [
        ("lwork", "{}", None),
        ("lwork", "datetime()", date(2025, 6, 18)),
        ("seen", "ctod('')", None),
        ("paid", "date()", datetime(2025, 6, 18, 5, tzinfo=UTC)),
        ("balance", "balance / 3", Decimal("416.83")),
        ("fee", "calls + 1", 8),
        ("name", "statid", "SUIT"),
        ("stage", "'new'", "new"),
        ("token", "''", None),
        ("active", "calls > 9", False),
        *((column, ".null.", None) for column in ("name", "calls", "lwork", "paid", "active", "stage")),
    ],
)
def test_a_value_is_stored_in_the_type_of_its_column(books, column, text, stored):
    assert books.stored(column, text) == stored


@pytest.mark.parametrize(
    ("column", "text"), [("ourfile", "'123456789'"), ("statid", "name"), ("balance", "1e6"), ("calls", "3e9")]
)
def test_a_value_that_does_not_fit_fails_and_is_never_cut(books, column, text):
    with pytest.raises(DBAPIError, match=r"too long|overflow|out of range"):
        books.stored(column, text)


def test_a_value_of_another_type_cannot_be_assigned(books):
    with pytest.raises(ExpressionError, match="the column holds a date, and this is text"):
        books.stored("lwork", "'tomorrow'")


def test_a_note_shows_each_field_as_transform_does(books):
    note = "{{{statid}}} owes {balance}, {active}, {lwork - {^2025-01-01}} days, {lwork}{space(1)}{icase(active, 1)}"
    assert books.note(note) == "{SUIT} owes 1250.50, .T., 9 days, 01/10/2025 1"
    assert books.note(note, account=3) == "{} owes 0, .F., 0 days,   /  /     .NULL."
    assert books.note("") == ""
