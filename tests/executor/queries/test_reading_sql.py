from datetime import date
from types import SimpleNamespace

import pytest

from qjs_contracts.date_ranges import date_range
from qjs_executor.databases import Database
from qjs_executor.queries.statements import statements
from qjs_executor.site import StepFailed


def read(dialect, text, status=0):
    database = Database(dialect, SimpleNamespace(server_status=status), Exception)
    return [(statement.line, statement.names) for statement in statements(text, database)]


@pytest.mark.parametrize(
    ("dialect", "text", "found"),
    [
        ("postgresql", "select :a::date, x[1:n], '\\', :b;;\nselect E'\\';:c'", [(1, ["a", "b"]), (2, [])]),
        ("postgresql", "/* a /* b; */ :c; */\ndo $$ ; :d $$; select a$b$c, ':e''; :f'", [(2, []), (2, [])]),
        (
            "postgresql",
            "create function f() returns int begin atomic select case when true then 1 end; end;\nend",
            [(1, []), (2, [])],
        ),
        ("postgresql", "create rule r as on insert to t do (select 1; select 2)", [(1, [])]),
        ("mariadb", "select 'a\\';:b', `c;`, 5--:d # :e;\n; set @x:=:f", [(1, ["d"]), (2, ["f"])]),
        ("mariadb", "/*!40101 set names utf8 */;\n/* only a comment */;", [(1, [])]),
        ("sqlite", "select [a;:b], '\\';\n-- last", [(1, [])]),
    ],
)
def test_quotes_comments_and_bodies_hide_semicolons_and_colons(dialect, text, found):
    assert read(dialect, text) == found


def test_a_backslash_is_plain_where_mariadb_says_so():
    assert read("mariadb", "select '\\', :a", status=512) == [(1, ["a"])]


@pytest.mark.parametrize("opening", ["'", '"', "/*", "$$"])
def test_what_is_never_closed_is_placed_on_its_line(opening):
    with pytest.raises(StepFailed, match=r"line 3: .* never closed"):
        read("postgresql", f"select 1;\nselect\n{opening} x;\n")


@pytest.mark.parametrize(
    ("given", "first", "last"),
    [
        ("LAST7DAYS", "2028-02-23", "2028-02-29"),
        ("next 2 days", "2028-03-02", "2028-03-03"),
        ("yesterday", "2028-02-29", "2028-02-29"),
        ("LASTWEEK", "2028-02-21", "2028-02-27"),
        ("LASTMONTH", "2028-02-01", "2028-02-29"),
        ("LASTQUARTER", "2027-10-01", "2027-12-31"),
        ("THISYEAR", "2028-01-01", "2028-12-31"),
        ("YTD", "2028-01-01", "2028-03-01"),
        ("2027-01-01..2027-01-31", "2027-01-01", "2027-01-31"),
    ],
)
def test_a_range_has_a_first_and_a_last_day(given, first, last):
    assert tuple(map(str, date_range(given, date(2028, 3, 1)))) == (first, last)


@pytest.mark.parametrize("given", ["LAST0DAYS", "01/02/2027", "2027-02-01..2027-01-01", ""])
def test_anything_else_is_no_range(given):
    with pytest.raises(ValueError, match="not a date range"):
        date_range(given, date(2028, 3, 1))
