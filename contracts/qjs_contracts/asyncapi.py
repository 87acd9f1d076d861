"""The AsyncAPI document of the events, and what would break a subscriber that was written against an earlier one."""

from collections.abc import Iterator
from typing import Any

from qjs_contracts.event_schemas import Schema, about, event_schema
from qjs_contracts.events import ACCOUNTS_EXCHANGE, CONTENT_TYPE, EXCHANGE, Event, binding_key, key_field, routing_key

Document = dict[str, Any]

_INTRODUCTION = (
    "Persistent CloudEvents 1.0 messages on RabbitMQ, delivered at least once. A channel's address is its routing key,"
    " in which a name is in lower case with its dots as hyphens. An event that has a machine only sometimes then has it"
    " at the end of the address too; `x-binding-key` matches both forms. Later versions add events, fields and values,"
    " and take none away."
)


def _channel(event: Event) -> Document:
    name = key_field(event)
    is_named = name in about(event).always.split()
    exchange = ACCOUNTS_EXCHANGE if event == Event.ACCOUNT_TRIGGERED else EXCHANGE
    return {
        "address": routing_key(event, f"{{{name}}}" if is_named else None),
        **({"parameters": {name: {"description": f"From data.{name}."}}} if is_named else {}),
        "x-binding-key": binding_key(event),
        "bindings": {"amqp": {"is": "routingKey", "exchange": {"name": exchange, "type": "topic", "durable": True}}},
        "messages": {str(event): {"summary": about(event).summary, "payload": event_schema(event)}},
    }


def asyncapi_document() -> Document:
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "QJS events", "version": "1", "description": _INTRODUCTION},
        "defaultContentType": CONTENT_TYPE,
        "channels": {str(event): _channel(event) for event in Event},
        "operations": {
            f"send{event}": {
                "action": "send",
                "channel": {"$ref": f"#/channels/{event}"},
                "bindings": {"amqp": {"deliveryMode": 2}},
            }
            for event in Event
        },
    }


def _types(schema: Schema) -> set[str]:
    kind = schema.get("type", "anything")
    return {kind} if isinstance(kind, str) else set(kind)


def _broken_promises(place: str, old: Schema, new: Schema) -> Iterator[str]:
    if wider := _types(new) - _types(old):
        yield f"{place} may now be {' or '.join(sorted(wider))}"
    for keyword in ("const", "format"):
        if keyword in old and old[keyword] != new.get(keyword):
            yield f"{place} no longer has the {keyword} {old[keyword]}"
    for name, field in old.get("properties", {}).items():
        if name not in new.get("properties", {}):
            yield f"{place}.{name} is gone"
            continue
        if name in old["required"] and name not in new["required"]:
            yield f"{place}.{name} may now be missing"
        yield from _broken_promises(f"{place}.{name}", field, new["properties"][name])


def breaking_changes(published: Document, current: Document) -> Iterator[str]:
    """A new event, a new field, and a field that is now always there, are none."""
    for event, old in published["channels"].items():
        if (new := current["channels"].get(event)) is None:
            yield f"{event} is gone"
            continue
        promised = ["x-binding-key", "bindings", *(["address"] if "parameters" in old else [])]
        if any(old[key] != new[key] for key in promised):
            yield f"{event} has another exchange or routing key"
        yield from _broken_promises(event, old["messages"][event]["payload"], new["messages"][event]["payload"])
