"""The boundary in its form that goes through the console, for a computer that has no password of the database."""

import asyncio
import json
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import psutil

from qjs_contracts.console_address import GATEWAY, LONG_POLL_SECONDS, check_way, is_local
from qjs_contracts.refusal import Refused
from qjs_infra.certificates import believing
from qjs_infra.complaints import Line, Troubles
from qjs_infra.database import as_json
from qjs_infra.executor_store import Facts, Renewal
from qjs_infra.parcels import Arriving, pack
from qjs_infra.presence import Presence
from qjs_infra.settings import WayToConsole
from qjs_infra.surveys import Findings, Survey
from qjs_infra.watch_marks import Mark, Watched

# The files that go along with a call. Those that come back are listed in its answer.
_PATHS: dict[str, Callable[[dict[str, Any]], list[str]]] = {
    "documents.file": lambda given: [path for entry in given["entries"] for path in entry["paths"]],
    "loads.tell_once": lambda given: given["mail"].get("attach", []),
    "queries.remember_rows": lambda given: [given["path"]],
    "site.keep": lambda given: [given["path"]],
    "site.mail": lambda given: [path for mail in given["mails"] for path in mail.get("attach", [])],
    "transfers.file_document": lambda given: [given["path"]],
}


class TurnedDown(ConnectionError):
    """The console has answered, and asking the same again will not do."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


def _is_untrusted(error: BaseException | None) -> bool:
    return error is not None and (
        isinstance(error, ssl.SSLCertVerificationError) or _is_untrusted(error.__cause__ or error.__context__)
    )


def _has_ended(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return not psutil.pid_exists(pid)


class ConsoleStore:
    def __init__(self, way: WayToConsole, token: str, transport: httpx.AsyncBaseTransport | None = None) -> None:
        check_way(way.url, way.private_network)
        if not (token.isascii() and token.isprintable()):
            raise Refused("QJS_MACHINE_TOKEN must be as `qjs machine add` has printed it.")
        self.identity: int | None = None
        self.shut_out = asyncio.Event()
        """Set once the console has said that it does not know the credential."""
        self._url, is_secure = way.url, way.url.lower().startswith("https")
        self._http = httpx.AsyncClient(
            base_url=way.url.rstrip("/") + GATEWAY,
            headers={"Authorization": f"Bearer {token.strip()}"},
            timeout=httpx.Timeout(30, connect=5),
            # The server closes an idle connection after five seconds. Each slot may have a call under way.
            limits=httpx.Limits(max_connections=None, keepalive_expiry=3),
            verify=is_secure and believing(way.ca_file),
            trust_env=is_secure and not is_local(way.url),  # a proxy would read plain HTTP
            transport=transport,
        )

    @asynccontextmanager
    async def _answer(self, method: str, path: str, **options: Any) -> AsyncIterator[httpx.Response]:
        try:
            async with self._http.stream(method, path, **options) as response:
                if response.is_success:
                    yield response
                    return
                await response.aread()
        except httpx.HTTPError as error:
            if _is_untrusted(error):
                advice = "Set QJS_CA_FILE to its authority's certificate, and use a name that it is made out to"
                raise TurnedDown(0, f"the certificate of {self._url} is not trusted ({error}). {advice}.") from None
            raise ConnectionError(f"the console does not answer: {str(error) or type(error).__name__}") from None
        status, detail = response.status_code, None
        with suppress(ValueError, LookupError, TypeError):
            detail = str(response.json()["detail"])
        # What a proxy says while the console is away may have any status.
        if detail is None or not response.is_client_error:
            raise ConnectionError(f"the console answered {status}{f': {detail}' if detail else ''}")
        if status == 401:
            self.shut_out.set()
        raise TurnedDown(status, detail)

    async def _ask(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        async with self._answer(method, path, content=None if body is None else as_json(body), **options) as response:
            return json.loads(await response.aread())

    def _own(self, path: str) -> str:
        if self.identity is None:
            raise ConnectionError("this executor is not registered")
        return f"{self.identity}/{path}"

    async def machine(self) -> str:
        return str((await self._ask("GET", "machine"))["name"])

    async def register(self, me: Presence) -> str:
        others = (await self._ask("GET", "machine"))["executors"]
        gone = [number for number, host, pid in others if host == me.host and (pid == me.pid or _has_ended(pid))]
        arrival = {key: getattr(me, key) for key in ("slots", "host", "pid", "metrics_url", "tools")}
        arrival |= {"lease_seconds": me.lease.total_seconds(), "gone": gone}
        self.identity, name = await self._ask("POST", "register", arrival)
        return str(name)

    async def renew(self) -> Renewal | None:
        try:
            if renewal := await self._ask("POST", self._own("renew")):
                return Renewal(**renewal)
        except TurnedDown as refusal:
            if refusal.status not in (401, 410):
                raise
        self.identity = None
        return None

    async def exchange(
        self, results: Facts, reports: Facts, chunks: Facts, free_slots: list[int], held: list[int] | None
    ) -> Facts:
        body = {"results": results, "reports": reports, "chunks": chunks, "free_slots": free_slots, "held": held}
        return list(await self._ask("POST", self._own("exchange"), body))

    async def call(self, run: int, attempt: int, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            paths = _PATHS[name](arguments) if name in _PATHS else []
            length, pieces = pack({"call": name, "arguments": arguments}, {path: Path(path) for path in paths})
            options = {"headers": {"Content-Length": str(length)}, "timeout": httpx.Timeout(600, connect=5)}
            address = self._own(f"runs/{run}/{attempt}/calls")
            async with self._answer("POST", address, content=pieces, **options) as response:
                arriving = Arriving(response.aiter_bytes())
                answer: dict[str, Any] = json.loads(await arriving.head())
                await arriving.save(answer.pop("files"), Path)
                await arriving.finish()
            return answer
        except (Refused, TurnedDown) as refusal:
            return {"refusal": str(refusal)}
        except ConnectionError:
            raise
        except (OSError, TypeError, ValueError) as error:
            return {"refusal": f"{name}: {error}"}

    async def listen(self, on_due: Callable[[], Any], on_order: Callable[[], None]) -> None:
        """For ever, in place of the broker. Without it, the same is learnt with the next renewal."""
        seen = {"due": None, "orders": None}
        while True:
            try:
                news = await self._ask("POST", self._own("news"), seen, timeout=LONG_POLL_SECONDS + 10)
            except (ConnectionError, ValueError):
                await asyncio.sleep(0.5 if self.identity else 0.1)
                continue
            if news["orders"] != seen["orders"]:
                on_order()
            if news["due"] not in (None, seen["due"]):
                await on_due()
            seen = news

    async def watched(self, machine: str) -> list[Watched]:
        return [Watched(**one) for one in await self._ask("GET", "watches")]

    async def read_mark(self, job: int) -> Mark:
        return Mark(**await self._ask("GET", f"watches/{job}"))

    async def write_mark(self, mark: Mark, value: dict[str, Any], request: dict[str, Any] | None) -> bool:
        change = {"before": mark.value, "value": value, "request": request}
        return bool(await self._ask("PUT", f"watches/{mark.job}", change))

    async def set_aside(self, job: int, detail: str) -> None:
        await self._ask("POST", f"watches/{job}/set-aside", {"detail": detail})

    async def survey(self, findings: Findings | None) -> Survey | None:
        asked = self.identity and await self._ask("POST", self._own("survey"), {"findings": findings})
        return Survey.model_validate(asked) if asked else None

    async def complain(self, troubles: Troubles, lines: list[Line]) -> bool:
        said = [{"age": line.age, "level": line.level, "message": line.message} for line in lines]
        return bool(await self._ask("POST", self._own("complaints"), {"troubles": troubles, "lines": said}))

    async def leave(self) -> None:
        if self.identity is not None:
            await self._ask("POST", self._own("leave"))

    async def close(self) -> None:
        await self._http.aclose()
