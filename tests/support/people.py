"""Users of an `office`, with tokens or with browsers, and the routes that they may try."""

import re

import httpx
from fastapi.routing import iter_route_contexts

from qjs_console.sessions import proof_of

API = "/api/v1/"


async def token_of(office, name, role, **asked):
    await office.ask("PUT", f"users/{name}", {"role": role})
    return (await office.post(f"users/{name}/tokens", asked))["token"]


class Visitor(httpx.AsyncClient):
    """Keeps cookies, and sends the proof as our pages do. A path with no leading slash is the API's."""

    def __init__(self, app, address="192.0.2.1", origin="http://console"):
        transport = httpx.ASGITransport(app, client=(address, 1))
        super().__init__(transport=transport, base_url=origin)

    async def call(self, method, path, body=None):
        proof = {"QJS-Proof": proof_of(self.cookies.get("qjs-session", ""))}
        return await self.request(method, path if path.startswith("/") else API + path, json=body, headers=proof)

    async def follow(self, link):
        return await self.call("POST", "session/link", {"code": link["path"].partition("#")[2]})

    async def sign_in(self, name, password):
        return await self.call("POST", "session", {"name": name, "password": password})

    async def who(self):
        return (await self.call("GET", "me")).json().get("name")


async def visitor_of(office, name, role):
    await office.ask("PUT", f"users/{name}", {"role": role})
    visitor = Visitor(office.app)
    (await visitor.follow(await office.post("sign-in-links", {"user": name}))).raise_for_status()
    return visitor


def routes_of(app):
    """Such as "POST jobs/{name}/hold" for the API, and "GET /jobs" for anything else."""
    return [
        f"{method} {route.path_format.removeprefix(API)}"
        for route in iter_route_contexts(app.routes)
        for method in sorted((route.methods or {"GET"}) - {"HEAD"})
    ]


def is_among(route, patterns):
    """`patterns` is words: a method, and then the paths that go with it. A * stands for anything, and {} for any part."""
    method = None
    for word in patterns.split():
        if word.isupper():
            method = word
        elif re.fullmatch(re.escape(f"{method} {word}").replace(r"\*", ".*"), re.sub(r"\{\w+}", "{}", route)):
            return True
    return False
