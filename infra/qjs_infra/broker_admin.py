"""RabbitMQ's users, permissions and queues, through its management HTTP API."""

import hashlib
import re
import secrets
from base64 import b64encode
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qs, quote, unquote, urlsplit

from qjs_contracts.refusal import Refused
from qjs_infra.trust import trusting

if TYPE_CHECKING:
    import httpx

NOTHING = "^$"
"""The permission that covers no queue and no exchange."""

_ANSWER_SECONDS = 10


class BrokerAdminError(Exception):
    """The management API does not answer, or did not do what it was asked."""


def only(*names: str) -> str:
    """The permission that covers just these queues or exchanges."""
    return f"^({'|'.join(map(re.escape, names))})$"


def new_password() -> tuple[str, str]:
    """A password, and the salted hash from which its user can be made again without it."""
    password, salt = secrets.token_hex(24), secrets.token_bytes(4)
    return password, b64encode(salt + hashlib.sha256(salt + password.encode()).digest()).decode()


def url_for(broker_url: str, user: str, password: str) -> str:
    """The same broker and virtual host, for another user. The query is left out: it names files of this computer."""
    parts = urlsplit(broker_url)
    address = parts.netloc.rpartition("@")[2]
    return f"{parts.scheme}://{quote(user, safe='')}:{quote(password, safe='')}@{address}/{quote(_vhost(broker_url), safe='')}"


def _vhost(broker_url: str) -> str:
    return unquote(urlsplit(broker_url).path[1:]) or "/"


class BrokerAdmin:
    """Each call may be repeated, and then changes nothing more."""

    def __init__(self, client: "httpx.AsyncClient", vhost: str) -> None:
        self._client, self._vhost = client, vhost

    async def _call(self, method: str, *path: str, body: dict[str, Any] | None = None) -> bool:
        """False if there is no such thing to get or delete."""
        return (await self._ask(method, *path, body=body)).is_success

    async def _ask(self, method: str, *path: str, body: dict[str, Any] | None = None) -> "httpx.Response":
        import httpx

        where = f"RabbitMQ's management API at {self._client.base_url.netloc.decode()}"
        try:
            answer = await self._client.request(method, "/".join(quote(part, safe="") for part in path), json=body)
        except httpx.HTTPError as error:
            raise BrokerAdminError(f"{where} does not answer ({str(error) or type(error).__name__}).") from None
        if answer.is_success or (answer.status_code == 404 and method in ("GET", "DELETE")):
            return answer
        if answer.status_code in (401, 403):
            raise BrokerAdminError(f"{where} refuses the broker's user, which needs the tag `administrator`.")
        raise BrokerAdminError(f"{where} answered {answer.status_code} for {path[0]}: {answer.text[:200]}")

    async def is_cluster(self) -> bool:
        """A node that is down counts."""
        return len((await self._ask("GET", "nodes")).json()) > 1

    async def put_user(
        self,
        name: str,
        password_hash: str,
        *,
        read: str,
        most_connections: int,
    ) -> None:
        """With no tag, so that it cannot use this API. It can only read, from the queues that `read` matches."""
        user = {"password_hash": password_hash, "hashing_algorithm": "rabbit_password_hashing_sha256", "tags": ""}
        await self._call("PUT", "users", name, body=user)
        for limit, most in (("max-connections", most_connections), ("max-channels", most_connections * 10)):
            await self._call("PUT", "user-limits", name, limit, body={"value": most})
        permissions = {"configure": NOTHING, "write": NOTHING, "read": read}
        await self._call("PUT", "permissions", self._vhost, name, body=permissions)

    async def remove_user(self, name: str) -> bool:
        """Its connections are closed too. Returns whether there was one."""
        return await self._call("DELETE", "users", name)

    async def put_exchange(self, name: str, kind: str) -> None:
        await self._call("PUT", "exchanges", self._vhost, name, body={"type": kind, "durable": True})

    async def remove_exchange(self, name: str) -> bool:
        return await self._call("DELETE", "exchanges", self._vhost, name)

    async def put_queue(self, name: str, arguments: dict[str, Any], bindings: Iterable[tuple[str, str]]) -> None:
        """A durable queue, bound to each (exchange, routing key). One that is there already keeps its arguments."""
        if not await self._call("GET", "queues", self._vhost, name):
            await self._call("PUT", "queues", self._vhost, name, body={"durable": True, "arguments": arguments})
        for exchange, key in bindings:
            await self._call("POST", "bindings", self._vhost, "e", exchange, "q", name, body={"routing_key": key})

    async def remove_queue(self, name: str) -> bool:
        return await self._call("DELETE", "queues", self._vhost, name)


@asynccontextmanager
async def broker_admin(broker_url: str, api_url: str | None) -> AsyncIterator[BrokerAdmin]:
    """It signs in as the user in `api_url` or, if that has none, in `broker_url`, whose `cafile` it also trusts."""
    if not api_url or not api_url.startswith(("http://", "https://")):
        raise Refused(
            "this needs RabbitMQ's management API. Enable the plugin rabbitmq_management, and start the services with"
            " QJS_BROKER_API_URL, such as http://broker:15672."
        )
    import httpx

    api, broker = urlsplit(api_url), urlsplit(broker_url)
    signer = api if api.username else broker
    cafile = parse_qs(broker.query).get("cafile", [None])[0]
    async with httpx.AsyncClient(
        base_url=f"{api.scheme}://{api.netloc.rpartition('@')[2]}{api.path.rstrip('/').removesuffix('/api')}/api",
        auth=(unquote(signer.username or "guest"), unquote(signer.password or "guest")),
        timeout=_ANSWER_SECONDS,
        # Plain HTTP needs no certificates, which take long to load.
        verify=trusting(cafile) if api.scheme == "https" else False,
        trust_env=False,
    ) as client:
        yield BrokerAdmin(client, _vhost(broker_url))
