"""The `http` step."""

import mimetypes
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from qjs_contracts.durations import parse_duration
from qjs_contracts.placeholders import fill, throughout
from qjs_contracts.refusal import Refused
from qjs_executor.folders import matches
from qjs_executor.site import Site
from qjs_infra.trust import trusting

_SHOWN_BYTES = 2000


def _own_file(pattern: str, site: Site) -> Path:
    found = [file for file in site.kept() if file["role"] == "attachment" and matches(file["name"], pattern)]
    if len(found) != 1:
        names = ", ".join(file["name"] for file in found)
        raise Refused(
            f'several files of this run match "{pattern}": {names}'
            if found
            else f'no file of this run matches "{pattern}"'
        )
    return site.fetch(found[0])


def _url(given: str, base: str | None, site: Site) -> str:
    """A value fills one part of the address and cannot add another, unless a secret is the address itself."""

    def value(kind: str, name: str) -> str:
        text = site.fill(f"${{{kind}:{name}}}")
        return text if given.startswith(f"${{secret:{name}}}") else quote(text, safe="").replace("..", "%2E%2E")

    url = fill(given, value)
    return url if base is None else f"{base.rstrip('/')}/{url.lstrip('/')}" if url else base


def run(request: dict[str, Any], site: Site) -> None:
    connection = site.connection(request["connection"]) if "connection" in request else {}
    url = _url(request["url"], connection.get("url"), site)
    headers = {name.lower(): site.fill(value) for name, value in request.get("headers", {}).items()}
    headers.setdefault("idempotency-key", f"qjs-{site.work}-{site.step}")
    context = trusting(connection.get("ca_file"))
    options: dict[str, Any] = (
        {"auth": (connection["user"], connection["password"])} if connection.get("password") else {}
    )
    if "oauth" in connection:
        headers["authorization"] = f"Bearer {site.call('oauth.token', name=request['connection'])['token']}"

    with ExitStack() as stack:
        sent: dict[str, Any] = {}
        if "file" in request:
            path = _own_file(site.file_name(request["file"]), site)
            kind = mimetypes.guess_type(path.name)[0] or "application/octet-stream"
            file = stack.enter_context(path.open("rb"))
            if "form_field" in request:
                sent["files"] = {request["form_field"]: (path.name, file, kind)}
            else:
                sent["content"] = file
                headers.setdefault("content-type", kind)
        elif "json" in request:
            sent["json"] = throughout(request["json"], site.fill)
        elif "body" in request:
            sent["content"] = site.fill(request["body"])
        method = request.get("method", "POST" if sent else "GET")
        timeout = parse_duration(request["timeout"]).total_seconds()
        try:
            # What follows the path may hold a key, so it is not shown.
            shown = f"{method} {httpx.URL(url).copy_with(userinfo=b'', query=None)}"
            client = stack.enter_context(httpx.Client(verify=context, timeout=timeout, **options))
            response = stack.enter_context(client.stream(method, url, headers=headers, **sent))
            start = _read(response, site.scratch / "answer" if "save_as" in request else None, site)
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeEncodeError) as error:
            raise Refused(f"the {method} request failed: {str(error) or type(error).__name__}") from None
    site.say(f"{shown}: {response.status_code} {response.reason_phrase}\n{start.decode(errors='replace')}".rstrip())
    if response.status_code not in request.get("expect", range(200, 300)):
        raise Refused(f"{shown} was answered with {response.status_code} {response.reason_phrase}")
    if "save_as" in request:
        site.keep(site.scratch / "answer", Path(site.file_name(request["save_as"])).name)


def _read(response: httpx.Response, path: Path | None, site: Site) -> bytes:
    """Returns the start of the answer. All of it is read only when it is to be saved."""
    if path is None:
        return next(response.iter_bytes(_SHOWN_BYTES), b"")
    with path.open("wb") as file:
        for piece in response.iter_bytes():
            file.write(piece)
            if file.tell() > site.most_file_bytes:
                raise Refused("the answer is larger than settings.max_file_mb")
    with path.open("rb") as file:
        return b"" if response.is_success else file.read(_SHOWN_BYTES)
