"""Outside systems that read events."""

import shlex
from typing import Annotated, Any

import typer

from qjs_cli.console_client import get, post, send
from qjs_cli.printing import (
    Columns,
    Json,
    Yes,
    confirm,
    local_time,
    print_done,
    print_json,
    print_listing,
    tell,
    time_of,
)
from qjs_contracts.refusal import Unknown
from qjs_contracts.subscriptions import DEFAULT_MESSAGES, FEWEST_MESSAGES, MOST_MESSAGES

commands = typer.Typer(help="Outside systems that read events from a queue of their own.", no_args_is_help=True)


def _print_subscription(subscription: dict[str, str], as_json: bool) -> None:
    if as_json:
        print_json(subscription)
        return
    tell(f"Give these to {subscription['name']}. The password is shown this once.")
    for name in ("url", "queue"):
        print(f"export QJS_SUBSCRIBER_{name.upper()}={shlex.quote(subscription[name])}")


@commands.command()
def add(
    name: str,
    event: Annotated[
        list[str] | None,
        typer.Option(help="A type, such as JobFailed, or a routing key, such as 'job.*.sched-1'. By default, all."),
    ] = None,
    max_messages: Annotated[
        int, typer.Option(min=FEWEST_MESSAGES, max=MOST_MESSAGES, help="Past this many, the oldest are dropped.")
    ] = DEFAULT_MESSAGES,
    as_json: Json = False,
) -> None:
    """Make a bounded durable queue, and print credentials that can only read it."""
    new = {"name": name, "events": event or [], "max_messages": max_messages}
    _print_subscription(post("subscribers", body=new), as_json)


def _note(subscriber: dict[str, Any]) -> str | None:
    if not subscriber["on_broker"]:
        return f"its queue was lost: {subscriber['trouble'] or 'it is being made again'}"
    if since := subscriber["dropped_since"]:
        return f"it has been full; to mend: qjs subscriber replay {subscriber['name']} --since {since}"
    return subscriber["replaying_since"] and f"replaying since {local_time(subscriber['replaying_since'])}"


@commands.command("list")
def list_subscribers(as_json: Json = False) -> None:
    """List the subscribers, and how their queues stood a moment ago."""
    columns: Columns = {
        "SUBSCRIBER": "name",
        "EVENTS": lambda one: " ".join(one["events"]),
        "WAITING": lambda one: f"{one['waiting']:,} of {one['max_messages']:,}",
        "READERS": "consumers",
        "SEEN": time_of("seen_at"),
        "NOTE": _note,
    }
    print_listing(get("subscribers"), as_json, columns, "No subscribers.")


@commands.command()
def replay(
    name: str,
    since: Annotated[str, typer.Option(help="A time, such as 2027-03-01T02:00, or how long ago, such as 2h.")],
) -> None:
    """Send a subscriber its past events again, with the ids that they had."""
    print_done(post("subscribers", name, "replay", body={"since": since}))


@commands.command()
def password(name: str, as_json: Json = False) -> None:
    """Print new credentials. The old ones stop working, and the queue stays as it is."""
    _print_subscription(post("subscribers", name, "password"), as_json)


@commands.command()
def remove(name: str, yes: Yes = False) -> None:
    """Remove a subscriber, with its user and all that waits in its queue."""
    confirm(f'Remove the subscriber "{name}", and its unread events?', yes)
    print_done(send("DELETE", "subscribers", name).json())


@commands.command()
def schema(event: Annotated[str | None, typer.Argument(help="Such as JobFailed.")] = None) -> None:
    """Print the AsyncAPI document of all events, or the JSON Schema of one. Needs no running system."""
    from qjs_contracts.asyncapi import asyncapi_document
    from qjs_contracts.event_schemas import event_schema
    from qjs_contracts.events import Event

    types = {one.lower(): one for one in Event}
    if event is None:
        print_json(asyncapi_document())
    elif known := types.get(event.lower().removeprefix("qjs.")):
        print_json(event_schema(known))
    else:
        raise Unknown("event", event, Event)
