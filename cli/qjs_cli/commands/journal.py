"""What has been written down: the scheduler's log, LAN mail, and deliveries."""

import json
from typing import Annotated, Any, Literal

import typer

from qjs_cli.console_client import get, post
from qjs_cli.polling import polls
from qjs_cli.printing import (
    Columns,
    Json,
    Limit,
    local_time,
    plain,
    print_done,
    print_json,
    print_listing,
    print_stages,
    time_of,
)

commands = typer.Typer()
Run = Annotated[int | None, typer.Option(help="Only about this run.")]
_FOLLOW_PAGE = 1000


def _event_line(event: dict[str, Any]) -> str:
    data = event["data"]
    parts = [
        event["job"],
        event["run"] and f"run {event['run']}",
        event["machine"] and f"on {event['machine']}",
        event["by"] and f"by {event['by']}",
        (why := data.get("cause") or data.get("reason")) and f"({why})",
    ]
    about = ": ".join(filter(None, [" ".join(filter(None, parts)), data.get("detail")]))
    return plain(f"{local_time(event['at'])}  {event['type']:<14} {about}".replace("\n", " ")).rstrip()


@commands.command()
def events(
    job: Annotated[str | None, typer.Argument(help="Only about this job.")] = None,
    run: Run = None,
    audit: Annotated[bool, typer.Option("--audit", help="Only what people did.")] = False,
    by: Annotated[str | None, typer.Option(help="Only what this person did.")] = None,
    troubles: Annotated[bool, typer.Option("--troubles", help="Only what went wrong.")] = False,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on printing; with --json, one object a line.")
    ] = False,
    limit: Limit = 100,
    as_json: Json = False,
) -> None:
    """Print the scheduler's log: every decision, and every action of a person."""
    wanted = {"job": job, "run": run, "audit": audit, "by": by, "troubles": troubles}
    latest = get("events", limit=limit, **wanted)
    if as_json and not follow:
        print_json(latest)
        return

    def show(found: list[dict[str, Any]]) -> None:
        for event in found:
            print(json.dumps(event) if as_json else _event_line(event), flush=True)

    if not follow:
        show(latest)
        return
    # The latest are asked for again, since one among them may have yet to commit.
    after = latest[0]["id"] - 1 if latest else 0

    def next_page() -> Any:
        return get("events", after=after, limit=_FOLLOW_PAGE, **wanted)

    for found in polls(next_page, pause=lambda found: len(found) < _FOLLOW_PAGE):
        show(found)
        after = found[-1]["id"] if found else after


@commands.command()
def inbox(
    mail: Annotated[int | None, typer.Argument(help="Print this mail, and mark it as read.")] = None,
    unread: Annotated[bool, typer.Option("--unread", help="Only unread mail.")] = False,
    archived: Annotated[bool, typer.Option("--archived", help="The archive, in place of the inbox.")] = False,
    archive: Annotated[int | None, typer.Option(metavar="MAIL", help="Move this mail to the archive.")] = None,
    mark_read: Annotated[bool, typer.Option("--mark-read", help="Mark all as read.")] = False,
    user: Annotated[str | None, typer.Option(help="Another user's inbox; for administrators.")] = None,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """List your LAN mail, or read one."""
    if mark_read:
        print_done(post("inbox", "read"))
    elif archive is not None:
        print_done(post("inbox", archive, "archive"))
    elif mail is None:
        columns: Columns = {"MAIL": "id", "": lambda one: "" if one["read_at"] else "new", "SENT": time_of("sent_at")}
        print_listing(
            get("inbox", user=user, unread=unread, archived=archived, limit=limit),
            as_json,
            columns | {"SUBJECT": "subject"},
            "No LAN mail.",
        )
    elif as_json:
        print_json(post("inbox", mail, "read"))
    else:
        found = post("inbox", mail, "read")
        print(plain(f"{found['subject']}\n{local_time(found['sent_at'])}\n\n{found['body']}").rstrip())


@commands.command()
def deliveries(
    run: Run = None,
    status: Annotated[Literal["pending", "failed", "cancelled"] | None, typer.Option(help="Only these.")] = None,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """List each mail to each recipient, and each webhook, with the server's answer."""
    columns: Columns = {
        "DELIVERY": "id",
        "MADE": time_of("made_at"),
        "TO": "recipient",
        "SUBJECT": "subject",
        "STATUS": "status",
        "ANSWER": "answer",
    }
    found = get("deliveries", run=run, status=status, limit=limit)
    print_listing(found, as_json, columns, f"No delivery is {status}." if status else "Nothing has been sent.")


@commands.command()
def cancel(
    delivery: Annotated[int | None, typer.Option(help="Its number in `qjs deliveries`.")] = None,
    run: Annotated[int | None, typer.Option(help="All the waiting mail of this run.")] = None,
) -> None:
    """Cancel mail or a webhook that has not gone yet. To cancel a run itself: qjs terminate."""
    print_done(post("deliveries", "cancel", body={"delivery": delivery, "run": run}))


@commands.command()
def resend(
    delivery: Annotated[int | None, typer.Argument(help="Its number in `qjs deliveries`.")] = None,
    run: Annotated[int | None, typer.Option(help="Every failed or cancelled delivery of this run.")] = None,
    to: Annotated[str | None, typer.Option(help="Another address; for administrators.")] = None,
) -> None:
    """Send a mail or a webhook again. The run's work is not done again."""
    print_done(post("deliveries", "resend", body={"delivery": delivery, "run": run, "to": to}))


@commands.command("test-mail")
def try_mail(to: str, as_json: Json = False) -> None:
    """Have the notifier send one mail now, and say at which stage it failed, if it did."""
    print_stages(post("mail", "test", body={"to": to}), as_json, "The server took it:")
