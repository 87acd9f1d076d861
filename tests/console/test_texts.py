"""What a run would stumble over in a mail's text or a file's name is refused when it is applied."""

import json

from tests.support.office import defined

AROUND = {
    "connections": {"db": {"url": "sqlite:///srv/firm.db"}},
    "folders": {"out": "/srv/out"},
    "reports": {"dues": {"connection": "db", "query": "select 1", "range": "TODAY", "params": ["desk"]}},
    "programs": {"send": {"params": ["code"], "steps": {"attach": "out/{code}-{day}.txt"}}},
}
EXPORT = {"connection": "db", "query": "select 1"}


def mailing(**texts):
    return {"report": {"to": "ops@example.com", **texts}}


def bulk_mail(**keys):
    query = "select name, c.email, count(*) as n, max(day) as date -- 'all\nfrom client c group by 1, 2"
    return {"steps": {"bulk_mail": {"connection": "db", "recipients": query, "subject": "Yours", **keys}}}


def events(**keys):
    query = 'select ourfile, day + 1 as "next day" from debt'
    return {"steps": {"events": {"name": "e", "connection": "db", "query": query, "key": "ourfile", **keys}}}


async def test_a_text_that_cannot_be_filled_in_is_refused_with_its_place(office):
    for job, words in [
        (mailing(subject="{rowz} found"), ["subject", 'Did you mean "rows"?']),
        (mailing(message="From {from_date}"), ["message", "from_date"]),
        (mailing(footer="{dtoc(job)}"), ["footer", "dtoc"]),
        (mailing(subject="${param:desc}") | {"params": {"desk": ""}}, ["subject", 'Did you mean "desk"?']),
        (mailing(file="'out/' + dtos(date()) + rows"), ["file", "rows"]),
        ({"steps": {"export": EXPORT | {"file": "out/{to_date}.csv"}}}, ["file", "to_date"]),
        ({"steps": [], "run": 'do send with "A"'}, ["run", "day"]),
        (bulk_mail(subject="For {nmae}"), ["jobs.yaml:1", "subject", 'Did you mean "name"?']),
        (bulk_mail(message="{rows} rows"), ["message", "rows"]),
        (bulk_mail(footer="{jbo}"), ["footer", "jbo"]),
        (bulk_mail(recipients="select * from client", file="{dtos(day)}.csv"), ["file", "dtos"]),
        (bulk_mail(to="e_mail"), ["to", 'Did you mean "email"?']),
        (bulk_mail(to="client"), ["to", "client"]),
        (events(note="{debt.balance}"), ["note", "debt.balance"]),
        (events(publish=True, key="ourfil"), ["key", "ourfil"]),
        (events(task={"code": "A", "due": "day - 7"}), ["due", "neither a column"]),
        (events(task={"code": "A", "due": "3 + 4"}), ["due", "must give a date"]),
    ]:
        refusal = await office.try_apply(json.dumps(AROUND | {"jobs": defined({"a": job})}))
        assert refusal.status_code == 422, job
        assert all(word in refusal.json()["detail"] for word in words), refusal.text
    mail = {"url": "smtp://127.0.0.1:1", "from": "a@example.com", "footer": "Sent by {jbo}"}
    assert "jbo" in (await office.try_apply(json.dumps({"connections": {"mail": mail}}))).json()["detail"]


async def test_every_variable_that_a_run_will_have_is_accepted(office):
    saved = {"report": {"saved": "DUES", "file": "{desk}-{from_date}", "params": {"desk": "A"}}}
    bulk = {"bulk_mail": {"connection": "db", "recipients": "select * from t", "subject": "For {a_column}"}}
    jobs = {
        "saved": {"steps": saved, "params": {"Day": ""}} | mailing(subject="{m.day} {upper(job)} {rows} {to_date}"),
        "ranged": {"steps": {"export": EXPORT | {"file": "out/{until_date}.csv", "range": "MTD"}}},
        "program": {"steps": [], "run": 'do send with "A"', "params": {"day": ""}},
        "bulk": {"steps": bulk},
        "spelled": bulk_mail(subject="{Date} {upper(name)} {to_date}", range="MTD", footer="{rows} for {name}"),
        "column": events(task={"code": "{ourfile}", "due": "Next Day"}),
        "hyphen": events(query='select ourfile, day as "due-day" from debt', task={"code": "A", "due": "due-day"}),
        "expression": events(task={"code": "A", "due": "date() + val(days)"}) | {"params": {"days": "3"}},
    }
    await office.apply(jobs, **AROUND)
    assert len(await office.get("jobs")) == len(jobs)


async def test_a_column_whose_name_the_database_invents_is_accepted(office):
    queries = {
        "btrim": "select trim(email) from client",
        "int4": "select distinct 1::integer",
        "timezone": "with one as (select now() as day) (select day at time zone 'UTC' from one) union select now() as b",
        "bool": "select true from client",
        "column1": "with one as (select 1 as a) values ('x')",
        "id": "select rowid from client",  # in SQLite
        "b": "select a--1 as b\nfrom client",  # in MariaDB
    }
    jobs = {name: bulk_mail(recipients=query, to=name, subject=f"{{upper({name})}}") for name, query in queries.items()}
    await office.apply(jobs, **AROUND)
