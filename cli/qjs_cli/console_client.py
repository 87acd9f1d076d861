"""Calls to the console's HTTP API."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from qjs_cli.local.home import Home
from qjs_contracts.refusal import Refused
from qjs_infra.certificates import believing


class Unavailable(Exception):
    """The console, or the database behind it, does not answer."""


def address_and_token() -> tuple[str, str]:
    url, token = os.environ.get("QJS_URL"), os.environ.get("QJS_TOKEN")
    if not url:
        local = Home().environment()
        url, token = local["QJS_URL"], token or local["QJS_TOKEN"]
    if not token:
        raise Refused("QJS_URL is set, so QJS_TOKEN must be too. An administrator gets one with: qjs token create USER")
    if not url.startswith(("http://", "https://")) or not token.isascii():
        raise Refused("QJS_URL must begin with http:// or https://, and QJS_TOKEN must be a token.")
    return url, token


@cache
def _client() -> httpx.Client:
    url, token = address_and_token()
    try:
        remote = httpx.URL(url).host not in ("127.0.0.1", "localhost", "::1")
    except httpx.InvalidURL as error:
        raise Refused(f"QJS_URL: {error}") from None
    return httpx.Client(
        base_url=f"{url.rstrip('/')}/api/v1",
        headers={"Authorization": f"Bearer {token.strip()}"},
        timeout=httpx.Timeout(900, connect=10),
        # Loading the certificates takes longer than a local call.
        verify=url.startswith("https") and believing(os.environ.get("QJS_CA_FILE")),
        trust_env=remote,
    )


def console_url() -> str:
    return str(_client().base_url).removesuffix("/api/v1/")


def _address(path: tuple[str | int, ...]) -> str:
    for part in path:
        if not str(part).strip(".") or "/" in str(part):
            raise Refused(f'nothing is called "{part}".')
    return "/".join(quote(str(part), safe="", errors="replace") for part in path)


def send(
    method: str,
    *path: str | int,
    body: Any = None,
    content: Any = None,
    headers: dict[str, str] | None = None,
    patience: float | None = None,
    **query: Any,
) -> httpx.Response:
    address, client = _address(path), _client()
    try:
        response = client.request(
            method,
            address,
            json=body,
            content=content,
            headers=headers,
            timeout=httpx.Timeout(patience or 900, connect=10),
            params={key: value for key, value in query.items() if value is not None},
        )
    except UnicodeEncodeError:
        raise Refused("an argument is not UTF-8.") from None
    except httpx.TransportError as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise Refused(f"the console's certificate is not trusted ({error}). Set QJS_CA_FILE.") from None
        raise Unavailable(
            f"the console at {client.base_url.netloc.decode()} does not answer ({error}). Is `qjs up` running?"
        ) from None
    if response.is_success:
        return response
    raise _failure(response)


def _failure(response: httpx.Response) -> Exception:
    is_ours = response.headers.get("content-type") == "application/json"
    detail = response.json().get("detail") if is_ours else f"the console answered {response.status_code}."
    return Refused(detail) if response.is_client_error else Unavailable(detail)


def stream(*path: str | int) -> Iterator[bytes]:
    try:
        with _client().stream("GET", _address(path)) as response:
            if not response.is_success:
                response.read()
                raise _failure(response)
            yield from response.iter_bytes()
    except httpx.TransportError as error:
        raise Unavailable(f"the console does not answer, or broke off ({error}).") from None


def download(path: Path, *address: str | int) -> None:
    """The file appears whole or not at all."""
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("wb") as file:
            file.writelines(stream(*address))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def get(*path: str | int, **query: Any) -> Any:
    return send("GET", *path, **query).json()


def post(*path: str | int, body: Any = None) -> Any:
    return send("POST", *path, body=body).json()
