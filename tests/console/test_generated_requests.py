"""Schemathesis makes requests from the API's description. No executor or other service runs, so no job does."""

import asyncio
import os
import secrets
import socket
import sys
from urllib.parse import urlsplit

import pytest
import schemathesis
import uvicorn
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.specs.openapi import checks

from tests.support.people import token_of

EXAMPLES = int(os.environ.get("EXAMPLES", "5"))
# Making requests that break the description takes far longer, so it is left for a longer search: EXAMPLES=100
MODES = list(GenerationMode) if "EXAMPLES" in os.environ else [GenerationMode.POSITIVE]
CHECKS = [checks.status_code_conformance, checks.content_type_conformance, checks.response_schema_conformance]
# Things that exist, so that a request gets further than "not found".
KNOWN = {"name": "backup", "kind": "job", "run_id": 1, "mail_id": 1}


@pytest.fixture
def only_ours(database_url):
    """The addresses that may be looked up or connected to. Any other is stopped, and fails the test."""
    database = urlsplit(database_url)
    allowed = {one[4][:2] for one in socket.getaddrinfo(database.hostname, database.port)}
    allowed.add((database.hostname, database.port))
    stopped, watching = [], [True]

    def watch(event, arguments):
        if watching and event in ("socket.connect", "socket.getaddrinfo"):
            address = tuple((arguments[1] if event == "socket.connect" else arguments)[:2])
            if address not in allowed:
                stopped.append(address)
                raise OSError("the tests reach no other host")

    sys.addaudithook(watch)
    yield allowed
    watching.clear()
    assert stopped == []


@pytest.fixture
async def console(office, only_ours):
    listener = socket.create_server(("127.0.0.1", 0))
    only_ours.add(listener.getsockname())
    server = uvicorn.Server(uvicorn.Config(office.app, log_config=None, access_log=False, ws="none"))
    serving = asyncio.create_task(server.serve([listener]))
    yield "http://{}:{}".format(*listener.getsockname())
    server.should_exit = True
    await serving


def any_text(part):
    """Text that must fit a pattern is slow to make, and a NUL is worth sending."""
    return {"type": "string"} if part.get("pattern") == r"^[^\x00]*$" else part


def faults_of(operation, console, token):
    faults = {}

    @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(st.one_of([operation.as_strategy(mode) for mode in MODES]), st.booleans())
    def attempt(case, at_random):
        if not at_random:
            case.path_parameters = {key: KNOWN.get(key, value) for key, value in case.path_parameters.items()}
        response = case.call(console, headers={"Authorization": f"Bearer {token}"}, allow_redirects=False)
        try:
            assert response.status_code != 401
            assert response.status_code < 500 or "service is running" in response.text
            case.validate_response(response, checks=CHECKS)
        except (AssertionError, BaseExceptionGroup) as fault:
            said = getattr(fault, "exceptions", [response.text])[0]
            faults[response.status_code] = f"{response.status_code} {said}\n{case.as_curl_command()}"[:1500]

    attempt()
    return [f"{operation.label}: {fault}" for fault in faults.values()]


async def test_no_generated_request_breaks_the_api_and_every_answer_fits_its_description(office, console):
    await office.apply({"backup": {"group": "backup", "params": {"day": "mon"}, "schedule": {"daily": "02:00"}}})
    await office.ask("PUT", "users/backup", {})
    await office.request("backup")
    # No generated request hits on this user or this token's number, and so none signs the test out.
    token = await token_of(office, name := secrets.token_hex(8), "admin")
    await office.sql("UPDATE token SET id = -id WHERE person_key = :name", name=name)
    await office.sql(
        "INSERT INTO lan_mail (user_key, subject, body, sent_at) VALUES (:name, '', '', qjs_now())", name=name
    )
    schema = schemathesis.openapi.from_dict((await office.call("GET", "openapi.json")).json(object_hook=any_text))
    operations = sorted((one.ok() for one in schema.get_all_operations()), key=lambda one: one.method == "delete")
    assert len(operations) > 70
    faults = []
    for operation in operations:
        faults += await asyncio.to_thread(faults_of, operation, console, token)
    assert not faults, "\n\n".join(faults)
