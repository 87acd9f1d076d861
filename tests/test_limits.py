"""The limits that docs/limits.md states: what is at one is taken, and what is past it is refused."""

import asyncio
import json

import pytest

from qjs_cli.moving_in.crontab import import_crontab
from qjs_cli.moving_in.drafts import Move
from qjs_console import floods
from qjs_contracts.cron import check_cron
from qjs_contracts.definition_files import read_definition_files
from qjs_contracts.durations import parse_duration
from qjs_contracts.foxpro.syntax import ExpressionError, parse
from qjs_contracts.recipients import parse_recipients
from qjs_contracts.refusal import Refused
from qjs_contracts.run_statements import parse_statement
from qjs_infra.database import turn
from qjs_infra.run_requests import add_requests
from tests.support.office import TOKEN, defined


def job(**keys):
    return read_definition_files([("jobs.yaml", json.dumps({"jobs": defined({"a": keys})}))])


def rule(actions):
    return read_definition_files(
        [("a.yaml", json.dumps({"rules": {"a": {"trigger": "SYSTEM.A", "actions": actions}}}))]
    )


LIMITS = {
    "expression": (8192, lambda n: parse("1".ljust(n))),
    "nesting of an expression": (64, lambda n: parse("abs(" * (n - 1) + "1" + ")" * (n - 1))),
    "run statement": (100_000, lambda n: parse_statement("do a with ".ljust(n, ","))),
    "line of recipients": (10_000, lambda n: parse_recipients("a@example.com".ljust(n))),
    "recipients": (1000, lambda n: job(notify={"on_run": [f"a{i}@example.com" for i in range(n)]})),
    "cron": (1000, lambda n: check_cron("1 * * * *".rjust(n, "0"))),
    "duration": (100, lambda n: parse_duration("1" + "s".rjust(n - 1))),
    "days of a duration": (36_500, lambda n: parse_duration(f"{n}d")),
    "crontab line": (10_000, lambda n: import_crontab(Move("M1", "g"), "tab", "@daily ".ljust(n, "a"), system=False)),
    "file name": (4000, lambda n: job(steps=[{"attach": "a" * n}])),
    "name": (100, lambda n: job(group="a" * n)),
    "steps": (1000, lambda n: job(steps=[{"command": ["true"]}] * n)),
    "script": (100_000, lambda n: job(steps=[{"shell": "a" * n}])),
    "retries": (100, lambda n: job(retries=n)),
    "actions": (100, lambda n: rule([{"note": "a"}] * n)),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_is_where_the_manual_says(name):
    most, attempt = LIMITS[name]
    attempt(most)
    with pytest.raises((ValueError, Refused, ExpressionError)):
        attempt(most + 1)


@pytest.mark.parametrize(
    ("text", "cause"), [(lambda: "a: " + "[" * 33 + "]" * 33, "32 levels"), (lambda: " " * (64 << 20) + " ", "64 MB")]
)
def test_definitions_too_deep_or_too_large_are_refused(text, cause):
    with pytest.raises(Refused, match=cause):
        read_definition_files([("jobs.yaml", text())])


async def test_a_request_too_large_is_refused_unread(office):
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Length": str((128 << 20) + 1)}
    assert (await office.http.post("definitions", headers=headers)).status_code == 413


async def queue_up(office, by, count):
    async with turn(office.engine) as db:
        await add_requests(db, 1, by, [{"operator": True}] * count)


@pytest.mark.parametrize(("role", "most"), [("user", 100), ("operator", 10_000)])
async def test_a_flood_of_requests_is_refused_at_its_limit_and_others_may_still_ask(office, role, most):
    await office.ask("PUT", "users/loop", {"role": role})
    token = (await office.post("users/loop/tokens"))["token"]
    await office.apply({"a": {"users": "loop"}, "b": {"users": "loop"}})
    await queue_up(office, "loop", most - 1)
    last, refused = [await office.call("POST", "jobs/a/runs", token=token) for _ in range(2)]
    assert (last.status_code, refused.status_code, refused.headers["retry-after"]) == (201, 429, "5")
    await office.post("jobs/b/runs", token=token)
    await office.post("jobs/a/runs")


async def test_uploads_count_as_requests(office):
    await office.ask("PUT", "users/loop", {"role": "user"})
    headers = {"Authorization": f"Bearer {(await office.post('users/loop/tokens'))['token']}"}
    await office.apply(
        {"a": {"steps": [{"load": {"file": "in/*.csv", "format": "claims", "connection": "firm", "table": "claim"}}]}},
        connections={"firm": {"url": "sqlite:///srv/firm.db"}},
        folders={"in": "/srv/in"},
        formats={"claims": {"uploads": {"job": "a", "users": ["loop"]}}},
    )
    await queue_up(office, "loop", floods.MOST_WAITING_OF_A_USER - 1)
    sent = [await office.http.post("formats/claims/uploads?name=a.csv", content="a", headers=headers) for _ in range(2)]
    assert [answer.status_code for answer in sent] == [201, 429]


async def test_one_callers_requests_wait_in_a_line_of_their_own(office, monkeypatch):
    monkeypatch.setattr(floods, "MOST_IN_LINE", 30)
    await office.apply({"a": {}})
    async with turn(office.engine):
        flood = [asyncio.create_task(office.call("POST", "jobs/a/runs")) for _ in range(31)]
        assert (await next(asyncio.as_completed(flood))).status_code == 429
        assert len(await office.get("jobs")) == 1  # the flood has not taken the console's connections
    assert sorted(answer.status_code for answer in await asyncio.gather(*flood)) == [201] * 30 + [429]


async def test_a_backlog_of_a_thousand_does_not_delay_another_job(office, hand):
    await office.apply({"a": {}, "b": {}})
    await queue_up(office, "admin", 1000)
    await office.request("b")
    await office.tick()
    assert await hand.claim() == ["a", "b"]
