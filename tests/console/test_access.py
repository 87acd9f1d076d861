import re

from tests.support.office import TOKEN
from tests.support.people import Visitor, is_among, routes_of, token_of, visitor_of

ROLES = ["user", "viewer", "operator", "admin"]
SCOPES = ["read", "run", "operate", "admin", "full"]

# Who may use each route, by the first line that has it. One that is not here must be for administrators alone.
OPEN_TO = {
    "public": """GET openapi.json asyncapi.json definitions/schema /static/* /files/{} /sign-in /sign-in/with/{}
                 POST session session/link""",
    "user": """GET jobs jobs/{}/why jobs/{}/next jobs/{}/current-run runs runs/{} runs/{}/output runs/{}/log runs/{}/files*
                   inbox uploads/* me tokens /pulse /me /my-jobs /inbox* / /runs* incoming /incoming
               POST inbox/* formats/{}/uploads jobs/{}/runs jobs/{}/here sign-in-links tokens
               PUT me/password
               DELETE session tokens/{}""",
    "viewer": """GET events deliveries status machines rules batches* ledger triggers document* checks filed* /log
                     attention subscribers conditions* forecast /jobs /jobs/{} /forecast /machines*
                     reports /batches* /incoming/fetched /letters* /reports* /rules /rules/edit /rules/fields*""",
    "operator": """GET definitions definitions/{}/{} jobs/{}/revisions /forms/{} /jobs/{}/edit /jobs/{}/revisions
                       columns /rules/preview /rules/columns
                   POST */hold */release jobs/{}/loads runs/{}/terminate scheduler/{} services/{}/{} executors/{}
                        eval previews deliveries/* batches/* documents/{}/qa selection/* outlooks
                        rule-trials reports/{}/runs /rules/preview /rules/trial
                   PUT definitions/{}/{} executors/slots PATCH jobs""",
}
# These hand out or take away a way in, so a token needs the scope `full`, and no expiry.
IN_PERSON = "POST sign-in-links tokens users/{}/tokens users/{}/reset PUT me/password DELETE tokens/{}"
# It turns away whoever has not just come from a provider, so it is tested with one.
NOT_WALKED = "GET /sign-in/callback"


def least_role(route):
    return next((role for role, patterns in OPEN_TO.items() if is_among(route, patterns)), "admin")


def least_scope(route):
    if is_among(route, IN_PERSON):
        return "full"
    return {"admin": "admin", "operator": "operate"}.get(least_role(route), "read" if "GET " in route else "run")


def bearer(office, token):
    visitor = Visitor(office.app)
    visitor.headers["Authorization"] = f"Bearer {token}"
    return visitor.call


async def walk(office, callers):
    """Each caller has a way to call, and says which of 401 and 403 a route that is not public owes them, if either."""
    routes = sorted(routes_of(office.app), key=lambda route: route == "DELETE session")
    assert {"GET /people", "POST jobs/{name}/runs"} < set(routes)
    wrong = []
    for route in (one for one in routes if not is_among(one, NOT_WALKED)):
        method, path = re.sub(r"\{\w+}", "99", route).split()
        for who, (call, owed) in callers.items():
            response = await call(method, path)
            expected = None if least_role(route) == "public" else owed(route)
            # The lack of a service that `office` does not run is no fault.
            refusal = response.status_code in (401, 403) or (
                response.is_server_error and "service" not in response.text
            )
            if (response.status_code if refusal else None) != expected:
                wrong.append(f"{route} ({least_role(route)}): {who} got {response.status_code}")
            assert "default-src 'none'" in response.headers["content-security-policy"], route
    assert not wrong, "\n".join(wrong)


async def test_every_route_and_page_asks_for_its_role(office):
    def owed_to(role):
        return lambda route: 403 if ROLES.index(role) < ROLES.index(least_role(route)) else None

    await walk(office, {role: ((await visitor_of(office, f"a-{role}", role)).call, owed_to(role)) for role in ROLES})


async def test_every_route_and_page_asks_who_calls_and_every_action_for_the_proof(office):
    cookie = await visitor_of(office, "chief", "admin")

    def without_proof(method, path):
        return cookie.request(method, path if path.startswith("/") else f"/api/v1/{path}")

    callers = {
        "nobody": (Visitor(office.app).call, lambda route: 401),
        "a wrong token": (bearer(office, "wrong"), lambda route: 401),
        "a cookie alone": (without_proof, lambda route: None if "GET " in route else 401),
    }
    await walk(office, callers)


async def test_every_route_and_page_asks_for_its_scope(office):
    def owed_to(scope):
        return lambda route: 403 if SCOPES.index(scope) < SCOPES.index(least_scope(route)) else None

    callers = {
        one: (bearer(office, await token_of(office, "chief", "admin", scope=one)), owed_to(one)) for one in SCOPES
    }
    expiring = bearer(office, await token_of(office, "chief", "admin", expires_in="1d"))
    await walk(office, callers | {"expiring": (expiring, lambda route: 403 if is_among(route, IN_PERSON) else None)})


async def test_a_scope_also_narrows_what_a_route_allows_by_role(office):
    await office.apply({"backup": {}})
    run, operate = [await token_of(office, "chief", "admin", scope=scope) for scope in ("run", "operate")]
    assert (await office.post("jobs/backup/runs", token=run))["asked_by"] == "chief"
    edit = await office.get("definitions/job/backup")
    edit["definition"]["steps"] = [{"shell": "true"}]
    for method, path, body, query in [
        ("PUT", "definitions/job/backup", edit, {}),
        ("POST", "deliveries/resend", {"delivery": 1, "to": "someone@example.com"}, {}),
        ("GET", "inbox", None, {"user": "admin"}),
    ]:
        assert (await office.call(method, path, body, token=operate, **query)).status_code == 403, path


async def test_a_token_never_carries_more_than_its_users_role(office):
    token = await token_of(office, "night", "operator", scope="operate")
    assert "more than night may do" in (await office.call("POST", "users/night/tokens", {"scope": "admin"})).text
    await office.ask("PUT", "users/night", {"role": "admin"})
    assert (await office.call("GET", "users", token=token)).status_code == 403
    await office.ask("PUT", "users/night", {"role": "viewer"})
    assert (await office.call("POST", "scheduler/pause", token=token)).status_code == 403


async def test_people_make_see_and_revoke_only_their_own_tokens(office):
    clerk = await visitor_of(office, "clerk", "user")
    made = (await clerk.call("POST", "tokens", {"scope": "read", "expires_in": "1h", "label": "sheet"})).json()
    assert [one["label"] for one in await office.get("tokens", token=made["token"])] == ["sheet"]
    assert (await clerk.call("DELETE", "tokens/1")).status_code == 404
    assert (await clerk.call("POST", "sign-in-links", {"user": "admin"})).status_code == 403
    for wrong in ({"expires_in": "0s"}, {"expires_in": "soon"}, {"scopes": ["read"]}):
        assert (await clerk.call("POST", "tokens", wrong)).status_code == 422
    await office.wait(3599)
    assert (await office.get("me", token=made["token"]))["tokens"] == 1
    await office.wait(1)
    assert (await office.call("GET", "me", token=made["token"])).status_code == 401


async def test_adding_a_user_twice_changes_no_role(office):
    await office.ask("PUT", "users/Night", {"role": "operator"})
    assert (await office.call("PUT", "users/night", {"role": "user", "new": True})).status_code == 409
    assert (await office.ask("PUT", "users/NIGHT", {}))["messages"] == ["Night has the role operator."]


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
    await office.ask("DELETE", f"tokens/{(await office.get('tokens'))[0]['id']}")
    assert (await office.call("GET", "jobs", token=token)).status_code == 401


async def test_the_last_administrator_cannot_be_locked_out(office):
    for narrow in ({"scope": "admin"}, {"expires_in": "1d"}):
        await office.post("tokens", narrow)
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
    for name in (r"\u0000", r"\ud800"):
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        assert (await office.http.post("previews", content=f'{{"job": "{name}"}}', headers=headers)).status_code == 422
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
