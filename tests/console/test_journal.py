import asyncio
import html
import re

from qjs_contracts.events import Event
from qjs_infra.lan_mail import post_to_inboxes
from qjs_infra.transitions import log_event
from tests.support.office import on
from tests.support.people import is_among, routes_of, visitor_of

# Every other route that is not a GET needs a line in ACTIONS.
CHANGE_NOTHING = "POST eval previews outlooks rule-trials /rules/preview /rules/trial"
ONES_OWN_MAIL = "POST inbox/*"

PASSWORD = "quartz meadow anchor"
DEFINED = {
    "folders": {"in": "/srv/in"},
    "connections": {
        "firm": {"url": "postgresql://app@127.0.0.1:1/firm"},
        "mail": {"url": "smtp://127.0.0.1:1", "from": "scheduler@example.com"},
    },
    "reports": {"dues": {"connection": "firm", "query": "select 1"}},
    "rules": {"idle": {"trigger": "SYSTEM.IDLE", "actions": [{"note": "Idle"}]}},
    "formats": {"claims": {"uploads": {"job": "load"}}},
}
JOBS = {
    "a": {"group": "g"},
    "b": {},
    "own": {"run_local_ok": True},
    "load": {"steps": [{"load": {"file": "in/*.csv", "format": "claims", "connection": "firm", "table": "claim"}}]},
}
LEFT_BY_SERVICES = [
    """INSERT INTO process (service, name, host, pid, metrics_url, lease, started_at, renewed_at)
       SELECT one, one, 'here', 1, '', '1 year', qjs_now(), qjs_now() FROM unnest(ARRAY['notifier', 'qfilestep']) one""",
    """INSERT INTO batch (trigger, frozen, status, matches, made_at)
       SELECT 'T', '{}', one, 1, qjs_now() FROM unnest(ARRAY['applying', 'stopped', 'done']) one""",
    """INSERT INTO delivery (kind, recipient, subject, body, made_at, next_at)
       VALUES ('report', 'a@example.com', '', '', qjs_now(), qjs_now())""",
    "INSERT INTO file (run_id, name, size, made_at, role) VALUES (0, 'a.pdf', 0, qjs_now(), 'made')",
    "INSERT INTO document_batch (run_id, code, descr, byuser, pcname, timestart) VALUES (0, 'L', '', '', '', qjs_now())",
    """INSERT INTO document (batch_id, task, ourfile, taskcode, doc_codes, files, timestart, timeend, seconds)
       VALUES (1, '', '1', 'L', '{L}', '{1}', qjs_now(), qjs_now(), 0)""",
]
ANSWERS = {
    "test_mail": '{"passed": [], "failed": null, "answer": ""}',
    "try_mail_server": '{"passed": [], "failed": null, "answer": ""}',
    "watch": "[]",
    "undo": '{"restored": 0, "kept": 0, "sent": 0, "left": []}',
}
ACTIONS = [
    ("POST definitions", {"files": [{"text": "machines: {M1: {cap: 2}}"}]}),
    ("PUT definitions/folder/out", {"definition": {"path": "/srv/out"}}),
    ("DELETE definitions/folder/out", None),
    ("POST withdrawals", {"entries": [{"kind": "machine", "name": "m1", "definition": {"cap": 2}}]}),
    ("POST jobs/b/rename", {"to": "c"}),
    ("DELETE jobs/c", None),
    ("PUT secrets/key", {"value": "hunter2"}),
    ("DELETE secrets/key", None),
    ("POST jobs/a/runs", None),
    ("POST runs/1/terminate", None),
    ("POST jobs/a/hold", None),
    ("POST jobs/a/release", None),
    ("POST groups/g/hold", None),
    ("POST groups/g/release", None),
    ("PATCH jobs", {"jobs": {"a": {"set": {"schedule": {"daily": "05:00"}}}}}),
    ("POST selection/hold", {"jobs": ["a"]}),
    ("POST selection/release", {"jobs": ["a"]}),
    ("POST selection/move", {"jobs": ["a"], "machine": "M2"}),
    ("POST selection/deactivate", {"jobs": ["a"]}),
    ("POST selection/activate", {"jobs": ["a"]}),
    ("POST selection/expire", {"jobs": ["a"]}),
    ("POST jobs/load/loads", {}),
    ("POST formats/claims/uploads?name=a.csv", "a"),
    ("POST batches/1/stop", None),
    ("POST batches/2/resume", None),
    ("POST batches/3/undo", None),
    ("POST triggers/install", None),
    ("POST documents/1/qa", {"passed": True}),
    ("POST deliveries/cancel", {"delivery": 1}),
    ("POST deliveries/resend", {"delivery": 1}),
    ("POST mail/test", {"to": "a@example.com"}),
    ("POST scheduler/pause", None),
    ("POST scheduler/reset", None),
    ("POST services/mail/disable", None),
    ("POST executors/pause", {"target": "M1"}),
    ("PUT executors/slots", {"target": "M1", "slots": 2}),
    ("POST machines/M2/credentials", None),
    ("DELETE machines/M2/credentials", None),
    ("POST jobs/own/here", {"host": "desk", "pid": 1}),
    ("POST rules/idle/off", None),
    ("POST reports/dues/runs", {}),
    ("POST connections/mail/test", None),
    ("POST subscribers", {"name": "audited"}),
    ("POST subscribers/audited/password", None),
    ("POST subscribers/audited/replay", {"since": "1h"}),
    ("DELETE subscribers/audited", None),
    ("PUT users/clerk", {}),
    ("POST users/clerk/tokens", None),
    ("POST users/clerk/reset", None),
    ("DELETE users/clerk", None),
    ("POST tokens", None),
    ("DELETE tokens/3", None),
    ("PUT me/password", {"password": PASSWORD}),
    ("POST sign-in-links", None),
    ("POST session/link", lambda last: {"code": last["path"].partition("#")[2]}),
    ("DELETE session", None),
    ("POST session", {"name": "chief", "password": PASSWORD}),
]


async def answered(office, call):
    """Stands in for the service that an action waits for."""
    task = asyncio.create_task(call)
    while not (await asyncio.wait([task], timeout=0.05))[0]:
        for kind, result in ANSWERS.items():
            await office.sql(
                "UPDATE errand SET answer = :answer WHERE kind = :kind", answer=f'{{"result": {result}}}', kind=kind
            )
    return task.result()


async def test_every_change_and_action_leaves_its_author_in_the_audit_trail(office, hand, servers):
    office.app.state.broker_url, office.app.state.broker_api_url = servers.broker_url, servers.broker_api_url
    tried = [action.partition("?")[0] for action, _ in ACTIONS]
    untried = [
        route
        for route in routes_of(office.app)
        if not is_among(route, f"GET * {CHANGE_NOTHING} {ONES_OWN_MAIL}")
        and not any(re.fullmatch(re.sub(r"\{\w+}", "[^/]+", route), one) for one in tried)
    ]
    assert untried == []

    await office.apply(JOBS, **DEFINED)
    for statement in LEFT_BY_SERVICES:
        await office.sql(statement)
    chief, last = await visitor_of(office, "chief", "admin"), None
    for action, body in ACTIONS:
        (latest,) = await office.get("events", limit=1)
        response = await answered(office, chief.call(*action.split(), body(last) if callable(body) else body))
        assert response.is_success, (action, response.text)
        assert await office.get("events", by="Chief", after=latest["id"]), action
        last = response.json()
    trail = str(await office.get("events", limit=1000))
    assert not any(secret in trail for secret in ("hunter2", PASSWORD, "qjs_"))


async def keys_on(visitor, path, onward="Older"):
    """The rows of a list, through all of its pages."""
    keys, address = [], path
    while True:
        page = (await visitor.get(address)).raise_for_status().text
        keys += re.findall(r'<(?:tr|li|section class="card my-job") data-key="([^"]+)"', page)
        if not (link := re.search(rf'href="([^"]+)">{onward}<', page)):
            return keys
        address = path.partition("?")[0] + html.unescape(link[1])


async def test_the_log_pages_through_just_what_was_asked_for(office, hand):
    await office.apply({"often": {"schedule": {"every": "1h"}, "missed": "all"}, "other": {}})
    await office.request("often")
    await office.request("other")
    await office.work(hand, failing=["other"])
    await office.wait_until(on("00:00", 2))
    await office.work(hand)
    viewer, everything = await visitor_of(office, "audit", "viewer"), (await office.get("events", limit=1000))[::-1]
    assert len(everything) > 100
    for query, fits in {
        "job=&by=&day=": lambda one: True,
        "job=Often": lambda one: one["job"] == "often",
        "job=often&show=audit": lambda one: one["job"] == "often" and one["by"],
        "by=audit": lambda one: one["by"] == "audit",
        "show=troubles&job=other": lambda one: one["type"] == "JobFailed",
        "run=2": lambda one: one["run"] == 2,
        "day=2027-03-01": lambda one: one["at"] < "2027-03-02",
        "day=2027-03-02": lambda one: True,
    }.items():
        assert await keys_on(viewer, f"/log?{query}") == [str(one["id"]) for one in everything if fits(one)] != [], (
            query
        )
    assert await keys_on(viewer, "/log?day=2027-02-28") == []
    assert "Did you mean" in (await viewer.get("/log?job=ofen")).text
    assert "not a date" in (await viewer.get("/log?day=soon")).text


async def test_a_follower_of_the_log_does_not_pass_an_event_that_has_yet_to_commit(office):
    await office.apply({"early": {}})
    await office.wait(60)
    async with office.engine.begin() as slow:
        await log_event(slow, Event.CONFIGURATION_CHANGED, detail="slow")
        await office.apply({"quick": {}})
        *_, last = await office.get("events", after=0)
        assert last["job"] == "early"
    rest = await office.get("events", after=last["id"])
    assert [event["job"] or event["data"]["detail"] for event in rest] == ["slow", "quick"]


async def test_long_lists_of_mail_jobs_and_people_are_paged_and_each_has_only_their_own(office):
    await office.apply({f"job {n:02}": {"users": ["other", "CLERK"] if n % 2 else "clerks"} for n in range(60)})
    await office.apply({"job 01": {}})
    clerk, chief = await visitor_of(office, "Clerk", "user"), await visitor_of(office, "chief", "admin")
    assert len(set(await keys_on(clerk, "/my-jobs", "Next page"))) == 29
    assert len(await keys_on(clerk, "/my-jobs?q=JOB 1")) == 5
    assert await keys_on(chief, "/my-jobs") == []

    async with office.engine.begin() as db:
        await post_to_inboxes(db, ["clerk"], ["subject"] * 60, ["body"] * 60, None)
    for path in ("inbox/60/archive", "inbox/59/read"):
        assert [(await one.call("POST", path)).status_code for one in (chief, clerk)] == [404, 200]
    assert (await chief.get("/inbox/1")).status_code == 404
    for show, mails in [("all", range(59, 0, -1)), ("unread", range(58, 0, -1)), ("archived", [60])]:
        assert await keys_on(clerk, f"/inbox?show={show}") == list(map(str, mails))

    await office.sql("INSERT INTO person SELECT 'p' || n, 'P' || n, 'user', qjs_now() FROM generate_series(1, 120) n")
    assert len(set(await keys_on(chief, "/people", "Next page"))) == 123
