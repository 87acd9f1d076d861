"""The demo firm's Word templates."""

from collections.abc import Iterator
from pathlib import Path

import docx
from docx.document import Document
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.shared import Inches, Pt


def _letter(subject: str, *paragraphs: str) -> Document:
    letter = docx.Document()
    section, normal = letter.sections[0], letter.styles["Normal"]
    section.left_margin = section.right_margin = Inches(1.1)
    section.top_margin = Inches(1.5)
    normal.font.name, normal.font.size = "Times New Roman", Pt(11)
    head, foot = section.header.paragraphs[0], section.footer.paragraphs[0]
    head.alignment = foot.alignment = WD_ALIGN_PARAGRAPH.CENTER
    name = head.add_run("Demo Collections Firm")
    name.bold, name.font.size = True, Pt(16)
    head.add_run("\n1 Sample Plaza, Exampleton")
    foot.add_run(
        "File {{ debt.ourfile }}. Generated demo data: no person, debt or court in it is real."
    ).font.size = Pt(8)
    letter.add_paragraph("{{ today | date }}")
    letter.add_paragraph("{{ dname.name }}\n{{ dname.street }}\n{{ dname.city }}, {{ dname.state }} {{ dname.zip }}")
    letter.add_paragraph().add_run(f"Re: {subject}, our file {{{{ debt.ourfile }}}}").bold = True
    for paragraph in ("Dear {{ dname.name }},", *paragraphs):
        letter.add_paragraph(paragraph)
    return letter


def _judgment() -> Document:
    letter = _letter(
        "Judgment entered",
        "On {{ dlegal.judgdate | date }} a court of the state of {{ dlegal.leg_state }} entered judgment for our client "
        "{{ debt.client }}, in the suit filed on {{ dlegal.suitdate | date }}. The balance is now {{ debt.balance | money }}.",
        "The judgment names:",
    )
    rows = [
        ("Party", "Role"),
        ("{%tr for party in rows.dname %}", ""),
        ("{{ party.name }}", "{{ 'Debtor' if party.code == '1' else 'Co-signer' }}"),
        ("{%tr endfor %}", ""),
    ]
    table = letter.add_table(0, 2, "Light List")
    for row in rows:
        for cell, text in zip(table.add_row().cells, row, strict=True):
            cell.text = text
    letter.add_paragraph("\nPlease call us by {{ (today + days(30)) | date }} to arrange payment.")
    return letter


def _reminder() -> Document:
    return _letter(
        "Balance due",
        "Our client {{ debt.client }} placed your account with us on {{ debt.opened | date }}. "
        "Its balance is {{ debt.balance | money }}.",
        "{%p if debt.balance > 1000 %}",
        "If you cannot pay it at once, we can agree on monthly payments.",
        "{%p endif %}",
        "Please answer by {{ (today + days(30)) | date }}.",
    )


def write_templates(folder: Path) -> Iterator[Path]:
    """Gives each that it has written. One that is there already stays, since someone may have edited it."""
    folder.mkdir(exist_ok=True)
    for name, make in (("judgment", _judgment), ("reminder", _reminder)):
        if not (path := folder / f"{name}.docx").exists():
            letter = make()
            letter.add_paragraph("Sincerely,\n\nDemo Collections Firm")
            letter.save(str(path))
            yield path
