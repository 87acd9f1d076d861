"""What a load does to a table, on each of the three databases."""

import psycopg
import pymysql
import pytest

from qjs_contracts.refusal import Refused
from qjs_executor.databases import Database
from tests.support.loading import Dock, in_sqlite


@pytest.fixture(scope="module")
def postgresql(servers):
    with servers.database() as url, psycopg.connect(url, autocommit=True, client_encoding="utf8") as connection:
        yield Database("postgresql", connection, psycopg.Error)


@pytest.fixture(params=["postgresql", "mariadb", "sqlite"])
def dock(request, tmp_path):
    if request.param == "mariadb":
        database = Database("mariadb", request.getfixturevalue("mariadb").new_database()[1], pymysql.Error)
    elif request.param == "postgresql":
        database = request.getfixturevalue("postgresql")
        database.connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    else:
        database = in_sqlite()
    dock = Dock(database, tmp_path)
    dock.sql("CREATE TABLE claim (id int PRIMARY KEY, a varchar(5), b varchar(5), c varchar(5), kept varchar(5))")
    dock.sql("INSERT INTO claim VALUES (1, 'old', 'old', ' ', 'kept')")
    return dock


NEW = [("2", "two", None, None, None)]
BEFORE, UPDATED = ("1", "old", "old", " ", "kept"), ("1", "OLD", "old", "new", "kept")
MERGED, REPLACED = ("1", "old", "old", "new", "kept"), ("1", "OLD", None, "new", "kept")


@pytest.mark.parametrize(
    ("mode", "first", "others"),
    [
        ("insert_only", BEFORE, NEW),
        ("insert_and_update", UPDATED, NEW),
        ("insert_and_merge", MERGED, NEW),
        ("insert_and_replace", REPLACED, NEW),
        ("update_only", UPDATED, []),
        ("merge_only", MERGED, []),
        ("replace_only", REPLACED, []),
    ],
)
def test_each_mode_does_what_its_name_says(dock, mode, first, others):
    file, changed = "id,a,b,c\n1,OLD,,new\n2,two,,\n", int(first != BEFORE)
    counts = dock.load(file, mode=mode, account="id")
    assert dock.rows() == [first, *others]
    skipped = 2 - changed - len(others)
    assert counts == {"read": 2, "inserted": len(others), "updated": changed, "unchanged": 0, "skipped": skipped}
    assert dock.loaded.accounts == ["1"] * changed + ["2"] * len(others)
    counts = dock.load(file, mode=mode, account="id")
    assert (counts["inserted"], counts["updated"], dock.loaded.accounts) == (0, 0, [])


def test_a_rejected_file_changes_nothing_and_has_all_its_problems_listed(dock):
    dock.sql("CREATE TABLE desk (code varchar(5))")
    dock.sql("INSERT INTO desk VALUES ('D1'), ('D1')")
    columns = [
        {"name": "id", "max": 50},
        {"name": "a", "required": True},
        {"name": "b", "lookup": {"table": "desk", "column": "code"}},
        {"name": "c", "one_of": ["x", "y"], "warn": {"pattern": "x"}},
    ]
    file = "id,a,b,c\n1,new,D1,x\nten,a,,\n3,,D2,z\n1,toolong,,y\n\n51,a,,\n7,a\n"
    assert dock.load(file, format={"columns": columns}) == [
        'row 3, id: "ten" is not a number',
        "row 4, a: is empty",
        'row 4, c: "z" is not one of x, y',
        'row 4, b: "D2" is not in desk.code',
        'row 5, a: "toolong" is longer than 5 characters',
        'row 5, id: "1" is the key of row 2 too',
        'row 7, id: "51" is more than 50',
        'row 8: "7, a" has 2 values, and there are 4 columns',
        'warning: row 5, c: "y" does not match x',
    ]
    assert dock.rows() == [BEFORE]


def test_warnings_are_accepted_or_not_by_the_format(dock):
    columns = [{"name": "id", "warn": {"max": 1}}]
    assert dock.load("id\n2\n", format={"columns": columns, "accept_warnings": False}) == [
        'row 2, id: "2" is more than 1'
    ]
    assert dock.load("id\n2\n", format={"columns": columns})["inserted"] == 1
    assert dock.warnings == ['warning: row 2, id: "2" is more than 1']


def test_a_required_column_may_be_empty_where_it_has_a_default_or_is_left_as_it_is(dock):
    dock.sql("CREATE TABLE debt (id int PRIMARY KEY, owed int NOT NULL, desk varchar(5) NOT NULL DEFAULT 'NEW')")
    dock.load("id,owed,desk\n1,5,\n", table="DEBT")
    assert dock.load("id,owed\n1,\n", table="debt")["unchanged"] == 1
    assert dock.load("id,owed\n1,\n2,\n", table="debt") == ["row 3, owed: is empty"]
    assert dock.load("id,owed\n1,\n", table="debt", mode="replace_only") == ["row 2, owed: is empty"]
    assert dock.load("id\n1\n2\n", table="debt") == ["row 3, owed: the file lacks this column, and a new row needs it"]
    assert dock.rows("debt") == [("1", "5", "NEW")]


def test_a_constraint_that_fails_undoes_the_updates_too(dock):
    dock.sql("CREATE TABLE debt (id int PRIMARY KEY, owed int, CONSTRAINT owes CHECK (owed > 0))")
    dock.load("id,owed\n1,5\n", table="debt")
    (problem,) = dock.load("id,owed\n1,6\n2,-1\n", table="debt")
    assert problem.startswith("row 3: the database refused it")
    assert "owes" in problem
    assert dock.rows("debt") == [("1", "5")]


@pytest.mark.parametrize("bad", ["500,-1,500,1", "500,1,7,1", "500,1,500,9", "0,-1,0,1"])
def test_a_row_that_only_the_database_refuses_is_named(dock, bad):
    dock.sql(
        """CREATE TABLE debt (id int PRIMARY KEY, owed int CHECK (owed > 0), code int UNIQUE, claim int,
           FOREIGN KEY (claim) REFERENCES claim (id))"""
    )
    dock.sql("INSERT INTO debt VALUES (0, 1, 0, 1)")
    rows = [bad if number == 500 else f"{number},1,{number},1" for number in range(1, 900)]
    (problem,) = dock.load("\n".join(["id,owed,code,claim", "", *rows]), table="debt")
    assert problem.startswith("row 502: the database refused it")
    assert dock.rows("debt") == [("0", "1", "0", "1")]


def test_a_trigger_that_ends_the_transaction_leaves_nothing_behind(tmp_path):
    dock = Dock(in_sqlite(), tmp_path)
    dock.sql("CREATE TABLE claim (id int)")
    dock.sql("CREATE TRIGGER odd BEFORE INSERT ON claim WHEN new.id = 4 BEGIN SELECT raise(ROLLBACK, 'not 4'); END")
    assert (dock.load("id\n1\n2\n3\n4\n"), dock.rows()) == (["the database refused a row: not 4"], [])


def test_text_stays_text(dock):
    texts = ["\\N", "a\tb", "a\r\nb", "\\.", "%s'); DROP TABLE claim; --", "=1+1", "Łódź 🙂", "007", "NULL"]
    file = "n,Odd % Text\n" + "".join(f'{number},"{text}"\n' for number, text in enumerate(texts))
    dock.load(file, table="made", create=True, key=["n"])
    assert [text for _, text in dock.rows("made")] == texts


def test_a_table_is_created_with_the_formats_types_but_not_for_a_rejected_file(dock):
    kinds = {"id": "integer", "day": "date", "at": "datetime", "clock": "time", "paid": "boolean", "sum": "decimal"}
    made = {"table": "made", "create": True, "key": ["id"]}
    made["format"] = {"columns": [{"name": name, "type": kind} for name, kind in kinds.items()]}
    file = "id,day,at,clock,paid,sum\n1,4 Mar 2027,2027-03-04T10:00+02:00,11:30 pm,yes,$1.50\n"
    assert dock.load(file + "x,,,,,\n", **made) == ['row 3, id: "x" is not a number']
    with pytest.raises(Refused, match='no table is called "made"'):
        dock.load(file, table="made")
    dock.load(file, **made)
    assert dock.rows("made")[0][:4] == ("1", "2027-03-04", "2027-03-04 08:00:00", "23:30:00")
    assert dock.sql("SELECT count(*) FROM made WHERE paid AND sum = 1.5") == [(1,)]
    assert dock.load(file, **made)["unchanged"] == 1


def test_without_a_key_rows_are_added_and_nothing_can_be_updated(dock):
    dock.sql("CREATE TABLE note (body varchar(9))")
    assert dock.load("body\na\na\n", table="note")["inserted"] == 2
    with pytest.raises(Refused, match="needs key"):
        dock.load("body\na\n", table="note", mode="update_only")


def test_a_value_that_only_postgresql_can_check_is_named_by_its_row(postgresql, tmp_path):
    dock = Dock(postgresql, tmp_path)
    dock.sql("CREATE TABLE odd (id serial PRIMARY KEY, doc json, tags int[], at timestamptz)")
    assert dock.load('id,doc,tags,at\n1,{},"{1,2}",2027-01-01 10:00Z\n', table="odd")["inserted"] == 1
    assert dock.load("id,doc\n1,[]\n", table="odd")["updated"] == 1
    assert dock.load("doc\n[]\n\n{\n", table="odd") == ["row 4, doc: invalid input syntax for type json"]
