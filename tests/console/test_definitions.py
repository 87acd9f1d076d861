import json

import pytest

from tests.support.office import on

NIGHT = """
connections:
  firm: {url: "postgresql://app:hunter%402@db/firm"}
  vendor: {url: "sftp://firm@files.example.com/out", password: swordfish}
calendars:
  firm: {country: us}
jobs:
  download:
    machine: M1
    hold: true
    schedule: {daily: 05:30, except: [sat, sun, holidays], zone: America/New_York, calendar: firm}
    steps:
      - shell: |
          echo 'no: 02:30'
          echo two
  import:
    machine: M1
    run_if_done: [Download]
    steps: [{command: [true, "~", no]}]
  once:
    machine: M1
    schedule: {at: "2027-03-01T02:00:00Z"}
    steps: [{command: date}]
"""


async def refusal(office, text):
    response = await office.try_apply(text)
    assert response.status_code == 422
    return response.json()["detail"]


async def test_the_same_file_again_changes_nothing_even_once_its_single_time_has_passed(office):
    assert len((await office.try_apply(NIGHT)).json()["changes"]) == 6
    await office.wait_until(on("03:00"))
    before = await office.get("events")
    for _ in range(2):
        again = (await office.try_apply(NIGHT)).json()
        assert (again["changes"], again["unchanged"]) == ([], 6)
    assert await office.get("events") == before


async def test_an_export_applies_back_unchanged(office):
    await office.try_apply(NIGHT)
    exported = (await office.call("GET", "definitions")).text
    assert "hold: INIT-SETUP" in exported
    assert (await office.try_apply(exported)).json()["changes"] == []


async def test_an_sftp_server_with_no_host_key_is_pointed_out_before_the_night(office):
    vendor = {"url": "sftp://firm@localhost/out"}
    assert "has no host_key" in (await office.apply(connections={"vendor": vendor}))["warnings"][0]
    assert not (await office.apply(connections={"vendor": vendor | {"host_key": "ssh-ed25519 AAAA"}}))["warnings"]


async def test_a_password_typed_into_a_connection_is_kept_only_as_a_secret(office):
    await office.try_apply(NIGHT)
    shown = (await office.call("GET", "definitions")).text + json.dumps(await office.get("events", audit=True))
    stored = str(await office.sql("SELECT * FROM scheduler, secret"))
    assert not any(word in shown + stored for word in ("hunter", "swordfish"))
    async with office.engine.connect() as db:
        assert sorted((await office.vault.read_all(db)).values()) == ["hunter@2", "swordfish"]
    (change,) = (await office.try_apply(NIGHT.replace("swordfish", "marlin"))).json()["changes"]
    assert (change["name"], change["change"]) == ("vendor", "updated")
    assert {"by": "admin", "data": {"detail": 'connection "vendor" was updated'}}.items() <= (
        await office.events("ConfigurationChanged")
    )[-1].items()


@pytest.mark.parametrize(
    "url",
    [
        "sftp://me@firm.com:hunter2@host",
        "mssql://h/db?odbc_connect=UID=a;PWD=hunter2;X=1",
        "postgresql://h/db?password=hunter2",
    ],
)
async def test_a_password_is_found_wherever_a_url_keeps_it(office, url):
    await office.apply(connections={"other": {"url": url}})
    async with office.engine.connect() as db:
        assert list((await office.vault.read_all(db)).values()) == ["hunter2"]
    assert "hunter2" not in (await office.call("GET", "definitions")).text


@pytest.mark.parametrize(
    ("run", "message"),
    [
        ("do qfilstep", 'run: no program is called "qfilstep". Did you mean "qfilestep"?'),
        ("do letters", "letters needs an argument for code"),
        ("do letters with 1, 2", "letters is given 2 arguments, and takes 1 (code)"),
        ('do qfilestep with "DEBT.DESK"', "QFileStep fires a trigger of SYSTEM"),
        ('do qfilestep with "X", "debt.desk = ${param:desk}"', "a value is never pasted into a filter"),
    ],
)
async def test_a_wrong_run_statement_is_refused(office, run, message):
    await office.apply(programs={"letters": {"params": "code", "steps": {"command": "date"}}})
    assert message in await refusal(office, json.dumps({"jobs": {"a": {"machine": "M1", "run": run}}}))


async def test_a_program_cannot_be_changed_or_deleted_from_under_its_job(office):
    await office.apply(
        {"a": {"steps": [{"run": "do letters with 1"}]}},
        programs={"letters": {"params": "code", "steps": {"command": "date"}}},
    )
    assert 'the stored job "a": letters is given 1' in await refusal(
        office, "programs: {letters: {steps: {command: date}}}"
    )
    assert "is used by a" in (await office.call("DELETE", "definitions/program/letters")).text


async def test_apply_neither_lifts_a_hold_nor_brings_one_back(office):
    await office.try_apply(NIGHT)
    await office.post("jobs/download/release")
    await office.post("jobs/import/hold")
    await office.try_apply(NIGHT.replace("machine: M1", "machine: M2"))
    assert [job["hold"] and job["hold"]["reason"] for job in await office.get("jobs")] == [None, "MAN-USER", None]


@pytest.mark.parametrize(
    ("wrong", "right", "message"),
    [
        (
            "[downlaod]",
            "[Download]",
            'jobs.yaml:17: job "import": run_if_done: no job is called "downlaod". Did you mean "download"?',
        ),
        ("hold: true\n    run_if_done: import", "hold: true", "a cycle: "),
        (
            "2027-02-28T02",
            "2027-03-01T02",
            'jobs.yaml:21: job "once": schedule: 2027-02-28 02:00:00 UTC has already passed',
        ),
        ("calendar: frim", "calendar: firm", 'no calendar is called "frim". Did you mean "firm"?'),
        ("}", ", calendar: firm}", "no calendar says which days are holidays"),
        ("echo ${param:day}", "echo two", 'jobs.yaml:12: job "download": step 1: no parameter is called "day"'),
        ("  IMPORT:", "  once:", 'jobs.yaml:19: job "IMPORT": it is also defined at jobs.yaml:15'),
    ],
)
async def test_one_wrong_definition_is_named_and_nothing_is_applied(office, wrong, right, message):
    assert message in await refusal(office, NIGHT.replace(right, wrong))
    assert (await office.get("jobs"), await office.get("secrets"), await office.get("events")) == ([], [], [])


async def test_a_cycle_through_jobs_that_are_not_in_the_file_is_refused(office):
    await office.apply({"a": {}, "b": {"run_if_done": "a"}, "c": {"run_if_done": "b"}})
    message = await refusal(office, "jobs: {a: {machine: M1, run_if_done: c, steps: [{command: date}]}}")
    assert all(link in message for link in ("a waits for c", "c waits for b", "b waits for a"))


async def test_a_dry_run_says_what_would_change_and_changes_nothing(office):
    answer = (await office.try_apply(NIGHT, dry_run=True)).json()
    assert answer["changes"][-2] == {
        "kind": "job",
        "name": "import",
        "change": "created",
        "schedule": "whenever download has succeeded",
    }
    assert await office.get("jobs") == []


@pytest.mark.parametrize("way", ["command", "file"])
async def test_a_rename_keeps_history_and_dependants(office, hand, way):
    await office.apply({"old": {}, "child": {"run_if_done": "old"}})
    await office.request("old")
    await office.work(hand)
    identity = (await office.job("old"))["id"]
    if way == "command":
        await office.post("jobs/old/rename", {"to": "new"})
    else:
        await office.apply({"new": {"renamed_from": "old"}})
        assert (await office.apply({"new": {"renamed_from": "old"}}))["changes"] == []
    await office.request("new")
    assert await office.work(hand) == ["new", "child"]
    assert ((await office.job("new"))["id"], await office.story("new")) == (identity, ["SUCCESS", "SUCCESS"])
    assert (await office.get("jobs/child/revisions"))[0]["definition"]["run_if_done"] == ["new"]


def naming(job):
    load = {"file": "in/*.csv", "connection": "firm", "table": "t", "follow_up": {"jobs": [job]}}
    return {
        "webhook": {
            "webhooks": {"w": {"url": "http://127.0.0.1:9", "secret": "s", "events": "JobFailed", "jobs": job}}
        },
        "format": {"formats": {"f": {"columns": [{"name": "a"}], "uploads": {"job": job}}}},
        "job": {"jobs": {"loader": {"steps": [{"load": load}]}}},
    }


@pytest.mark.parametrize("kind", naming("old"))
async def test_a_job_keeps_a_name_that_something_calls_it_by(office, kind):
    await office.apply({"old": {}}, folders={"in": "/srv/in"}, connections={"firm": {"url": "sqlite:///firm.db"}})
    with pytest.raises(AssertionError, match="Did you mean"):
        await office.apply(**naming("olld")[kind])
    await office.apply(**naming("OLD")[kind])
    assert f"old is named by the {kind}" in (await office.call("DELETE", "jobs/old")).text
    assert f"old is named by the {kind}" in (await office.call("POST", "jobs/old/rename", {"to": "new"})).text
    together = naming("new")[kind]
    await office.apply({"new": {"renamed_from": "old"}, **together.pop("jobs", {})}, **together)
    assert "new" in [job["name"] for job in await office.get("jobs")]


async def test_each_revision_has_an_author_and_a_time(office):
    await office.apply({"backup": {}})
    await office.wait_until(on("09:00"))
    assert (await office.apply({"backup": {"run_order": 5}}))["changes"][0]["change"] == "updated run_order"
    found = [(one["number"], one["author"], one["made_at"][11:16]) for one in await office.get("jobs/backup/revisions")]
    assert found == [(2, "admin", "09:00"), (1, "admin", "00:00")]


async def test_a_deleted_job_stops_and_keeps_its_history(office, hand):
    await office.apply({"parent": {"schedule": {"every": "1h"}}, "child": {"run_if_done": "parent"}})
    assert "parent of child" in (await office.call("DELETE", "jobs/parent")).text
    await office.ask("DELETE", "jobs/child")
    await office.wait_until(on("01:00"))
    await hand.claim()
    assert "is running" in (await office.call("DELETE", "jobs/parent")).text
    await hand.finish("parent")
    await office.wait_until(on("02:00"))
    await office.ask("DELETE", "jobs/parent")
    await office.wait_until(on("03:00"))
    assert (await office.get("jobs"), await office.story("parent")) == ([], ["SUCCESS", "SKIPPED deleted"])


async def test_what_is_in_use_cannot_be_deleted(office):
    await office.try_apply(NIGHT)
    assert "is used by download" in (await office.call("DELETE", "definitions/calendar/firm")).text
    assert "is used by connection firm" in (await office.call("DELETE", "secrets/connection.firm")).text
    await office.ask("DELETE", "definitions/connection/firm")
    await office.ask("DELETE", "secrets/connection.firm")
    assert [secret["name"] for secret in await office.get("secrets")] == ["connection.vendor.password"]


async def test_neither_folder_of_a_watch_can_be_deleted(office):
    watch = {"files": "orders/*.pdf", "set_aside": "strays"}
    await office.apply({"a": {"watch": watch}}, folders={"orders": "/srv/orders", "strays": "/srv/strays"})
    for folder in ("orders", "strays"):
        assert "is used by a" in (await office.call("DELETE", f"definitions/folder/{folder}")).text


async def test_what_is_missing_but_may_come_is_a_warning(office):
    job = {"env": {"KEY": "${secret:vendor}"}, "notify": {"lan": "admn", "on_error": "ops@example.com"}}
    warnings = "\n".join((await office.apply({"backup": job}))["warnings"])
    for words in (
        "qjs secret set vendor",
        '"M1" has not connected',
        'Did you mean "admin"?',
        'no connection is called "mail"',
    ):
        assert words in warnings
