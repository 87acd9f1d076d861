import csv
import io
import json
from datetime import date, datetime, timedelta
from importlib import resources

import openpyxl
import pytest
import yaml

from tests.support.mailbox import attachments
from tests.support.servers import until

ALL = "select * from debt order by id"
on_postgresql = pytest.mark.parametrize("db", ["postgresql"], indirect=True)


def report_of(query, **settings):
    return {"report": {"connection": "db", "query": query, **settings}}


def book_of(content):
    return openpyxl.load_workbook(io.BytesIO(content))


def rows_of(content):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def test_a_workbook_has_real_dates_and_numbers_and_its_text_stays_text(db):
    sheets = [{"name": "Debts", "query": ALL}, {"name": "None", "query": "select id from debt where 1 = 0;"}]
    run = db.run("report", sheets=sheets, format="xls", file="debts.xls")
    book = book_of(db.files(run)["debts.xlsx"])
    assert list(book["Debts"].values) == [
        ("id", "name", "balance", "opened"),
        ("004", "=1+1", -12.25, datetime.fromisoformat("2027-01-31")),
        ("01234", 'Zoë, "Z" <&>', 1500.75, datetime.fromisoformat("2026-02-01")),
        ("12345678901234567890", None, None, None),
    ]
    assert (book["Debts"]["B2"].data_type, list(book["None"].values)) == ("s", [("id",)])
    assert b"xls was asked for. The file is XLSX" in db.firm.output(run)
    assert run["steps"][0]["rows"] == 3


def test_a_csv_for_people_holds_no_formula_and_a_raw_one_is_as_the_data_is(db):
    texts = ["+1", "-x", "@a", "\t=1", "two\nlines", "a\rb", "", "100% :sure"]
    db.sql("insert into debt (id, name) values (?, ?)", *((f"9{n}", text) for n, text in enumerate(texts)))
    content = db.file("report", query=ALL, format="csv")
    assert content.startswith(b"\xef\xbb\xbfid,name,balance,opened\n004,'=1+1,-12.25,2027-01-31\n01234,")
    assert [row[1] for row in rows_of(content)[4:]] == ["'+1", "'-x", "'@a", "'\t=1", *texts[4:]]
    content = db.file("report", query=ALL, file="debts.csv", raw=True)
    assert content.startswith(b"id,name,balance,opened\n004,=1+1,-12.25,")
    assert [row[1] for row in rows_of(content)[4:]] == texts


def test_json_keeps_numbers_and_nulls(db):
    first, _, last = json.loads(db.file("report", query=ALL, format="json"))
    assert first == {"id": "004", "name": "=1+1", "balance": -12.25, "opened": "2027-01-31"}
    assert last == {"id": "12345678901234567890", "name": None, "balance": None, "opened": None}


def test_a_report_changes_nothing(db):
    sly = {
        "postgresql": "with gone as (delete from debt returning id) select * from gone",
        "mariadb": "call wipe()",
        "sqlite": "with one as (select 1) delete from debt returning id",
    }
    if db.dialect == "mariadb":
        db.sql("create procedure wipe() delete from debt")
    assert "read-only" in db.run("report", query="delete from debt")["detail"]
    assert "one statement" in db.run("report", query="select 1; commit; delete from debt")["detail"]
    assert "only" in db.run("report", query=sly[db.dialect])["detail"].lower()
    assert db.sql("select count(*) from debt") == [(3,)]


def test_a_saved_report_takes_a_range_and_values_that_stay_values(db):
    today = date.fromisoformat(db.firm.post("eval", {"expression": "date()"})["value"])
    name = "x' or '1'='1 \\' -- %s :least"
    days = [(f"d{back}", name, 20, str(today - timedelta(back))) for back in (0, 1, 7, 8)]
    db.sql("insert into debt values (?, ?, ?, ?)", *days, ("other", "x", 20, str(today - timedelta(1))))
    query = """select id, ':who' as t from debt -- :nothing;
               where opened between :from_date and :to_date and name = :WHO and balance + 0 > :least order by id"""
    saved = {"connection": "db", "query": query, "format": "csv", "params": ["who", {"least": 5}]}
    db.firm.apply(reports={"645": saved | {"types": {"least": "number"}}})

    def run(arguments):
        return db.firm.run(db.job, {"steps": [], "run": f"Do runreport in autorun with 645, {arguments}"})

    files = db.files(run(f"'LAST7DAYS', [{name}]"))
    assert rows_of(files[f"Report 645 {today}.csv"]) == [["id", "t"], ["d1", ":who"], ["d7", ":who"]]
    assert "needs a value for who" in run("'LAST7DAYS'")["detail"]
    assert "must be a number" in run("'YTD', 'x', '1,5'")["detail"]


@on_postgresql
def test_mistakes_are_refused_when_they_are_applied(db):
    for job, refusal in [
        ({"run": "do runreport with 999"}, "no report is called"),
        ({"run": "do runreport with 645, 'LAST7'"}, "is not a date range"),
        ({"steps": [{"report": {"connection": "db", "query": "select '${param:x}'"}}]}, "never pasted"),
        ({"steps": [{"report": {"connection": "bd", "query": ALL}}]}, "no connection is called"),
    ]:
        with pytest.raises(AssertionError, match=refusal):
            db.firm.apply({db.job: {"steps": [], **job}})
    with pytest.raises(AssertionError, match="no connection is called"):
        db.firm.apply(reports={"1": {"connection": "bd", "query": ALL}})


@on_postgresql
def test_each_type_of_postgresql_reaches_each_format(db):
    query = """select 9007199254740993 as long, true as yes, 'ab'::char(5) as padded, 'NaN'::float as nan,
               'infinity'::date as never, '2027-01-02 12:00Z'::timestamptz as at, '{"a": [1]}'::jsonb as doc,
               array[1, 2] as list, '-1 day'::interval as span, '06:30'::time as clock"""
    job = {"zone": "America/New_York"}
    assert list(book_of(db.file("report", job, query=query)).active.values)[1] == (
        *("9007199254740993", True, "ab", "NaN", "infinity", datetime.fromisoformat("2027-01-02 07:00")),
        *('{"a": [1]}', "{1,2}", "-1 days", datetime.fromisoformat("2027-01-02 06:30").time()),
    )
    assert rows_of(db.file("report", job, query=query, format="csv"))[1] == [
        *("9007199254740993", "true", "ab", "NaN", "infinity", "2027-01-02 07:00:00"),
        *('{"a": [1]}', "{1,2}", "'-1 days", "06:30:00"),
    ]
    (row,) = json.loads(db.file("report", job, query=query, format="json"))
    assert list(row.values())[:7] == [2**53 + 1, True, "ab", "NaN", "infinity", "2027-01-02T07:00:00-05:00", {"a": [1]}]


@on_postgresql
def test_a_result_that_cannot_be_whole_is_not_kept(db):
    late = "select n, 1 / (50000 - n) from generate_series(1, 50000) n"
    for settings, cause in [
        ({"query": late, "format": "csv"}, "the query failed: division by zero"),
        ({"query": late}, "the query failed: division by zero"),
        ({"query": "select repeat('x', 40000) as memo"}, "memo is longer than the 32,767 characters"),
        ({"query": "select 1 as a, 2 as a", "format": "json"}, 'two columns called "a"'),
    ]:
        run = db.run("report", **settings)
        assert (cause in run["detail"], db.firm.get(f"runs/{run['id']}/files")) == (True, []), run["detail"]


@on_postgresql
def test_a_table_in_the_body_is_escaped_and_a_long_one_is_attached_too(db):
    files = db.files(db.run("report", query=ALL, format="html", file="debts"))
    assert "Zoë, &quot;Z&quot; &lt;&amp;&gt;</td>" in files["debts.html"].decode()
    assert files["debts.txt"].decode().splitlines()[2].split() == ["004", "=1+1", "-12.25", "2027-01-31"]
    files = db.files(db.run("report", query="select generate_series(1, 600)", format="html", file="long"))
    assert b"first 500 of 600 rows" in files["long.html"]
    assert book_of(files["long.xlsx"]).active.max_row == 601


@on_postgresql
def test_files_of_one_name_from_several_steps_are_all_mailed(db, mailbox):
    db.firm.apply(connections=mailbox.connection())
    (db.folder / "a.csv").write_text("attached")
    steps = [
        report_of("select 1 as n", file="a.csv", raw=True),
        {"command": ["test", "-e", str(db.folder / "go")]},
        report_of("select 2 as n", file="a", format="csv", raw=True),
        {"attach": "out/a.csv"},
        {
            "export": {
                "connection": "db",
                "query": "select 3",
                "file": "out/b/a.csv",
                "record": {"type": "t", "id": "1"},
            }
        },
    ]
    (db.folder / "b").mkdir()
    db.firm.run(db.job, {"steps": steps, "report": {"to": "ops@example.com"}})
    (db.folder / "go").touch()
    assert db.again(resume=True)["status"] == "SUCCESS"
    assert attachments(*mailbox.messages) == {"a.csv": b"n\n1\n", "a (2).csv": b"n\n2\n", "a (3).csv": b"attached"}


@on_postgresql
def test_a_job_that_restarts_mails_only_the_files_of_its_last_attempt(db, mailbox):
    db.firm.apply(connections=mailbox.connection())
    steps = [
        {"shell": "rm -f *.txt; echo $QJS_ATTEMPT > $QJS_ATTEMPT.txt"},
        {"attach": "out/*.txt"},
        {"shell": "test $QJS_ATTEMPT = 2"},
    ]
    job = {"steps": steps, "workdir": str(db.folder), "retries": {"count": 1, "delay": "1s", "restart": True}}
    db.firm.run(db.job, job | {"report": {"to": "ops@example.com"}})
    assert attachments(*mailbox.messages) == {"2.txt": b"2\n"}


@on_postgresql
def test_a_report_and_a_bulk_mail_arrive_with_their_own_attachments(db, mailbox):
    db.firm.apply(connections=mailbox.connection())
    bulk = {"connection": "db", "recipients": "select id, id || '@example.com' as email from debt where balance <> 0"}
    bulk |= {"query": "select id, balance from debt where id = :id", "subject": "Yours", "file": "debts.xlsx"}
    steps = [{"bulk_mail": bulk}, report_of("select id, balance from debt order by id", file="debts.xlsx")]
    assert db.firm.run(db.job, {"steps": steps, "report": {"to": "ops@example.com"}})["status"] == "SUCCESS"
    got = [
        (mail["To"], name, list(book_of(content).active.values)[1:])
        for mail in mailbox.messages
        for name, content in attachments(mail).items()
    ]
    assert sorted(got) == [
        ("004@example.com", "debts.xlsx", [("004", -12.25)]),
        ("01234@example.com", "debts.xlsx", [("01234", 1500.75)]),
        ("ops@example.com", "debts.xlsx", [("004", -12.25), ("01234", 1500.75), ("12345678901234567890", None)]),
    ]


@on_postgresql
def test_an_exception_report_is_mailed_only_when_it_has_rows(db, mailbox):
    db.firm.apply(connections=mailbox.connection())
    job = {"params": {"least": 9999}, "report": {"to": "ops@example.com", "only_if_rows": True}}
    run = db.run("report", job, query="select * from debt where balance > :least")
    assert (run["status"], mailbox.messages) == ("SUCCESS", [])
    assert (db.again(params={"least": "0"})["status"], len(mailbox.messages)) == ("SUCCESS", 1)


@on_postgresql
def test_a_report_with_no_rows_can_end_the_run_before_its_later_steps(db):
    steps = [report_of("select id from debt where balance > :least") | {"if_nothing": "stop"}, {"command": "true"}]
    run = db.firm.run(db.job, {"steps": steps, "params": {"least": 9999}})
    assert (run["status"], run["quiet"], len(run["steps"])) == ("SUCCESS", True, 1)
    run = db.again(params={"least": "0"})
    assert (run["status"], run["quiet"], len(run["steps"])) == ("SUCCESS", False, 2)


@on_postgresql
def test_a_secret_reaches_a_query_as_a_bound_value(db):
    db.firm.http.put("secrets/cards", json={"value": "it's the key"}).raise_for_status()
    found = db.file("report", query="select length(:key) as size", params={"key": "${secret:cards}"}, format="json")
    assert json.loads(found) == [{"size": 12}]


@on_postgresql
def test_a_script_or_a_file_beside_a_report_adds_nothing_to_its_rows(db, mailbox):
    db.firm.apply(connections=mailbox.connection())
    (db.folder / "terms.txt").write_text("terms")
    steps = [
        {"sql": {"connection": "db", "script": "update debt set name = name"}},
        report_of("select id from debt where opened between :from_date and :to_date", range="${param:days}"),
    ]
    report = {"to": "ops@example.com", "only_if_rows": True, "file": "out/terms.txt"}
    report["subject"] = "{rows} from {from_date} to {to_date}"
    run = db.firm.run(db.job, {"steps": steps, "params": {"days": "2020-01-01..2020-01-31"}, "report": report})
    assert (run["status"], mailbox.subjects) == ("SUCCESS", [])
    db.again(params={"days": "2027-01-01..2027-01-31"})
    assert mailbox.subjects == ["1 from 2027-01-01 to 2027-01-31"]


@on_postgresql
def test_a_table_in_a_mail_shows_times_to_the_second_in_the_jobs_zone(db):
    query = "select timestamptz '2027-01-02 06:00:05.123456+00' as at"
    files = db.files(db.run("report", {"zone": "Asia/Kolkata"}, query=query, format="html", file="t"))
    assert b">2027-01-02 11:30:05<" in files["t.html"]
    assert files["t.txt"].endswith(b"\n2027-01-02 11:30:05\n")


@on_postgresql
def test_a_result_is_found_by_its_business_record(db, tmp_path):
    record = {"type": "Account", "id": "${param:id}"}
    db.run("report", {"params": {"id": "004"}}, query="select :id as id", file="a.csv", raw=True, record=record)
    db.again()
    db.again(params={"id": "A/7"})
    assert [one["name"] for one in db.firm.get("filed", type="account", id="A/7")] == ["a.csv"]
    assert db.firm.get("filed", type="account", id="4") == []
    db.firm.qjs("filed", "ACCOUNT", "004", "--to", tmp_path / "saved")
    assert [path.read_text() for path in (tmp_path / "saved").iterdir()] == ["id\n004\n"] * 2


@pytest.mark.parametrize("db", ["postgresql", "mariadb"], indirect=True)
def test_a_terminated_report_ends_its_query_on_the_server(db):
    query, watch = {
        "postgresql": ("select pg_sleep(200), 1", "select 1 from pg_stat_activity where wait_event = 'PgSleep'"),
        "mariadb": (
            "select benchmark(1e11, md5(1))",
            "select 1 from information_schema.processlist where info like 'select bench%'",
        ),
    }[db.dialect]
    db.firm.apply({db.job: {"steps": [{"report": {"connection": "db", "query": query, "format": "csv"}}]}})
    run = db.firm.request(db.job)
    until(lambda: db.sql(watch))
    db.firm.post(f"runs/{run}/terminate")
    assert db.firm.wait_for(run)["cause"] == "terminated"
    until(lambda: not db.sql(watch), 20)


@pytest.mark.parametrize("db", ["mariadb"], indirect=True)
def test_mariadbs_own_types_and_a_failure_among_its_rows(db):
    db.sql("create table odd (flag bit(1), raw blob, zip int(5) zerofill, span time, at datetime(3))")
    db.sql("insert into odd values (1, x'ff00', 501, '-30:00', '2027-01-02 03:04:05')")
    assert list(book_of(db.file("report", query="select * from odd")).active.values)[1] == (
        *(1, "\\xff00", "00501", "-30:00:00", datetime.fromisoformat("2027-01-02 03:04:05")),
    )
    failing = "select seq, (select 1 from debt where seq > 5000) from seq_1_to_9000"
    assert db.run("report", query=failing)["detail"] == "the query failed: Subquery returns more than 1 row"
    run = db.run("report", query="select repeat('x', if(seq = 1, 40000, 1)) as memo from seq_1_to_9000000000")
    assert ("memo is longer" in run["detail"], db.firm.output(run).count(b"Traceback")) == (True, 0)


@on_postgresql
def test_the_demos_jobs_succeed(db, mailbox):
    demo = resources.files("qjs_cli.demo")
    db.sql("drop table debt;" + (demo / "firm.sql").read_text().replace(":size", "500"))
    text = (demo / "reports.yaml").read_text().replace('"MACHINE"', "M1").replace("demo-firm", "db")
    accounts = yaml.safe_load((demo / "rules.yaml").read_text())["accounts"] | {"connection": "db", "selectors": {}}
    db.firm.apply(connections=mailbox.connection(), folders={"demo": str(db.folder)}, accounts=accounts)
    db.firm.post("definitions", {"files": [{"text": text}]})
    runs = [db.firm.request(job) for job in yaml.safe_load(text)["jobs"]]
    assert [db.firm.wait_for(run)["detail"] for run in runs] == [None] * 7
    until(lambda: len(mailbox.messages) == 12)
    assert [len(path.read_text().splitlines()) for path in db.folder.glob("outgoing/*")] == [500]
