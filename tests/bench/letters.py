"""500 letters to filed PDFs, beside one start of LibreOffice for each letter."""

import subprocess
import tempfile
import time
from pathlib import Path

from docxtpl import DocxTemplate

from tests.bench.measure import interleaved
from tests.support.books import ACCOUNTS, Books
from tests.support.firm import running_firm
from tests.support.letters import pages, write_template

_LETTERS = 500
_SAMPLE = 15  # the starts are independent of each other, and 500 of them take many minutes
_TEXT = "Our records show that {{ debt.balance }} is owed on file {{ debt.ourfile }}. Please write or call us. " * 3


def _template(folder):
    return write_template(folder / "letter.docx", "Dear {{ dname.name }},", *[_TEXT] * 6, header="{{ debt.ourfile }}")


def as_a_batch(servers):
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.database() as url,
        running_firm(Path(folder), servers=servers) as firm,
    ):
        (books := Books(url)).renew(_LETTERS)
        books.sql("INSERT INTO dname SELECT ourfile, 'Debtor ' || ourfile FROM debt")
        books.sql("INSERT INTO deadline (ourfile, code) SELECT ourfile, 'LETTER' FROM debt")
        firm.apply(
            connections={"books": {"url": url}},
            accounts=ACCOUNTS,
            folders={"files": folder},
            task_groups={"LETTERS": {"tasks": {"LETTER": str(_template(Path(folder)))}}},
        )
        run = firm.run("letters", {"steps": [{"documents": {"tasks": "LETTERS"}}]})
        assert books.value("SELECT count(*) FROM deadline WHERE done") == _LETTERS, run["detail"]
        last = firm.get("documents")[0]
        assert (
            "Debtor 000500" in pages(firm.http.get(f"documents/{last['id']}/files/{last['files'][0]['id']}").content)[0]
        )
        return {"letters/s": _LETTERS / run["seconds"]}


def one_start_each():
    with tempfile.TemporaryDirectory() as name:
        template = _template(folder := Path(name))
        convert = ["soffice", f"-env:UserInstallation={folder.as_uri()}/profile", "--headless", "--convert-to", "pdf"]
        subprocess.run([*convert, template], cwd=folder, check=True, capture_output=True)  # makes the profile
        began = time.monotonic()
        for number in range(_SAMPLE):
            letter = DocxTemplate(template)
            letter.render({"debt": {"ourfile": f"{number:06}", "balance": "100.00"}, "dname": {"name": "Debtor"}})
            letter.save(folder / f"{number}.docx")
            subprocess.run([*convert, f"{number}.docx"], cwd=folder, check=True, capture_output=True)
        assert len(list(folder.glob("*.pdf"))) == _SAMPLE + 1
        return {"letters/s": _SAMPLE / (time.monotonic() - began)}


def compare_letters(servers, rounds):
    print(f"{_LETTERS} letters to PDF; one start a letter is timed on {_SAMPLE} of them")
    found = interleaved(rounds, {"qjs": lambda: as_a_batch(servers), "start each": one_start_each})
    print(f"  qjs is {found['qjs']['letters/s'] / found['start each']['letters/s']:.1f} times as fast; the goal is 10")
