"""What must hold for any text that one of our parsers is given: it is refused in words, or read into something usable."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import PurePosixPath
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from pydantic import TypeAdapter, ValidationError
from sqlalchemy.dialects import postgresql

from qjs_cli.moving_in.crontab import import_crontab
from qjs_cli.moving_in.drafts import Move
from qjs_console.definitions.export import as_yaml
from qjs_contracts.cron import check_cron, cron_in_words, next_cron_time
from qjs_contracts.definition_files import read_definition_files
from qjs_contracts.durations import format_duration, parse_duration
from qjs_contracts.file_names import FileName
from qjs_contracts.foxpro.compiler import Scope, compile_expression, compile_template
from qjs_contracts.foxpro.syntax import ExpressionError, parse, parse_template
from qjs_contracts.paths import place, without_placeholders
from qjs_contracts.recipients import address_of, parse_recipients
from qjs_contracts.refusal import Refused, Unknown
from qjs_contracts.run_statements import parse_statement

_NOW = datetime(2027, 11, 7, 5, 30, tzinfo=UTC)  # in the hour that New York has twice
_COLUMNS = {
    "c": sa.Text(),
    "p": sa.CHAR(6),
    "n": sa.Numeric(8, 2),
    "d": sa.Date(),
    "t": sa.DateTime(),
    "l": sa.Boolean(),
}
_FOLDERS = {"logs": {"path": "/srv/logs", "also": ["U:\\Firm\\logs"]}}
_FILE_NAME = TypeAdapter(FileName)
_DIALECT = postgresql.dialect()


def _column(table, name):
    if name not in _COLUMNS:
        raise Unknown("column", name, _COLUMNS)
    return sa.column(name, _COLUMNS[name])


_SCOPE = Scope(_NOW.replace(tzinfo=None), True, _column, lambda code: code == "CALL")


def expression(text):
    for build in (
        lambda: compile_expression(parse(text), _SCOPE).sql,
        lambda: compile_template(parse_template(text), _SCOPE),
    ):
        with suppress(ExpressionError):
            statement = str(build().compile(dialect=_DIALECT))
            assert "\N{SNOWMAN}" not in statement, "a user's text is bound, and never part of the SQL"


def run_statement(text):
    try:
        statement = parse_statement(text)
    except ValueError as refusal:
        assert type(refusal) is ValueError  # noqa: PT017
        return
    assert statement.program
    assert parse_statement(f" {text} ") == statement or len(text) > 99_000


def recipients(text):
    try:
        found = parse_recipients(text)
    except ValueError as refusal:
        assert type(refusal) is ValueError  # noqa: PT017
        return
    assert found
    for recipient in found:
        assert len(recipient.splitlines()) == 1, "a line break would begin another header"
        assert b"\0" not in recipient.encode()
        assert "@" in address_of(recipient)
        assert parse_recipients(recipient) == [recipient], "what is stored is read again"


def crontab(text):
    move = Move("M1", "crontab", "UTC")
    try:
        import_crontab(move, "crontab", text, system=len(text) % 2 == 1)
    except Refused as refusal:
        assert str(refusal).startswith("crontab:")  # noqa: PT017
        return
    (file,) = read_definition_files([("jobs.yaml", as_yaml({"jobs": move.jobs}))])
    assert list(file.definitions.jobs) == list(move.jobs), "what is printed can be applied"


def duration(text):
    try:
        length = parse_duration(text)
    except ValueError:
        return
    assert abs((parse_duration(format_duration(length)) - length).total_seconds()) < 1e-5
    for broken in (f"{text:<200}x", f"-{text}"):
        with suppress(ValueError):
            raise AssertionError(f"{broken!r} was read as {parse_duration(broken)}")


def cron(text):
    try:
        checked = check_cron(text)
    except ValueError as refusal:
        assert "cron expression" in str(refusal) or "never comes round" in str(refusal)  # noqa: PT017
        return
    assert cron_in_words(checked)
    due = next_cron_time(checked, _NOW, ZoneInfo("America/New_York"))
    assert due is None or due > _NOW


def file_name(text):
    with suppress(ValidationError):
        json.dumps(_FILE_NAME.validate_python(text))
    with suppress(Refused):
        marked, restore = without_placeholders(text)
        assert restore(marked, lambda kind, name: f"${{{kind}:{name}}}") == text
        placed = place(text, _FOLDERS)
        path = PurePosixPath(placed.root, *placed.parts)
        assert path.is_relative_to("/srv/logs")
        assert ".." not in path.parts


# Each parser with texts that it takes, from which the fuzzers make others.
PARSERS = {
    expression: [
        "iif(empty(d) .and. n > 5.5, alltrim(c) + '\N{SNOWMAN}', dtos(date() - 60))",
        "transform(n, '@$ 999,999.99') $ padl(p, 8, [0]) or not l",
        "between(t, {^2025-01-31 5:30 pm}, gomonth(datetime(), -1e2)) && why",
        "Owes {str(n ** 2 % 0x1f, 8, 2)} since {dtoc(nvl(d, {}))} {{",
        "inlist(strtran(substr(c, 2, 3), \u2018a\u2019, \"b\"), .null., replicate(chr(65), 3)) = hastask('CALL')",
    ],
    run_statement: [
        'do qfilestep with "QFSNOWORK", "empty(debt.cdate)",, -1.5, .t., {^2027-03-01}',
        "DO reps.prg IN month WITH [a], \u201cb\u201d, ;\n ${param:day}",
    ],
    recipients: [
        "'Lee, Ann', 'ann@example.com'; 'Bob', 'bob@example.com'",
        '"A. \\"B\\"" <a.b@example.com>, team: c@[127.0.0.1], "d e"@example.com (note);',
        "=?utf-8?q?Zo=C3=AB=0A?= <zoe@example.com>",
        "=?utf-8?q?Zo=C3=AB?= <zoe@example.com>",
    ],
    crontab: [
        "MAILTO=ops@example.com\nCRON_TZ='Europe/Paris'\n# Nightly\n*/5 1-3 * jan fri-sun root cd /x && ./a.sh 50\\% %in\n",
        "SHELL = /bin/bash\nHOME=/srv\nA=${secret:x}\n@reboot www -n echo ${param:y} &\n@every 1h30m a b\n0~5 0 31 2 * c d\n",
    ],
    duration: ["1h30m", "2 days 0.5 secs", "250ms"],
    cron: ["*/15 1-3,7 L jan-mar mon#2", "30 1 EOM * ?", "@hourly", "5 0 0 LW 2 5L"],
    file_name: [
        "logs/SOL-{dtos(date())}-${param:day}*.txt",
        "'/srv/logs/' + Dtos(Date())",
        "u:\\firm\\LOGS\\ . \\..a\\b",
        "/srv/logs/./a/../\ue0000\ue001",
    ],
}
