from urllib.parse import parse_qsl

from qjs_console.pages.forms import form_of, new_entry
from qjs_contracts.configuration import NAMED_SECTIONS
from qjs_contracts.steps.kinds import STEP_KINDS
from tests.support.office import on
from tests.support.people import visitor_of


async def names(office, **query):
    return [job["name"] for job in await office.get("jobs", **query)]


async def concerns(office):
    found = (await office.get("attention"))["concerns"]
    return {one["name"]: one for one in found if one["subject"] != "service"}


async def click(office, action):
    method, address = action["call"].split()
    path, _, query = address.partition("?")
    return (await office.call(method, path, action["body"], **dict(parse_qsl(query)))).status_code


async def test_jobs_are_filtered_sorted_and_paged(office):
    await office.apply(
        {
            "a": {"schedule": {"daily": "05:00"}, "group": "Night", "description": "Zip the logs"},
            "b": {"schedule": {"cron": "0 4 * * 1"}, "machine": ["M1", "M2"], "hold": True},
            "c": {"schedule": {"cron": "0 3 * * 1-5"}, "machine": "M2", "group": "night"},
            "d": {"schedule": {"daily": "02:00"}, "active": False, "hold": True},
        }
    )
    assert [await names(office, show=show) for show in ("active", "daily", "held")] == [list("abc"), list("ac"), ["b"]]
    assert (await names(office, group="NIGHT"), await names(office, machine="m2")) == (list("ac"), list("bc"))
    assert (await names(office, find="logs ZIP"), await names(office, find="%")) == (["a"], [])
    assert await names(office, find=f"#{(await office.job('c'))['id']}") == ["c"]
    assert await names(office, sort="next") == list("cbad")
    first = await office.call("GET", "jobs", limit=3, descending=True)
    assert ([job["name"] for job in first.json()], first.links["next"]["url"][-8:]) == (list("dcb"), "offset=3")
    assert not (await office.call("GET", "jobs", limit=3, offset=3)).links


async def test_the_list_follows_a_change_of_zone_and_a_renamed_parent(office):
    await office.apply({"parent": {"schedule": {"daily": "05:00"}}, "child": {"run_if_done": "parent"}})
    await office.post("jobs/parent/rename", {"to": "fetch"})
    await office.apply(settings={"zone": "Europe/Paris"})
    assert [(job["schedule"], job["revision"]) for job in await office.get("jobs")] == [
        ("whenever fetch has succeeded", 2),
        ("every day at 05:00 (Europe/Paris)", 2),
    ]


async def test_runs_are_paged_without_gaps(office, hand):
    await office.hire("M2")
    await office.apply({"here": {}, "there": {"machine": "M2"}})
    runs = [await office.request(job) for job in ("here", "there", "here", "here")]
    await office.work(hand)
    for query in ({"machine": "m1"}, {"job": "here"}, {"status": "SUCCESS"}):
        first = await office.get("runs", limit=2, **query)
        rest = await office.get("runs", before=first[-1]["id"], **query)
        assert [run["id"] for run in first + rest] == [runs[3], runs[2], runs[0]]
    assert [run["status"] for run in await office.get("runs", machine="M2")] == ["DUE"]


async def test_each_trouble_is_shown_once_with_the_action_that_mends_it(office, hand):
    await office.apply(
        {
            "broken": {"schedule": {"every": "1m"}},
            "new": {"hold": True},
            "once": {"hold": "ONE-TIME"},
            "stranded": {"machine": "M9", "schedule": {"daily": "00:02"}},
            "retired": {"machine": "M8", "active": False},
        }
    )
    await office.wait_until(on("00:01"))
    await office.work(hand, failing=["broken"])
    await office.wait_until(on("00:02"))
    await office.wait_until(on("00:20"))
    await office.why("new")  # so that a dispatcher counts as running
    found = await concerns(office)
    assert [(name, one["kind"]) for name, one in found.items()] == [
        ("M9", "silent"),
        ("broken", "failed"),
        ("stranded", "late"),
        ("new", "held"),
    ]
    assert (found["broken"]["cause"], "M9 is offline" in found["stranded"]["cause"]) == ("it broke", True)
    # The second click is someone else's, on a page that is not yet current.
    assert [await click(office, found[name]["action"]) for name in ("broken", "broken", "new")] == [201, 409, 200]
    assert await office.work(hand) == ["broken"]
    assert list(await concerns(office)) == ["M9", "stranded"]


async def test_a_lost_run_is_not_repeated_without_a_question(office, hand):
    await office.apply({"payments": {}})
    await office.request("payments")
    await office.tick()
    await hand.claim()
    hand.silent = True
    await office.wait(70)
    assert "may be done twice" in (await concerns(office))["payments"]["action"]["confirm"]


async def test_a_failed_trial_of_one_step_does_not_start_the_whole_job_without_a_question(office, hand):
    await office.apply({"payments": {"steps": [{"command": "check"}, {"command": "pay"}]}})
    await office.request("payments", steps=["1"])
    await office.work(hand, failing=["payments"])
    assert "Run the whole job" in (await concerns(office))["payments"]["action"]["confirm"]


async def test_an_operator_changes_when_a_job_runs_and_never_what_it_does(office):
    await office.apply({"backup": {}})
    await office.ask("PUT", "users/desk", {"role": "operator"})
    token = (await office.post("users/desk/tokens"))["token"]

    async def status(**changes):
        return (await office.call("PATCH", "jobs", {"jobs": {"backup": {"set": changes}}}, token=token)).status_code

    assert await status(schedule={"daily": "01:00"}, machine="M2") == 200
    for key, value in {
        "steps": {"shell": "id"},
        "env": {"A": "b"},
        "users": "desk",
        "report": {"to": "a@example.com"},
    }.items():
        assert await status(**{key: value}) == 403
    for path in ("definitions/job/other", "definitions/machine/M1"):
        given = {"machine": "M1", "steps": {"shell": "id"}} if "job" in path else {"cap": 1}
        assert (await office.call("PUT", path, {"definition": given}, token=token)).status_code == 403


async def test_a_new_or_renamed_job_never_takes_the_place_of_another(office):
    await office.apply({"one": {}, "two": {"description": "mine"}})
    one = await office.get("definitions/job/one")
    for body in (
        {"definition": one["definition"]},
        {"definition": one["definition"] | {"renamed_from": "one"}, "version": "1"},
    ):
        assert (await office.call("PUT", "definitions/job/TWO", body)).status_code == 409
    assert (await office.job("two"))["description"] == "mine"


async def test_no_page_reads_the_output_or_the_files_of_past_runs(office, hand):
    await office.apply({"chatty": {}})
    await office.request("chatty")
    await office.work(hand, failing=["chatty"])
    viewer = await visitor_of(office, "audit", "viewer")
    await office.sql("DROP TABLE output, file_piece")
    for address in ("/", "/jobs", "/jobs/chatty", "/runs"):
        assert "chatty" in (await viewer.get(address)).raise_for_status().text


def test_every_kind_of_definition_and_step_has_a_form():
    def check(part):
        for inner in part.parts + part.more:
            check(inner)
        for kind in (part.additions or [None]) if part.address else []:
            (entry,) = new_entry(part.address, kind).parts
            check(entry)
            seen.add(kind)

    seen = set()
    for section in (*NAMED_SECTIONS, "jobs", "rules", "settings", "accounts"):
        form = form_of(section, None)
        assert form.parts + form.more
        check(form)
    assert seen > {*STEP_KINDS, "daily", "add_task"}
