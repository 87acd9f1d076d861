"""Files as other schedulers write them, and what `qjs import` makes of them."""

import csv
import io
import struct
from dataclasses import dataclass
from datetime import date, datetime
from itertools import islice

from typer.testing import CliRunner

from qjs_cli.main import app
from qjs_contracts.definition_files import read_definition_files
from qjs_contracts.refusal import Refused

ECHO = "<Exec><Command>/bin/echo</Command></Exec>"


def task(triggers="", actions=ECHO, settings="", name="\\Firm\\Nightly"):
    return f"""<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.4" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo><URI>{name}</URI></RegistrationInfo>
  <Triggers>{triggers}</Triggers>
  <Settings>{settings}</Settings>
  <Actions>{actions}</Actions>
</Task>"""


def trigger(start, inside="", kind="Calendar"):
    return f"<{kind}Trigger><StartBoundary>{start}</StartBoundary>{inside}</{kind}Trigger>"


def as_csv(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list({key: None for row in rows for key in row}), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_dbf(rows, deleted=()):
    """In code page 1252. Each column has the type of its first value."""
    kinds = {bool: ("L", 1), int: ("N", 10), date: ("D", 8), str: ("C", 200)}
    columns = {name: kinds[type(value)] for name, value in rows[0].items()}
    lengths = 33 + 32 * len(columns), 1 + sum(width for _, width in columns.values())
    data = struct.pack("<4BIHH17xB2x", 3, 126, 1, 1, len(rows), *lengths, 3)
    for name, (kind, width) in columns.items():
        data += struct.pack("<11sc4xB15x", name[:10].upper().encode(), kind.encode(), width)
    data += b"\r"
    for index, row in enumerate(rows):
        data += b"*" if index in deleted else b" "
        for name, (kind, width) in columns.items():
            text = str(row[name]).replace("-", "") if kind == "D" else str(row[name])
            data += text[:width].ljust(width).encode("cp1252")
    return data + b"\x1a"


@dataclass
class Imported:
    text: str
    listed: str
    refusal: str | None

    def __post_init__(self):
        self.definitions = next((one.definitions for one in read_definition_files([("out", self.text)])), None)
        self.jobs = list(self.definitions.jobs.values()) if self.definitions else []

    def times(self, after, count, index=0):
        job = self.jobs[index]
        zone = self.definitions.zone_of(job)
        ahead = self.definitions.timetable(job).times_after(datetime.fromisoformat(after).replace(tzinfo=zone))
        return [f"{due.astimezone(zone):%Y-%m-%d %H:%M:%S}".removesuffix(":00") for due in islice(ahead, count)]


def imported(kind, path, content=None, *options):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    done = CliRunner().invoke(app, ["import", kind, str(path), "--machine", "M1", *map(str, options)])
    if done.exception and not isinstance(done.exception, Refused):
        raise done.exception
    return Imported(done.stdout, done.stderr, done.exception and str(done.exception))
