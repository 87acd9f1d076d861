"""Expressions, rules, batches and accounts."""

import json
from typing import Annotated, Any, Literal

import typer

from qjs_cli.commands.runs import Params, parameters
from qjs_cli.console_client import get, post
from qjs_cli.printing import (
    Columns,
    Json,
    Limit,
    Yes,
    confirm,
    plain,
    print_done,
    print_json,
    print_listing,
    print_table,
    tell,
    time_of,
)

commands = typer.Typer()
batch = typer.Typer(help="Look at, stop, resume or undo a batch.", no_args_is_help=True)
rule = typer.Typer(help="Switch a rule on or off.", no_args_is_help=True)
Account = Annotated[str | None, typer.Option(help="The account's key.")]
_SHOWN_FAILURES = 20


def _change(change: dict[str, Any]) -> str:
    if change["kind"] == "set":
        before, after = (json.dumps(change[key], ensure_ascii=False) for key in ("before", "after"))
        return f"{change['table']}.{change['column']}: {before} -> {after}"
    if change["kind"] in ("matched", "failed", "not done"):
        return ": ".join(filter(None, [change["kind"], change["after"]]))
    content = json.loads(change["after"] or change["before"])
    if change["kind"] == "note":
        return f"note: {content[change['column']]}"
    return f"{change['kind']}: " + ", ".join(
        f"{key}={value}" for key, value in content.items() if value not in (None, {})
    )


def _print_outcome(found: dict[str, Any], most_failures: int | None = None) -> None:
    if found["rules"]:
        print()
        print_table(found["rules"], {"RULE": "name", "ACTS ON": lambda rule: f"{rule['count']:,}"})
    if found["failures"]:
        print()
        print_table(found["failures"][:most_failures], {"FAILS": "account", "IN RULE": "rule", "CAUSE": "cause"})


@commands.command("eval", context_settings={"ignore_unknown_options": True})
def evaluate(
    expression: str,
    exact: Annotated[
        Literal["on", "off"] | None, typer.Option(case_sensitive=False, help="Off makes = match a prefix.")
    ] = None,
    account: Account = None,
    as_json: Json = False,
) -> None:
    """Work out a FoxPro expression, by itself or for an account."""
    answer = post("eval", body={"expression": expression, "exact": exact and exact == "on", "account": account})
    if as_json:
        print_json(answer)
    else:
        print(
            plain(
                {"L": ".T." if answer["value"] else ".F.", "NULL": ".NULL."}.get(answer["type"], str(answer["value"]))
            )
        )


@commands.command()
def rules(
    trigger: Annotated[str | None, typer.Option(help="Only this trigger's.")] = None,
    group: Annotated[str | None, typer.Option(help="Only this group's.")] = None,
    as_json: Json = False,
) -> None:
    """List the rules, in the order in which they fire."""
    columns: Columns = {"TRIGGER": "trigger", "ORDER": "order", "RULE": "name"}
    columns |= {"STATE": lambda rule: "active" if rule["active"] else "inactive", "CONDITION": "condition"}
    print_listing(
        get("rules", trigger=trigger, group=group), as_json, columns, "No rules. Add some with: qjs apply FILE"
    )


@rule.command("on")
def switch_on(name: str) -> None:
    """Let a rule fire again."""
    print_done(post("rules", name, "on"))


@rule.command("off")
def switch_off(name: str) -> None:
    """Keep a rule from firing. A batch that has begun keeps its rules."""
    print_done(post("rules", name, "off"))


@commands.command()
def preview(
    job: Annotated[str, typer.Argument(help="A job, or a run statement such as 'do qfilestep with \"QFSNOWORK\"'.")],
    account: Account = None,
    samples: Annotated[int, typer.Option(min=0, max=1000, help="For how many accounts to show the changes.")] = 3,
    param: Params = None,
    as_json: Json = False,
) -> None:
    """Show what a QFileStep would do if it ran now, and change nothing."""
    what = "statement" if job.lower().split()[:1] == ["do"] else "job"
    previews = post("previews", body={what: job, "account": account, "samples": samples, "params": parameters(param)})
    if as_json:
        print_json(previews)
        return
    for found in previews:
        print(
            f"{found['trigger']}: {found['matches']:,} match, and {found['accounts_changed']:,} accounts would change."
        )
        _print_outcome(found, _SHOWN_FAILURES)
        for sample in found["samples"]:
            print(plain(f"\nAccount {sample['account']}"))
            print("\n".join(plain(f"  {change['rule']}: {_change(change)}") for change in sample["changes"]))
        print("".join(plain(f"\n{note}") for note in found["notes"]))


@commands.command()
def account(key: str, limit: Limit = 100, as_json: Json = False) -> None:
    """Show which rule changed an account, when, and from what."""
    columns: Columns = {"WHEN": time_of("at"), "BATCH": "batch", "TRIGGER": "trigger", "RULE": "rule"}
    columns["CHANGE"] = lambda entry: _change(entry) + (" (undone)" if entry["undone"] else "")
    print_listing(get("ledger", account=key, limit=limit), as_json, columns, f"No batch has matched account {key}.")


@commands.command()
def triggers(
    action: Annotated[Literal["list", "install", "remove"], typer.Argument()] = "list",
    connection: Annotated[
        str | None, typer.Option(help="Install or remove through this connection, as the tables' owner.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Put triggers into the firm's database, so that any program's change of a watched field sets off its rules."""
    found = get("triggers") if action == "list" else post("triggers", action, body={"connection": connection})
    columns: Columns = {
        "FIELD": "trigger",
        "RULES": "rules",
        "INSTALLED": lambda one: "yes" if one["installed"] else "no",
    }
    print_listing(found, as_json, columns, "No active rule watches a field.")


def _progress(found: dict[str, Any]) -> str | None:
    if found["matches"] is None:
        return None
    return f"{found['done']:,} of {found['matches']:,} done" + (
        f", {found['failed']:,} failed" if found["failed"] else ""
    )


@commands.command()
def batches(job: Annotated[str | None, typer.Argument()] = None, limit: Limit = 50, as_json: Json = False) -> None:
    """List batches with their progress, newest first."""
    columns: Columns = {"BATCH": "id", "TRIGGER": "trigger", "JOB": "job", "RUN": "run", "BEGUN": time_of("made_at")}
    columns |= {"STATUS": "status", "PROGRESS": _progress}
    print_listing(get("batches", job=job, limit=limit), as_json, columns, "No batches.")


@batch.command("show")
def show(number: int, as_json: Json = False) -> None:
    """Show what each rule did, and the accounts that failed."""
    found = get("batches", number)
    if as_json:
        print_json(found)
        return
    parts = [f"Batch {number}, {found['trigger']}", found["status"], _progress(found), found["detail"]]
    print(plain(": ".join(filter(None, parts))))
    _print_outcome(found)


@batch.command("stop")
def stop(number: int) -> None:
    """Stop a batch. What is done stays done."""
    print_done(post("batches", number, "stop"))


@batch.command("resume")
def resume(number: int) -> None:
    """Go on with the accounts that are not done."""
    print_done(post("batches", number, "resume"))


@batch.command("undo")
def undo(number: int, yes: Yes = False, as_json: Json = False) -> None:
    """Put back what nobody has changed since, and list the rest."""
    confirm(f"Undo batch {number}?", yes)
    done = post("batches", number, "undo")
    if as_json:
        print_json(done)
        return
    print(
        f"{done['restored']:,} changes were put back. {done['kept']:,} were left, because someone has changed or used them since."
    )
    if done["left"]:
        print_table(done["left"], {"ACCOUNT": "account", "RULE": "rule", "LEFT": _change})
    if done["kept"] > len(done["left"]):
        tell("The view qjs.ledger, in the firm's database, lists them all.")
    if done["sent"]:
        tell(f"{done['sent']:,} LAN mails and requests for jobs cannot be taken back.")
