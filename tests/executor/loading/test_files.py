"""Files as people save them give the same rows as clean ones, or a message that names the cause."""

import struct
import subprocess
from datetime import date

import openpyxl
import pytest
import xlsxwriter
import xlwt

from tests.support.loading import Dock, in_sqlite

CLEAN = "claim_id,name,amount,opened\n007,Zoë,1234.5,2027-03-04\n008,,-2.25,2027-03-25\n"
ROWS = [("007", "Zoë", "1234.5", "2027-03-04"), ("008", None, "-2.25", "2027-03-25")]


@pytest.fixture
def dock(tmp_path):
    dock = Dock(in_sqlite(), tmp_path)
    dock.sql("CREATE TABLE claim (claim_id varchar(9) PRIMARY KEY, name text, amount decimal(8, 2), opened date)")
    return dock


SAME = {
    **{f"{code}.csv": CLEAN.encode(code) for code in ("utf-8", "utf-8-sig", "utf-16", "cp1252")},
    "tabs.xls": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "floats.csv": CLEAN.replace("1234.5", "1234.4999999999998"),
    "mac.csv": CLEAN.replace("\n", "\r"),
    "title.csv": "Claims, March\n,,,\n" + CLEAN.replace("\n0", "\n\n , ,,\n0") + ",,,\n\x1a",
    "joined.csv": CLEAN.replace("008", "claim_id,name,amount,opened\n008"),
    "german.csv": "sep=;\nOpened ; Claim ID;NAME;Amount;\n04.03.2027;007; Zoë ;1.234,50 €;\n25.03.2027;008;;2,25-;\n",
    "american.csv": 'ClaimId,Name,Amount,Opened\n007,Zoë, "$1,234.50",3/4/27 12:00 AM\n008,,($2.25),3/25/27\n',
    "words.csv": 'claim_id,name,amount,opened\n007,Zoë,1 234.500,04-Mar-27\n008,,\u22122.25,"Thu, March 25th, 2027"\n',
    "lines.jsonl": '{"claim_id": "007", "name": "Zoë", "amount": 1234.500, "opened": "20270304"}\n\n'
    '{"opened": "2027-03-25", "claim_id": "008", "amount": -2.25}\n',
    "rows.xml": '<all xmlns="urn:x"><claim claim_id="007"><name>Zoë</name><amount>1234.5</amount><opened>2027-03-04</opened></claim>'
    "<claim claim_id='008'><name/><amount>-2.25</amount><opened>2027-03-25</opened></claim></all>",
}


@pytest.mark.parametrize("name", SAME)
def test_it_loads_as_the_clean_file_does(dock, name):
    assert dock.load(SAME[name], name)["inserted"] == 2
    assert dock.rows() == ROWS


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("claim_id,opened\n1,03/04/2027\n", "nothing in the column settles it. Set date_order"),
        ("claim_id,opened\n1,13/04/2027\n2,04/13/2027\n", 'with the day first, which "13/04/2027" in row 2 has'),
        ("claim_id,opened\n1,2027-02-30\n", "is not a date"),
        ("claim_id,opened\n1,46000\n", "is not a date"),
        ("claim_id,opened\n1,2027-03-04 10:30\n", "has a time of day"),
        ("claim_id;amount\n1;1,234\n", "Set decimal_mark"),
        ("claim_id;amount\n1;1,5\n2;2.5\n", "is not a number with a decimal comma"),
        ("claim_id;amount\n1;12,34,5\n", "is not a number"),
        ("claim_id;amount\n1;(5\n", "is not a number"),
        ("claim_id,amount\n1,0.125\n", "has more than 2 decimal places"),
        ("claim_id,amount\n1,1000000\n", "has more than 6 digits"),
        ("claim_id,amuont\n1,5\n", 'Did you mean "amount"?'),
        ("claim_id,Claim ID\n1,5\n", "is a second heading"),
        ("claim_id,\n1,5\n", "stands under no heading"),
        ("claim_id,name\n1,a,b\n", "has 3 values"),
        ("claim_id,name\n,a\n", "claim_id: is empty"),
        ('claim_id,name\n1,"a\n2,b\n', "row 2: a quotation mark is not closed"),
        ("claim_id,name\n1,a\0\n", "NUL"),
        (b"claim_id,name\n1,\x81\n", "Set encoding"),
        (CLEAN + "Total,,1232.25,\n", 'row 4: "Total" seems to begin a row of totals'),
        ("1,a\n", "is a header"),
        ("", "the file is empty"),
        (b"PK\3\4 and no more", "damaged"),
        ('<?xml version="1.0"?><!DOCTYPE a [<!ENTITY b "c">]><a><r><name>&b;</name></r></a>', "declares entities"),
        ('<?xml version="1.0"?><a><r>', "not well formed"),
    ],
)
def test_what_cannot_be_read_for_sure_is_rejected_with_its_cause(dock, file, cause):
    assert cause in dock.load(file)[0]
    assert dock.rows() == []


def test_the_last_row_of_a_long_file_can_settle_its_columns(dock):
    file = "claim_id;amount;opened\n" + "".join(f"{n};1.250;03/04/2027\n" for n in range(20_000))
    dock.load(file + "x;0,5;13/04/2027\n")
    assert dock.rows()[0] == ("0", None, "1250", "2027-04-03")


def test_settings_settle_what_the_file_does_not(dock):
    settings = {"date_order": "mdy", "decimal_mark": ".", "encoding": "cp1251", "delimiter": "~", "header": False}
    dock.load("1~Иван~1.250~03/04/2027\n".encode("cp1251"), **settings)
    assert dock.rows() == [("1", "Иван", "1.25", "2027-03-04")]


def test_a_row_of_totals_is_skipped_or_loaded_as_the_step_says(dock):
    counts = [dock.load(CLEAN + "TOTAL:,,1232.25,\n", totals=way)["read"] for way in ("skip", "load")]
    assert counts == [2, 3]
    assert dock.load("name,claim_id\nTotal,A1\n")["inserted"] == 1


def test_an_encoding_is_found_from_a_letter_far_into_the_file(dock):
    dock.load(("claim_id,name\n" + "".join(f"{n},{'x' * 999}\n" for n in range(1, 1200)) + "0,€\n").encode("cp1252"))
    assert dock.rows()[0][1] == "€"


def test_fixed_width(dock):
    widths = {"claim_id": 3, "name": 5, "amount": 8, "opened": 8}
    columns = [{"name": name, "width": width} for name, width in widths.items()]
    dock.load("007Zoë  01234.5020270304\r\n\r\n008        -2.2520270325\r\n", format={"columns": columns})
    assert dock.rows() == ROWS


def test_a_workbook_keeps_the_zeros_that_it_shows_and_its_sheet_is_found(dock):
    with xlsxwriter.Workbook(dock.folder / "a.xlsx") as book:
        book.add_worksheet("Read me").write(0, 0, "Generated")
        sheet, day = book.add_worksheet("Claims"), book.add_format({"num_format": "mm/dd/yy"})
        sheet.write_row(2, 1, ["Claim ID", "Name", "Amount", "Opened"])
        sheet.write(3, 1, 7, book.add_format({"num_format": "000"}))
        sheet.write_row(3, 2, ["Zoë", 1234.4 + 0.1])
        sheet.write(3, 4, date(2027, 3, 4), day)
        sheet.write_row(5, 1, ["008", None, "-2,25", "25/03/2027"])
        faulty = book.add_worksheet("Faulty")
        faulty.write_row(0, 0, ["claim_id", "name"])
        faulty.write(1, 0, 1)
        faulty.write_formula(1, 1, "=1/0", None, "#DIV/0!")
    dock.load(None, "a.xlsx")
    assert dock.rows() == ROWS
    assert dock.load(None, "a.xlsx", sheet="faulty") == ['row 2, name: "#DIV/0!" is a formula\'s error']
    assert "Set sheet" in dock.load(None, "a.xlsx", table="made", create=True)[0]


def test_a_formula_that_was_never_worked_out_is_neither_empty_nor_zero(dock):
    rows = [["claim_id", "amount"], ["1", "=2+3"], ["Total", "=SUM(B2)"]]
    sheet = (plain := openpyxl.Workbook()).active
    with xlsxwriter.Workbook(dock.folder / "zero.xlsx") as book:
        zeros = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.append(row)
            zeros.write_row(number, 0, row)
    plain.save(dock.folder / "none.xlsx")
    for name in ("none.xlsx", "zero.xlsx"):
        (problem,) = dock.load(None, name, totals="skip")
        assert problem.startswith('row 2, amount: "=2+3" is a formula with no saved value')
    assert dock.load(None, "none.xlsx", totals="skip", ignore=["amount"])["inserted"] == 1


def test_a_formula_that_was_worked_out_may_be_empty_or_zero(dock):
    sheet = (book := openpyxl.Workbook()).active
    sheet.append(["claim_id", "name", "amount"])
    sheet.append(["1", '=""', "=1-1"])
    book.save(dock.folder / "a.xlsx")
    profile = f"-env:UserInstallation={(dock.folder / 'profile').as_uri()}"
    subprocess.run(
        ["soffice", profile, "--convert-to", "xlsx", "--outdir", "saved", "a.xlsx"], cwd=dock.folder, check=True
    )
    dock.load(None, "saved/a.xlsx")
    assert dock.rows() == [("1", None, "0", None)]


def test_an_old_workbook(dock):
    sheet = (book := xlwt.Workbook()).add_sheet("Claims")
    styles = [xlwt.easyxf(num_format_str=one) for one in ("000", "General", "0.00", "dd/mm/yyyy")]
    rows = [CLEAN.split()[0].split(","), [7, "Zoë", 1234.5, date(2027, 3, 4)], [8, "", -2.25, date(2027, 3, 25)]]
    for number, row in enumerate(rows):
        for column, value in enumerate(row):
            sheet.write(number, column, value, styles[column])
    book.save(dock.folder / "a.xls")
    dock.load(None, "a.xls")
    assert dock.rows() == ROWS


def test_xml_is_checked_against_its_schema(dock):
    (schema := dock.folder / "a.xsd").write_text(
        """<schema xmlns="http://www.w3.org/2001/XMLSchema"><element name="all"><complexType><sequence>
           <element name="claim" maxOccurs="unbounded"><complexType><attribute name="claim_id" type="int"/></complexType></element>
           </sequence></complexType></element></schema>"""
    )
    (problem,) = dock.load('<all><claim claim_id="1"/><claim claim_id="x"/></all>', "a.xml", schema=schema)
    assert "fails the schema at /all/claim[2]" in problem
    assert dock.load('<all><claim claim_id="1"/></all>', "a.xml", schema=schema)["inserted"] == 1


def foxpro_table(fields, records):
    length = 1 + sum(field[2] for field in fields)
    head = struct.pack("<4BIHH17xB2x", 0x30, 27, 1, 1, len(records), 296 + 32 * len(fields), length, 0x03)
    described = b"".join(struct.pack("<11sc4x3B13x", *field) for field in fields)
    return head + described + b"\r" + bytes(263) + b"".join(records) + b"\x1a"


def test_a_foxpro_table_comes_over_with_its_types_memos_and_nulls_and_without_its_deleted_rows(dock):
    fields = [(b"NO", b"C", 3, 0, 0), (b"OWED", b"N", 7, 2, 0), (b"DUE", b"D", 8, 0, 0), (b"NOTE", b"M", 4, 0, 0)]
    fields += [(b"CALLS", b"I", 4, 0, 2), (b"TAG", b"V", 4, 0, 0), (b"_NullFlags", b"0", 1, 0, 5)]
    first = b" " + b" 07" + b"  12.50" + b"20270304" + struct.pack("<2I", 8, 3) + b"ab \2" + b"\2"
    second = b" " + b"008" + b" " * 15 + bytes(8) + b"full" + b"\1"
    table = foxpro_table(fields, [first, b"*" + first[1:], second])
    made = {"table": "made", "create": True}
    assert "memo file" in dock.load(table, "a.dbf", **made)[0]
    (dock.folder / "A.FPT").write_bytes(struct.pack(">I2xH504x2I", 9, 64, 1, 3) + "Zoë".encode("cp1252"))
    assert "cut short" in dock.load(table[:-9], "a.dbf", **made)[0]
    assert "overflowed" in dock.load(table.replace(b"  12.50", b"*******"), "a.dbf", **made)[0]
    dock.load(table, "a.dbf", **made)
    assert dock.rows("made") == [
        (" 07", "12.5", "2027-03-04", "Zoë", "3", "ab"),
        ("008", None, None, None, None, "full"),
    ]
