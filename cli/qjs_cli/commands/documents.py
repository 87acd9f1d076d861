"""The history of batch documents, and their QA."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from qjs_cli.console_client import get, post
from qjs_cli.files import save_files
from qjs_cli.printing import Columns, Json, Limit, plain, print_json, print_listing, time_of
from qjs_contracts.refusal import Refused

commands = typer.Typer(no_args_is_help=True, help="The history of batch documents, and their QA.")
Document = Annotated[int, typer.Argument(metavar="ID", help="From: qjs documents list")]


def _verdict(one: dict[str, Any]) -> str | None:
    return f"{'passed' if one['qa_pass'] else 'failed'} by {one['qa_user']}" if one["qa_user"] else None


@commands.command()
def batches(
    for_qa: Annotated[bool, typer.Option("--for-qa", help="Only those with documents that await QA.")] = False,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """List the batches, newest first."""
    columns: Columns = {
        "BATCH": "id",
        "CODE": "code",
        "STATE": "leg_state",
        "BY": "byuser",
        "STARTED": time_of("timestart"),
        "SECONDS": lambda one: "unfinished" if one["seconds"] is None else f"{one['seconds']:.1f}",
        "TASKS": "numtasks",
        "ERRORS": "taskerror",
        "PDFS": "attached",
        "PRINTED": "mailmerge",
        "AWAIT QA": "qa_pending",
    }
    print_listing(get("document-batches", for_qa=for_qa, limit=limit), as_json, columns, "No such batch has run.")


@commands.command("list")
def list_documents(
    batch: Annotated[int | None, typer.Option(help="Only of this batch.")] = None,
    account: Annotated[str | None, typer.Option(help="Only of this account.")] = None,
    qa: Annotated[Literal["pending", "passed", "failed"] | None, typer.Option(help="Only with this verdict.")] = None,
    errors: Annotated[bool, typer.Option("--errors", help="Only tasks that failed.")] = False,
    limit: Limit = 1000,
    as_json: Json = False,
) -> None:
    """List what became of each task."""
    columns: Columns = {
        "ID": "id",
        "BATCH": "batch",
        "ACCOUNT": "ourfile",
        "TASK": "taskcode",
        "DOCUMENTS": lambda one: ", ".join(one["doc_codes"]) or None,
        "RESULT": "doc_result",
        "QA": _verdict,
        "CAUSE": lambda one: one["error_det"] or one["qa_reason"],
    }
    found = get("documents", batch=batch, account=account, qa=qa, errors=errors, limit=limit)
    print_listing(found, as_json, columns, "There is no such document.")


@commands.command()
def save(document: Document, to: Annotated[Path, typer.Option(metavar="DIR", help="The folder.")] = Path()) -> None:
    """Save a task's PDFs."""
    found = get("documents", document)
    if not found["files"]:
        raise Refused(f"document {document} was not made: {found['error_det']}")
    save_files(found["files"], to, "documents", document, "files")
    print("\n".join(plain(file["path"]) for file in found["files"]))


def _review(document: int, passed: bool, reason: str, as_json: bool) -> None:
    found = post("documents", document, "qa", body={"passed": passed, "reason": reason})
    if as_json:
        print_json(found)
    else:
        print(plain(f"Document {document} of {found['ourfile']}: {_verdict(found)}."))


@commands.command("pass")
def pass_qa(document: Document, as_json: Json = False) -> None:
    """Record that a document has passed QA."""
    _review(document, True, "", as_json)


@commands.command("fail")
def fail_qa(document: Document, reason: Annotated[str, typer.Option(help="Why.")], as_json: Json = False) -> None:
    """Record that a document has failed QA."""
    _review(document, False, reason, as_json)
