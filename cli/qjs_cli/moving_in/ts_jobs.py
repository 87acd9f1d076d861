"""Q-LawE's table of jobs, from DBF, CSV or a workbook, as rows of text under known names."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from qjs_cli.files import MOST_BYTES, read_file
from qjs_cli.moving_in.drafts import Move
from qjs_contracts.refusal import Refused, no_such
from qjs_executor.loading.problems import Rejected
from qjs_executor.loading.readers.dbf import dbf
from qjs_executor.loading.readers.rows import Broken, Grid
from qjs_executor.loading.readers.sheets import xls, xlsx

FIELDS = {
    "taskid": "Task ID, Job ID, ID",
    "descr": "Job Description, Description, Job Descr, Descript",
    "active": "Is Active",
    "hold": "On Hold",
    "rundate": "Next Run Date, Next Run, Next Date",
    "runtime": "Next Run Time, Next Time",
    "frequency": "Freq",
    "on": "On Day, Run Day, Frequency On, Freq On",
    "exclsat": "Excl Saturday, Exclude Saturday, Ex Sat",
    "exclsun": "Excl Sunday, Exclude Sunday, Ex Sun",
    "onetime": "Run One Time",
    "runorder": "Order",
    "runifdone": "If Done",
    "runprog": "Enter Program Name with Parameters to Run, Program Name with Parameters to Run, Enter Program Name, "
    "Enter Programs to Run, RUNPROG Value, Program Name, Program",
    "runonpc": "Run PC, PC Name, Machine",
    "jobgroup": "Group",
    "proctype": "Processing Type",
    "maxmin": "Maximum Minutes, Max Minutes",
    "userlist": "Users",
    "runlocal": "Run Process Local OK, Run Local PC OK, Run Local OK",
    "lannotify": "LAN Mail",
    "notifyemail": "Notify by Email",
    "erroremail": "If Error Email, Err Email",
    "reportemail": "Report Mail, Rpt Email",
    "reportfile": "E-Mail Report Using This Filename, Email Report, Report Filename, Rpt File",
    "notes": "Details/Notes, Details",
}
"""Each with the screen's label for it, and other usual headings."""

_OF_PAST_RUNS = re.compile(r"last.*|processid|runacct|runseconds|status|(hold)?reason|byuser|activesince|nullflags")
_READERS = {".dbf": dbf, ".xlsx": xlsx, ".xlsm": xlsx, ".xls": xls}
_ROWS_ABOVE_HEADINGS = 20

Lines = list[tuple[str, list[str]]]


@dataclass(frozen=True)
class Row:
    place: str
    cells: dict[str, str]

    def __getitem__(self, field: str) -> str:
        return self.cells.get(field, "")


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


_FIELD_OF = {_key(label): field for field, labels in FIELDS.items() for label in (field, *labels.split(","))}


def _field_of(heading: str) -> str | None:
    key = _key(heading)
    if key in _FIELD_OF or len(heading) != 10 or len(key) < 8:
        return _FIELD_OF.get(key)
    # A DBF cuts names at ten characters.
    fitting = {field for label, field in _FIELD_OF.items() if label.startswith(key)}
    return fitting.pop() if len(fitting) == 1 else None


def _text(cell: str) -> str:
    return cell if isinstance(cell, Broken) else cell.replace("\0", "").replace("\r\n", "\n").strip(" \t\r\n\xa0\x1a")


def _sheet(path: Path, grid: Grid) -> Lines:
    place = f"{path}: {grid.sheet}, row" if grid.sheet else f"{path}: record"
    rows = [(f"{place} {number}", list(map(_text, row))) for number, row in enumerate(grid.rows(), 1)]
    rows = [(str(path), grid.headings), *rows] if grid.headings else rows
    width = max((len(cells) for _, cells in rows), default=0)
    return [(place, cells + [""] * (width - len(cells))) for place, cells in rows]


def _csv(file: str, text: str, delimiter: str, most: int | None = None) -> Lines:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=most is None)
    lines, line = Lines(), 1
    try:
        for cells in islice(reader, most):
            lines.append((f"{file}:{line}", list(map(_text, cells))))
            line = reader.line_num + 1
    except csv.Error as error:
        raise Refused(f"{file}:{line}: not valid CSV: {error}. Look at the quotes in this row.") from None
    return lines


def _mapping(options: Sequence[str]) -> dict[str, str]:
    chosen = {}
    for option in options:
        field, _, heading = option.partition("=")
        if not heading or _key(field) not in _FIELD_OF:
            raise Refused(f"--map {option}: write FIELD=COLUMN. The fields are: {', '.join(FIELDS)}.")
        chosen[_key(heading)] = _FIELD_OF[_key(field)]
    return chosen


def _fields(headings: list[str], chosen: dict[str, str]) -> list[str | None]:
    """The user's choice comes first, and then a column with a field's very name."""
    chosen = {key: key for key in map(_key, headings) if key in FIELDS and key not in chosen.values()} | chosen
    known = [None if (field := _field_of(heading)) in chosen.values() else field for heading in headings]
    return [chosen.get(_key(heading), field) for heading, field in zip(headings, known, strict=True)]


def _headings(lines: Lines, chosen: dict[str, str]) -> tuple[int, int]:
    """How many fields the likeliest row of headings names, and its index."""
    counts = [len(set(filter(None, _fields(cells, chosen)))) for _, cells in lines[:_ROWS_ABOVE_HEADINGS]] or [0]
    return max(counts), counts.index(max(counts))


def _lines(path: Path, encoding: str | None, chosen: dict[str, str], move: Move) -> Lines:
    if reader := _READERS.get(path.suffix.lower()):
        if not path.is_file() or path.stat().st_size > MOST_BYTES:
            raise Refused(f"{path}: {'it is larger than 64 MB' if path.is_file() else 'No such file'}.")
        try:
            sheets = [_sheet(path, grid) for grid in reader(path, {"encoding": encoding})]
        except (Rejected, OSError) as error:
            raise Refused(f"{path}: {error}.") from None
        best, *others = sorted(sheets, key=lambda sheet: -_headings(sheet, chosen)[0]) or [[]]
        move.findings += [(sheet[0][0], "this sheet is left out") for sheet in others if sheet]
        return best
    file, text = read_file(path, encoding).values()
    delimiter = max(
        ",;\t|", key=lambda sign: _headings(_csv(file, text[:100_000], sign, _ROWS_ABOVE_HEADINGS), chosen)[0]
    )
    return _csv(file, text, delimiter)


def read_rows(move: Move, path: Path, mapping: Sequence[str], encoding: str | None) -> list[Row]:
    chosen = _mapping(mapping)
    lines = _lines(path, encoding, chosen, move) or [(str(path), [])]
    (top, headings), *lines = lines[_headings(lines, chosen)[1] :]
    fields = _fields(headings, chosen)
    for heading in chosen.keys() - set(map(_key, headings)):
        raise Refused(f"{top}: --map: {no_such('column', heading, headings)}")
    if "runprog" not in fields:
        raise Refused(
            f"{top}: no column is known to hold the program. The first row should name the columns, and has: "
            f"{', '.join(headings)[:500] or 'nothing'}. Say which is which, as in --map runprog=COLUMN."
        )
    for field in (field for field in FIELDS if fields.count(field) > 1):
        both = " and ".join(f'"{heading}"' for heading, one in zip(headings, fields, strict=True) if one == field)
        raise Refused(f"{top}: {both} may each be {field}. Choose one with --map {field}=COLUMN.")
    rows, unknown = [], dict[int, None]()
    for place, cells in lines:
        if not any(cells) or cells == headings:
            continue
        if any(cells[len(headings) :]):
            raise Refused(f"{place}: this row has more cells than there are columns. Is a pair of quotes missing?")
        row = Row(place, {field: cell for field, cell in zip(fields, cells, strict=False) if field})
        if not (row["runprog"] or row["reportfile"] or row["taskid"].isdecimal()):
            move.findings.append((place, f'this row is no job, and is left out: "{" ".join(cells).strip()[:100]}"'))
            continue
        for field, cell in row.cells.items():
            if isinstance(cell, Broken):
                raise Refused(f"{place}: {field} {cell.cause.replace('Set encoding', 'Give --encoding')}.")
        if len(cells) < len(headings):
            move.findings.append(
                (place, "this row has fewer cells than there are columns. The last are taken as empty")
            )
        rows.append(row)
        unknown |= {index: None for index, field in enumerate(fields[: len(cells)]) if not field and cells[index]}
    move.findings += [
        (top, f'the column "{headings[index] or index + 1}" is left out. If it is a known field, use --map')
        for index in sorted(unknown)
        if not _OF_PAST_RUNS.fullmatch(_key(headings[index]))
    ]
    return rows
