import re

from tests.support.office import TOKEN

ROLES = ["user", "viewer", "operator", "admin"]
LEAST_ROLE = {
    "user": r"GET (jobs|jobs/\{name}/(why|next|current-run)|runs.*|inbox|uploads/.*)"
    r"|POST (inbox/.*|formats/.*|jobs/\{name}/runs|sign-in-links)|DELETE session",
    "viewer": "GET (events|deliveries|status|machines|conditions.*|forecast|rules|batches.*|ledger|triggers|document.*|checks|filed.*)",
    "operator": r"(GET|PUT) definitions/\{kind}/\{name}|"
    r"GET (definitions|jobs/\{name}/revisions)|POST (.*/(hold|release|loads|terminate|\{action})|eval|previews)"
    "|POST (deliveries/resend|batches/.*|.*/qa)",
}


async def token_of(office, name, role):
    await office.ask("PUT", f"users/{name}", {"role": role})
    return (await office.post(f"users/{name}/tokens"))["token"]


async def test_every_route_asks_for_a_token_and_for_its_role(office):
    tokens = {role: await token_of(office, f"a-{role}", role) for role in ROLES}
    paths = (await office.http.get("openapi.json")).json()["paths"]
    routes = [f"{method.upper()} {path.removeprefix('/api/v1/')}" for path in paths for method in paths[path]]
    routes.remove("GET definitions/schema")
    routes.remove("POST session/link")
    assert len(routes) > 35
    for route in routes:
        least = next((role for role, pattern in LEAST_ROLE.items() if re.fullmatch(pattern, route)), "admin")
        method, path = re.sub(r"\{\w+}", "99", route).split()
        assert (await office.call(method, path, token="wrong")).status_code == 401, route
        for role in ROLES:
            status = (await office.call(method, path, token=tokens[role])).status_code
            assert (status == 403) == (ROLES.index(role) < ROLES.index(least)), (route, role)
            assert status != 500, route


async def test_an_ordinary_user_sees_and_starts_only_the_jobs_that_name_them(office, hand):
    clerk = await token_of(office, "Clerk", "user")
    await office.apply({"letters": {"users": "clerk", "one_time": True}, "payroll": {}})
    hidden = await office.request("payroll")
    assert [job["name"] for job in await office.get("jobs", token=clerk)] == ["letters"]
    assert await office.get("runs", token=clerk) == []
    for method, path in [("POST", "jobs/payroll/runs"), ("GET", f"runs/{hidden}/output"), ("GET", "jobs/payrol/why")]:
        response = await office.call(method, path, token=clerk)
        assert (response.status_code, "Did you mean" in response.text) == (404, False)
    assert (await office.call("POST", "jobs/letters/runs", {"ignore_parents": True}, token=clerk)).status_code == 403

    for _ in range(2):  # the second request passes the ONE-TIME hold
        assert (await office.post("jobs/letters/runs", token=clerk))["asked_by"] == "Clerk"
        assert "letters" in await office.work(hand)
    await office.post("jobs/letters/hold")
    assert "on hold (MAN-USER)" in (await office.call("POST", "jobs/letters/runs", token=clerk)).text


async def test_a_revoked_token_stops_working_and_none_is_stored_in_the_clear(office):
    token = await token_of(office, "night", "operator")
    stored = str(await office.sql("SELECT * FROM token"))
    assert not any(one in stored for one in (token, TOKEN))
    await office.ask("DELETE", f"tokens/{(await office.get('tokens'))[-1]['id']}")
    assert (await office.call("GET", "jobs", token=token)).status_code == 401


async def test_the_last_administrator_cannot_be_locked_out(office):
    for method, path, body in [
        ("DELETE", "users/admin", None),
        ("PUT", "users/admin", {"role": "viewer"}),
        ("DELETE", "tokens/1", None),
    ]:
        assert "no administrator" in (await office.call(method, path, body)).text
    assert [user["role"] for user in await office.get("users")] == ["admin"]


async def test_bad_input_is_refused_without_being_repeated(office):
    await office.apply({"backup": {"params": {"day": "mon"}}})
    too_long = await office.call("PUT", "secrets/big", {"value": "hunter2" * 10_000})
    assert (too_long.status_code, "hunter2" in too_long.text) == (422, False)
    assert (await office.call("GET", "jobs/a%00b/why")).status_code == 422
    assert (await office.call("GET", f"runs/{2**70}")).status_code == 422
    assert (await office.call("POST", "jobs/backup/runs", {"params": {"day": "\0"}})).status_code == 422
    assert (
        'Did you mean "day"?'
        in (await office.call("POST", "jobs/backup/runs", {"params": {"dya": "x"}})).json()["detail"]
    )
    assert (await office.call("POST", "jobs/backup/runs", {"steps": ["2"]})).status_code == 404
    assert (
        await office.call("POST", "definitions", {"files": [{"text": " " * 2**21}]}, token="wrong")
    ).status_code == 401
    assert await office.runs("backup") == []
