"""Reading a subscriber's queue as an outside system would, and holding what arrives to the published description."""

import json
import re
from datetime import datetime
from functools import cache

import aio_pika
from jsonschema import Draft7Validator, FormatChecker

from qjs_contracts.asyncapi import asyncapi_document
from qjs_contracts.subscriptions import is_wanted

FORMATS = FormatChecker([])
FORMATS.checks("date-time", ValueError)(lambda text: datetime.fromisoformat(text).tzinfo is not None)


async def drain(subscription):
    """Each (routing key, event) that waits in the queue."""
    found = []
    async with await aio_pika.connect(subscription["url"]) as connection:
        queue = await (await connection.channel()).get_queue(subscription["queue"])
        while message := await queue.get(no_ack=True, fail=False, timeout=30):
            found.append((message.routing_key, json.loads(message.body)))
    return found


@cache
def _channels():
    return asyncapi_document()["channels"]


def assert_as_described(key, event):
    """Stricter than the schema: a described event has no field that its description leaves out."""
    name, data = event["type"].removeprefix("qjs."), event["data"]
    channel = _channels()[name]
    schema = channel["messages"][name]["payload"]
    Draft7Validator(schema, format_checker=FORMATS).validate(event)
    if fields := schema["properties"]["data"]["properties"]:
        assert data.keys() <= fields.keys(), event
    assert is_wanted((channel["x-binding-key"],), key)
    if "parameters" in channel:
        assert key == re.sub(r"\{(\w+)}", lambda field: data[field[1]].lower().replace(".", "-"), channel["address"])
