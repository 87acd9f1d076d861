from datetime import date
from decimal import Decimal

import docx
import pytest
from docx.oxml import OxmlElement
from docx.oxml.ns import qn

from qjs_contracts.refusal import Refused, Unknown
from qjs_executor.letters.fields import Row
from qjs_executor.letters.libreoffice import Conversion
from qjs_executor.letters.templates import Template
from tests.support.letters import pages, write_template

DEBT = {"name": "A Debtor  ", "balance": Decimal("1234.505"), "opened": date(2026, 3, 7), "unit": None, "zero": 0}


def columns_of(table):
    if table != "debt":
        raise Unknown("table", table)
    return DEBT


@pytest.fixture
def merged(tmp_path):
    def merge(*paragraphs, **values):
        template = Template(write_template(tmp_path / "t.docx", *paragraphs), columns_of, "debt")
        row = Row("debt", DEBT | values)
        context = dict.fromkeys(template.names, row) | {"today": date(2027, 1, 2), "rows": {"debt": [row, row]}}
        template.merge(context, tmp_path / "out.docx")
        return "|".join(paragraph.text for paragraph in docx.Document(tmp_path / "out.docx").paragraphs)

    return merge


def test_fields_are_written_as_a_letter_has_them(merged):
    assert merged("{{ debt.name }}: {{ debt.balance | money }}, {{ debt.zero }}") == "A Debtor: $1,234.51, 0"
    assert merged("{{ debt.opened }} {{ (today + days(30)) | date }}") == "03/07/2026 February 1, 2027"
    assert merged("{%p for one in rows.debt %}", "{{ loop.index }} {{ one.zero }}", "{%p endfor %}") == "1 0|2 0"


def test_a_field_may_be_typed_as_word_leaves_it(merged):
    assert merged(["{", "{ DEBT.", "Na", "me }", "}"]) == "A Debtor"
    assert merged("{{\u00a0debt.unit | default(\u201cnone\u201d) }}") == "none"


@pytest.mark.parametrize("text", ["<w:p>&amp; </w:t> 'A' \"B\"", "{{ 7 * 7 }} {% x %} {_{ a }_}", "Ñandú\tone\ntwo"])
def test_account_text_stays_text(merged, text):
    assert merged("{{ debt.name }}", "end", name=text) == f"{text}|end"
    assert merged("{{ 'x' ~ debt.name }}", name=text) == f"x{text}"


def test_control_characters_neither_break_a_page_nor_the_file(merged):
    assert merged("{{ debt.name }}", name="a\fb\x01c\r\nd") == "a b c\nd"


@pytest.mark.parametrize("empty", [None, "", "   "])
def test_an_empty_field_is_an_error_unless_the_template_allows_for_it(merged, empty):
    for field in ("debt.unit", "debt.unit | upper", "debt.unit | money", "debt.unit | date", "'#' ~ debt.unit"):
        with pytest.raises(Refused, match=r"t\.docx: debt\.unit is empty"):
            merged(f"{{{{ {field} }}}}", unit=empty)
    assert merged("a{{ debt.unit | default('') }}{% if debt.unit %}{{ debt.unit }}{% endif %}", unit=empty) == "a"


@pytest.mark.parametrize(
    ("paragraph", "cause"),
    [
        (
            "{% if false %}{{ debt.balanse }}{% endif %}",
            'no column "balanse". Did you mean "balance". In the paragraph',
        ),
        ("{{ debt.nmae | default('') }}", 'no column "nmae"'),
        ("{{ name | default('') }}", 'no table is called "name"'),
        ("{% for one in rows.debt %}{{ one.nmae | default('') }}{% endfor %}", 'no column "nmae"'),
        ("Dear {{ debt.name | shout }}", "shout"),
        ("Dear {{ debt.name }", 'In the paragraph "Dear'),
        ("{{ debt }}", "is a table"),
        ("{{ debt.name.upper }}", "not text, a number or a date"),
        ("{{ debt.name.__class__ }}", "unsafe"),
        ("{{ debt._values }}", 'no column "_values"'),
        ("{{ debt.name | safe }}", "safe"),
        ("{% include 'other' %}", "no loader"),
    ],
)
def test_what_is_unknown_or_outside_the_sandbox_is_an_error(merged, paragraph, cause):
    with pytest.raises(Refused, match=cause):
        merged(paragraph)


def test_a_file_that_would_print_wrongly_is_refused(tmp_path):
    path = tmp_path / "t.docx"
    for tag, cause in (("w:ins", "tracked changes"), ("w:fldSimple", "merge field Balance")):
        document, element = docx.Document(), OxmlElement(tag, {qn("w:instr"): " MERGEFIELD Balance "})
        document.add_paragraph()._p.append(element)
        document.save(path)
        with pytest.raises(Refused, match=cause):
            Template(path, columns_of, "debt")
    with pytest.raises(Refused, match='no column "x"'):
        Template(write_template(path, "fine", header="{{ debt.x }}"), columns_of, "debt")
    path.write_bytes(b"\xd0\xcf\x11\xe0 an old .doc")
    with pytest.raises(Refused, match=r"cannot be read as a \.docx"):
        Template(path, columns_of, "debt")


def test_a_table_keeps_its_style(tmp_path):
    document = docx.Document()
    document.add_table(1, 1, "Light List")
    document.save(tmp_path / "t.docx")
    Template(tmp_path / "t.docx", columns_of, "debt").merge({}, tmp_path / "out.docx")
    style = docx.Document(tmp_path / "out.docx").tables[0].style
    assert (style.name, style.base_style.name) == ("Light List", "Normal Table")


def test_a_file_that_cannot_be_converted_does_not_take_the_others_with_it(tmp_path):
    sources = [write_template(tmp_path / f"{number}.docx", f"letter {number}") for number in range(3)]
    sources[1].write_bytes(sources[1].read_bytes()[:2000])
    assert Conversion(sources, tmp_path / "a profile").finish() == {sources[1]}
    assert pages((tmp_path / "2.pdf").read_bytes()) == ["letter 2"]
