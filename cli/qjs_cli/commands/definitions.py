"""Definitions as code."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from qjs_cli.console_client import get, post, send
from qjs_cli.files import read_file
from qjs_cli.printing import Json, Yes, confirm, local_time, plain, print_done, print_json, tell

commands = typer.Typer()


def print_changes(changes: list[dict[str, Any]]) -> None:
    for change in changes:
        schedule = f"; runs {change['schedule']}" if change["schedule"] else ""
        print(plain(f"{change['kind']} {change['name']}: {change['change']}{schedule}"))


@commands.command()
def apply(
    files: Annotated[list[Path], typer.Argument(help="YAML or JSON files, folders of them, or - for standard input.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check, and say what would change.")] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Even undo deletions, and changes made in the console.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Create or update what the files define, all or none, and leave the rest alone."""
    paths = []
    for given in files:
        inside = sorted(path for path in given.glob("*") if path.suffix.lower() in (".yaml", ".yml", ".json"))
        paths += inside or [given]
    texts = [read_file(path) for path in dict.fromkeys(paths)]
    applied = post("definitions", body={"files": texts, "dry_run": dry_run, "overwrite": overwrite})
    tell(*(f"warning: {warning}" for warning in applied["warnings"]))
    if as_json:
        print_json(applied)
        return
    print_changes(applied["changes"])
    changed = (
        f"{len(applied['changes'])} {'would change' if dry_run else 'changed'}" if applied["changes"] else "No change"
    )
    print(f"{changed}, {applied['unchanged']} unchanged.")


@commands.command()
def export(jobs: Annotated[list[str] | None, typer.Argument(help="Only these jobs.")] = None) -> None:
    """Print the definitions as YAML that `apply` takes back. Secrets stay out of it."""
    sys.stdout.buffer.write(send("GET", "definitions", job=jobs or None).content)


@commands.command()
def schema() -> None:
    """Print the JSON Schema of a definitions file, for an editor."""
    from qjs_contracts.configuration import Definitions

    print(json.dumps(Definitions.model_json_schema(), indent=2))


@commands.command()
def delete(
    name: str,
    kind: Annotated[str, typer.Option(help="Or rule, connection, folder and so on.")] = "job",
    yes: Yes = False,
) -> None:
    """Remove a job. Its runs stay in the history."""
    confirm(f'Delete the {kind} "{name}"?', yes)
    print_done(send("DELETE", *(("jobs", name) if kind == "job" else ("definitions", kind, name))).json())


@commands.command()
def rename(job: str, new_name: str) -> None:
    """Rename a job. Its history and its dependants come along."""
    print_done(post("jobs", job, "rename", body={"to": new_name}))


@commands.command()
def revisions(job: str, as_json: Json = False) -> None:
    """Show who changed a job, when, and how."""
    found = get("jobs", job, "revisions")
    if as_json:
        print_json(found)
        return
    from difflib import unified_diff

    import yaml

    texts = [yaml.safe_dump({one["name"]: one["definition"]}, sort_keys=False, allow_unicode=True) for one in found]
    for revision, text, earlier in zip(found, texts, [*texts[1:], ""], strict=True):
        print(f"Revision {revision['number']}, by {revision['author']}, {local_time(revision['made_at'])}")
        lines = list(unified_diff(earlier.splitlines(), text.splitlines(), lineterm="", n=1))[2:]
        print("".join(f"  {plain(line)}\n" for line in lines if not line.startswith("@@")))
