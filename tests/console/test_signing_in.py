import asyncio
import re
import threading
from functools import partial

import argon2
import pytest

from qjs_console.api.app import build_app
from qjs_console.pages.sign_in import own_address
from tests.support.people import Visitor, token_of, visitor_of

PASSWORD, ANOTHER = "pétrel lantern gravel", "quartz meadow anchor"


@pytest.fixture
def cheap_hashes(monkeypatch):
    monkeypatch.setattr(argon2, "PasswordHasher", partial(argon2.PasswordHasher, 1, 8, 1))


@pytest.fixture
async def clerk(office, cheap_hashes):
    """The browser in which the password was set."""
    visitor = await visitor_of(office, "Clerk", "user")
    (await visitor.call("PUT", "me/password", {"password": PASSWORD})).raise_for_status()
    return visitor


async def test_a_link_works_once_for_half_an_hour_and_a_session_for_a_day(office):
    first, late, visitor = await office.post("sign-in-links"), await office.post("sign-in-links"), Visitor(office.app)
    visitor.cookies["qjs-session"] = first["path"].partition("#")[2]
    assert await visitor.who() is None
    visitor.cookies.clear()
    answers = await asyncio.gather(visitor.follow(first), visitor.follow(first))
    assert sorted(one.status_code for one in answers) == [200, 403]
    assert visitor.cookies["qjs-session"] not in str(await office.sql("SELECT * FROM session"))
    await office.wait(30 * 60)
    assert (await Visitor(office.app).follow(late)).status_code == 403
    assert await visitor.who() == "admin"
    await office.wait(23.5 * 3600)
    assert await visitor.who() is None


async def test_a_session_ends_with_signing_out_or_with_its_user(office):
    leaving, removed = await visitor_of(office, "a", "user"), await visitor_of(office, "b", "user")
    copied = dict(leaving.cookies)
    await leaving.call("DELETE", "session")
    leaving.cookies = copied
    await office.ask("DELETE", "users/b")
    await office.ask("PUT", "users/b", {"role": "admin"})
    assert [await leaving.who(), await removed.who()] == [None, None]


async def test_an_action_needs_the_proof_from_a_page_of_that_session(office):
    mine, other = await visitor_of(office, "a", "operator"), await visitor_of(office, "b", "operator")
    for source, status in [(other, 401), (mine, 200)]:
        proof = re.search(r'name="proof" content="(\w+)"', (await source.get("/me")).text)[1]
        assert (await mine.post("/api/v1/scheduler/pause", headers={"QJS-Proof": proof})).status_code == status
    code = (await office.post("sign-in-links"))["path"].partition("#")[2]
    for path, body in [("session/link", {"code": code}), ("session", {"name": "a", "password": PASSWORD})]:
        assert "QJS-Proof" in (await Visitor(office.app).post(f"/api/v1/{path}", json=body)).json()["detail"]


async def test_the_cookie_is_kept_from_scripts_other_sites_and_plain_http(office):
    for origin, flags in [("http://console", set()), ("https://console", {"Secure"})]:
        answer = await Visitor(office.app, origin=origin).follow(await office.post("sign-in-links"))
        wanted = {"HttpOnly", "SameSite=lax", "Path=/", "Max-Age=86400"} | flags
        assert set(answer.headers["set-cookie"].split("; ")[1:]) == wanted


def test_signing_in_never_leads_to_another_site():
    for address in ("//example.com", "/\\example.com", "https://example.com", "/\t/example.com", "/{a}/example.com"):
        assert own_address(address) == "/"
    assert own_address("/log?show=audit") == "/log?show=audit"


async def test_nobody_has_a_password_until_they_set_one_and_it_is_kept_as_argon2id(office):
    visitor = Visitor(office.app)
    assert (await visitor.sign_in("admin", "")).status_code == 403
    for weak in ("too short", "aaaaaaaaaaaaaaaa", "AdminAdmin123", "x" * 201):
        assert (await office.call("PUT", "me/password", {"password": weak})).status_code == 422
    await office.ask("PUT", "me/password", {"password": PASSWORD})
    assert (await office.sql("SELECT password FROM person"))[0][0].startswith("$argon2id$v=19$m=65536,t=3,")
    await visitor.sign_in(" ADMIN ", PASSWORD.replace("é", "e\u0301"))
    assert await visitor.who() == "admin"


async def test_a_change_needs_the_current_password_and_ends_the_other_sessions_and_links(office, clerk):
    other, link = Visitor(office.app), await office.post("sign-in-links", {"user": "clerk"})
    await other.sign_in("clerk", PASSWORD)
    assert (await clerk.call("PUT", "me/password", {"password": ANOTHER})).status_code == 403
    assert await other.who() == "Clerk"
    await clerk.call("PUT", "me/password", {"password": ANOTHER, "current": PASSWORD})
    assert [await clerk.who(), await other.who(), (await other.follow(link)).status_code] == ["Clerk", None, 403]
    assert [(await other.sign_in("clerk", one)).status_code for one in (PASSWORD, ANOTHER)] == [403, 200]
    tries = [(await clerk.call("PUT", "me/password", {"password": PASSWORD, "current": "?"})) for _ in range(5)]
    assert tries[-1].status_code == 429


async def test_a_reset_voids_the_password_and_its_link_lets_a_new_one_be_set(office, clerk):
    token = await token_of(office, "clerk", "user")
    link = await office.post("users/clerk/reset")
    assert [await clerk.who(), (await clerk.sign_in("clerk", PASSWORD)).status_code] == [None, 403]
    await clerk.follow(link)
    assert (await clerk.call("PUT", "me/password", {"password": ANOTHER})).status_code == 200
    assert (await office.get("me", token=token))["has_password"]


async def test_guesses_wait_on_every_console_and_tell_nothing_about_who_exists(office, clerk):
    consoles, answers = [office.app, build_app(office.console_engine, office.vault)], {}
    for name in ("clerk", "admin", "my secret words"):
        tries = [await Visitor(consoles[n % 2], f"192.0.2.{n}").sign_in(name, "wrong") for n in range(6)]
        answers[name] = [(one.status_code, one.text) for one in tries]
    assert answers["clerk"] == answers["admin"] == answers["my secret words"]
    assert [status for status, _ in answers["clerk"]] == [403] * 5 + [429]
    assert (await Visitor(office.app).sign_in("clerk", PASSWORD)).status_code == 429
    refused = await office.events("SignInRefused")
    assert (len(refused), "secret words" in str(refused)) == (15, False)


async def test_guesses_made_at_once_gain_nothing(office, clerk):
    tries = await asyncio.gather(*(Visitor(office.app, f"192.0.2.{n}").sign_in("clerk", "wrong") for n in range(12)))
    assert sorted(one.status_code for one in tries) == [403] * 5 + [429] * 7


async def test_one_address_cannot_try_every_name(office, clerk):
    tries = [await Visitor(office.app, f"2001:db8::{n}").sign_in(f"name{n}", "wrong") for n in range(31)]
    assert [one.status_code for one in tries[-2:]] == [403, 429]
    assert (await Visitor(office.app, "2001:db8:1::1").sign_in("clerk", PASSWORD)).status_code == 200


async def test_a_stranger_keeps_out_no_known_browser_and_a_new_one_for_a_minute_at_most(office, clerk):
    stranger, waits = Visitor(office.app), []
    stranger.cookies["qjs-known"] = "made.up"
    while len(waits) < 6:
        if wait := re.search(r"in (\d+) seconds", (await stranger.sign_in("clerk", "wrong")).text):
            waits.append(int(wait[1]))
            assert (await clerk.sign_in("clerk", PASSWORD)).status_code == 200
            await office.wait(waits[-1])
    assert waits == [5, 10, 20, 40, 60, 60]
    assert (await Visitor(office.app).sign_in("clerk", PASSWORD)).status_code == 200
    await office.wait(16 * 60)
    assert [(await stranger.sign_in("clerk", "wrong")).status_code for _ in range(5)] == [403] * 5


async def test_a_flood_of_sign_ins_is_refused_and_holds_up_nothing_else(office, monkeypatch):
    gate, began = threading.Event(), []
    monkeypatch.setattr("qjs_console.passwords._hash", lambda password: (began.append(password), gate.wait(120)))
    tries = [asyncio.create_task(Visitor(office.app, f"192.0.2.{n}").sign_in(f"n{n}", "wrong")) for n in range(33)]
    try:
        assert (await next(asyncio.as_completed(tries))).status_code == 429
        assert (await office.get("me"))["name"] == "admin"
        assert len(began) <= 2
    finally:
        gate.set()
    assert sorted(one.status_code for one in await asyncio.gather(*tries)) == [403] * 32 + [429]
