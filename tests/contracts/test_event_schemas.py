import json

import pytest
from jsonschema import Draft7Validator

from docs.make_asyncapi import published
from qjs_contracts import event_schemas
from qjs_contracts.asyncapi import asyncapi_document, breaking_changes
from qjs_contracts.events import Event
from qjs_contracts.refusal import Refused
from qjs_contracts.subscriptions import pattern_of


def current():
    return json.loads(json.dumps(asyncapi_document()))


def data_of(document):
    return document["channels"]["JobFailed"]["messages"]["JobFailed"]["payload"]["properties"]["data"]


def test_nothing_that_was_promised_to_subscribers_is_broken():
    assert list(breaking_changes(published(), current())) == []


def test_the_published_document_is_current():
    assert published() == current(), "run: make docs"


def test_each_payload_is_a_json_schema():
    for event in Event:
        Draft7Validator.check_schema(event_schemas.event_schema(event))


@pytest.mark.parametrize(
    ("change", "told"),
    [
        (lambda new: new["channels"].pop("JobFailed"), "JobFailed is gone"),
        (lambda new: data_of(new)["properties"].pop("exit_code"), "JobFailed.data.exit_code is gone"),
        (lambda new: data_of(new)["required"].remove("cause"), "JobFailed.data.cause may now be missing"),
        (lambda new: data_of(new)["properties"]["run"].update(type="string"), "JobFailed.data.run may now be string"),
        (lambda new: data_of(new)["properties"]["job"].update(type=["string", "null"]), "job may now be null"),
        (lambda new: data_of(new)["properties"]["due_at"].pop("format"), "no longer has the format date-time"),
        (lambda new: new["channels"]["JobFailed"].update(address="job.failed.{job}"), "or routing key"),
        (lambda new: new["channels"]["JobDue"]["bindings"]["amqp"]["exchange"].update(name="x"), "or routing key"),
    ],
)
def test_a_breaking_change_is_found(change, told):
    change(new := current())
    (found,) = breaking_changes(current(), new)
    assert found.endswith(told)


def test_adding_an_event_or_a_field_breaks_nothing():
    whole, earlier = current(), current()
    del earlier["channels"]["JobHeld"], data_of(earlier)["properties"]["exit_code"]
    data_of(earlier)["required"].remove("cause")
    assert list(breaking_changes(earlier, whole)) == []


@pytest.mark.parametrize(
    ("given", "pattern"),
    [
        ("JobFailed", "job.failed.#"),
        ("qjs.jobfailed", "job.failed.#"),
        ("job.failed", "job.failed.#"),
        ("*.*.SCHED-1", "*.*.sched-1"),
        ("scheduler.*", "scheduler.*"),
        ("account.#", "account.#"),
    ],
)
def test_events_are_chosen_by_type_or_by_routing_key(given, pattern):
    assert pattern_of(given) == pattern


@pytest.mark.parametrize(
    "given", ["JobFaild", "job.*", "jobs.#", "job.failed.sched.1", "job.fail*", "", "#." * 60 + "x"]
)
def test_a_choice_that_would_bring_nothing_is_refused(given):
    with pytest.raises(Refused):
        pattern_of(given)
