"""Backing up and restoring."""

import os
import sys
from collections.abc import Coroutine, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from qjs_cli.console_client import Unavailable, stream
from qjs_cli.printing import Yes, confirm, local_time, plain, tell
from qjs_contracts.refusal import Refused

if TYPE_CHECKING:
    from qjs_infra.backup_file import BackupReader

T = TypeVar("T")
commands = typer.Typer()
_STREAM = Path("-")


def _in_the_database(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    from qjs_infra.database import DATABASE_ERRORS, describe

    try:
        return asyncio.run(work)
    except DATABASE_ERRORS as error:
        raise Unavailable(f"the database did not carry this out: {describe(error)}") from None


@contextmanager
def _writing(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refused(f"{file} cannot be written: {error.strerror}.") from None


@contextmanager
def _reading(file: Path) -> Iterator["BackupReader"]:
    from qjs_infra.backup_file import BackupReader

    if file == _STREAM and sys.stdin.isatty():
        raise Refused("with -, the backup comes through standard input, as in: qjs restore - --yes < FILE")
    try:
        source = sys.stdin.buffer if file == _STREAM else file.open("rb")
    except OSError as error:
        raise Refused(f"{file} cannot be read: {error.strerror}.") from None
    with source:
        yield BackupReader("the input" if file == _STREAM else str(file), source)


def _fetch(file: Path, target: IO[bytes]) -> None:
    """From the console or, on the installation's own computer, from the database if the console does not answer."""
    from qjs_cli.local.database import local_settings, with_database

    async def copy(settings: Mapping[str, str]) -> None:
        from qjs_infra.backups import backup_stream
        from qjs_infra.database import Database

        async for part in backup_stream(Database(settings["QJS_DATABASE_URL"], "backup")):
            with _writing(file):
                target.write(part)

    settings, begun = local_settings(), False
    if not settings or "QJS_URL" in settings:
        try:
            for part in stream("backup"):
                begun = True
                target.write(part)
        except Unavailable:
            if begun or not settings:
                raise
    if not begun:
        with_database(lambda found: _in_the_database(copy(found)))
    target.flush()


@commands.command()
def backup(file: Annotated[Path, typer.Argument(help="The file to write, or - for standard output.")]) -> None:
    """Save definitions, users, secrets, history and files, as they stand at one instant. Jobs go on meanwhile."""
    from qjs_executor.folders import whole_file
    from qjs_infra.backup_file import BackupReader

    if file == _STREAM:
        if sys.stdout.isatty():
            raise Refused("a backup is not for a terminal. Name a file, or send it to one: qjs backup - > FILE")
        with _writing(file):
            _fetch(file, sys.stdout.buffer)
        return
    with _writing(file):
        if file.exists() and not file.is_file():
            raise Refused(f"{file} is not a plain file. Give a file's name, or - for standard output.")
        if not file.parent.is_dir():
            raise Refused(f"there is no folder {file.parent}.")
        with whole_file(file.resolve()) as target:
            os.fchmod(target.fileno(), 0o600)
            _fetch(file, target)
            with Path(target.name).open("rb") as written:
                BackupReader("the new backup", written).read_through()
    tell(
        f"Wrote {file} ({file.stat().st_size:,} bytes), and read it back.",
        "Its secrets open only with this installation's QJS_SECRET_KEY. Keep a copy of that, apart from the backup.",
    )


@commands.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A backup, or - for standard input.")],
    yes: Yes = False,
    check: Annotated[bool, typer.Option("--check", help="Only read it through, and say whether it is whole.")] = False,
    without_secrets: Annotated[
        bool, typer.Option("--without-secrets", help="Leave out the secrets that no key here opens.")
    ] = False,
) -> None:
    """Put a backup in the place of this installation, or make a new one from it. It starts paused.

    If the backup comes from an installation with another QJS_SECRET_KEY, give that key as QJS_BACKUP_KEY.
    """
    from qjs_cli.local.database import with_database
    from qjs_cli.restoring import replacing
    from qjs_cli.restoring.staging import check_format
    from qjs_infra.database import Database
    from qjs_infra.vault import SHORTEST_KEY, Vault

    keys = [key for name in ("QJS_BACKUP_KEY", "QJS_SECRET_KEY") if (key := os.environ.get(name))]
    if any(len(key) < SHORTEST_KEY for key in keys):
        raise Refused(f"QJS_BACKUP_KEY and QJS_SECRET_KEY have {SHORTEST_KEY} characters or more. Is one cut short?")

    def replace(settings: Mapping[str, str]) -> list[str]:
        key, database = settings.get("QJS_SECRET_KEY"), Database(settings["QJS_DATABASE_URL"], "restore")
        target = replacing.Target(database, Vault(key) if key else None, settings.get("QJS_TOKEN"))
        earlier = list(map(Vault, keys))
        return _in_the_database(
            replacing.restore(source, target, lambda ask: confirm(ask, yes), earlier, without_secrets=without_secrets)
        )

    with _reading(file) as source:
        check_format(source)
        if check:
            source.read_through()
            made = source.manifest
            print(
                plain(
                    f"{source.name} is whole. It was made at {local_time(made.made_at.isoformat())} by qjs {made.release}."
                )
            )
        else:
            print(plain("\n".join(with_database(replace, create=True))))
