import json
from base64 import urlsafe_b64decode, urlsafe_b64encode

import httpx
import pytest

from qjs_infra.embedded.programs import free_port
from tests.support.identity_provider import SECRET, running_provider
from tests.support.people import Visitor


@pytest.fixture(scope="module")
def provider():
    with running_provider() as provider:
        yield provider


async def way_back(visitor, provider, account, **altered):
    """The address to which the provider returns that account's browser."""
    address = httpx.URL((await visitor.get("/sign-in/with/Firm?then=/inbox")).headers["location"])
    return provider.call("POST", address.copy_merge_params(altered), data={"sub": account}).headers["location"]


async def enter(office, provider, account, **altered):
    """Their name and role, or why they were refused."""
    visitor = Visitor(office.app)
    answer = await visitor.get(await way_back(visitor, provider, account, **altered))
    me = (await visitor.call("GET", "me")).json()
    assert ("name" in me) == (answer.headers.get("location") == "/inbox")
    return f"{me['name']} {me['role']}" if "name" in me else answer.json()["detail"]


async def test_without_groups_only_users_added_for_the_provider_get_in(office, provider):
    await office.apply(identity_providers={"Firm": provider.definition()})
    assert SECRET[-10:] not in (await office.call("GET", "definitions")).text
    assert provider.url in (await office.call("GET", "http://console/setup/identity_provider", name="Firm")).text
    provider.add("a1", "desk@example.com")
    assert "not been given access" in await enter(office, provider, "a1")
    await office.ask("PUT", "users/Desk@example.com", {"role": "operator"})
    assert "not been given access" in await enter(office, provider, "a1")
    await office.ask("PUT", "users/desk@example.com", {"provider": "firm"})
    provider.add("unverified", "desk@example.com", email_verified=False)
    assert "not verified" in await enter(office, provider, "unverified")
    assert await enter(office, provider, "a1") == "Desk@example.com operator"

    provider.add("a1", "renamed@example.com")
    provider.add("successor", "desk@example.com")
    assert await enter(office, provider, "a1") == "Desk@example.com operator"
    assert "belongs to another account" in await enter(office, provider, "successor")
    await office.post("users/desk@example.com/reset")
    assert await enter(office, provider, "successor") == "Desk@example.com operator"
    assert len(await office.events("SignInRefused")) == 4

    token = (await office.post("users/desk@example.com/tokens"))["token"]
    assert (
        "no password here"
        in (await office.call("PUT", "me/password", {"password": "long enough words"}, token=token)).text
    )


async def test_groups_decide_who_gets_in_and_their_role_at_each_sign_in(office, provider):
    roles = {"admin": "it", "viewer": ["audit", "desk"]}
    await office.apply(identity_providers={"Firm": provider.definition(roles=roles, name_claim="nickname")})
    for groups, outcome in [
        ("audit-it", "in no group"),
        (["desk", "it"], "b admin"),
        ("desk", "b viewer"),
        ([], "in no group"),
    ]:
        provider.add("b1", "b@example.com", nickname="b", groups=groups)
        assert outcome in await enter(office, provider, "b1")
    for name, outcome in [("Admin", "not been given access"), ("a/b", "cannot be a name"), (None, "is missing")]:
        provider.add("b2", "b@example.com", nickname=name, groups=["it"])
        assert outcome in await enter(office, provider, "b2")
    assert [one["name"] for one in await office.get("users")] == ["admin", "b"]


def with_subject(tokens, subject):
    head, claims, signature = tokens["id_token"].split(".")
    claims = json.dumps(json.loads(urlsafe_b64decode(claims + "==")) | {"sub": subject})
    return tokens | {"id_token": f"{head}.{urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.{signature}"}


async def test_an_answer_counts_only_once_in_the_browser_that_asked_and_as_it_was_signed(office, provider, monkeypatch):
    await office.apply(identity_providers={"Firm": provider.definition(roles={"user": "staff"})})
    provider.add("c1", "c@example.com", groups=["staff"])
    mine, other = Visitor(office.app), Visitor(office.app)
    await other.get("/sign-in/with/Firm")
    address, cookies = await way_back(mine, provider, "c1"), dict(mine.cookies)
    for stranger in (other, Visitor(office.app)):
        assert "another browser" in (await stranger.get(address)).text
    assert (await mine.get(address)).status_code == 303
    other.cookies = cookies
    assert "invalid_grant" in (await other.get(address)).text

    assert "nonce" in await enter(office, provider, "c1", nonce="another")
    assert "invalid_grant" in await enter(office, provider, "c1", code_challenge="x" * 43)
    for claims in ({"aud": "another-client"}, {"iss": "https://login.example.com"}, {"exp": 1}):
        monkeypatch.setattr(provider, "claims", claims)
        assert "was not accepted" in await enter(office, provider, "c1"), claims
    monkeypatch.setattr(provider, "claims", {})
    monkeypatch.setattr(provider, "alter_tokens", lambda tokens: with_subject(tokens, "c2"))
    assert "bad_signature" in await enter(office, provider, "c1")
    monkeypatch.setattr(provider, "alter_tokens", lambda tokens: {"access_token": tokens["access_token"]})
    assert "no answer that can be used" in await enter(office, provider, "c1")


async def test_a_provider_that_is_set_up_wrongly_says_so(office, provider):
    for keys, cause in [({"issuer": "http://login.example.com"}, "https://"), ({"roles": {}}, "name a group")]:
        assert (
            cause
            in (await office.try_apply(json.dumps({"identity_providers": {"Firm": provider.definition(**keys)}}))).text
        )
    for keys, cause in [
        ({"issuer": f"http://127.0.0.1:{free_port()}"}, "no answer that can be used"),
        ({"client_secret": "${secret:unset}"}, "which is not set"),
    ]:
        await office.apply(identity_providers={"Firm": provider.definition(**keys)})
        answer = await Visitor(office.app).get("/sign-in/with/Firm")
        assert (answer.status_code, cause in answer.text) == (503, True)
    await office.apply(identity_providers={"Firm": provider.definition(client_secret="wrong")})
    assert "invalid_client" in await enter(office, provider, "anybody")
