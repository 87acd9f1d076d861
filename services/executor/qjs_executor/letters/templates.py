"""Reading a Word template, checking its fields against the firm's tables, and filling it in."""

import re
from collections.abc import Callable, Iterator, Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.opc.constants import CONTENT_TYPE
from docxtpl import DocxTemplate
from jinja2 import TemplateSyntaxError, meta, nodes
from lxml import etree

from qjs_contracts.refusal import Refused
from qjs_executor.letters.fields import Sandbox, unknown_field

TODAY, TASK, ROWS = "today", "task", "rows"
_MERGED_PARTS = (
    CONTENT_TYPE.WML_DOCUMENT_MAIN,
    CONTENT_TYPE.WML_HEADER,
    CONTENT_TYPE.WML_FOOTER,
    CONTENT_TYPE.WML_FOOTNOTES,
)
_WORD = {"w": "http://schemas.openxmlformats.org/wordprocessingml/2006/main"}
_MOST_BYTES = 50 << 20
Columns = Callable[[str], Mapping[str, Any]]


class _Word(DocxTemplate):  # type: ignore[misc]
    """Prepares each part of a template once, and not once a letter."""

    def __init__(self, content: bytes, patched: dict[str, str]) -> None:
        super().__init__(BytesIO(content))
        self._patched = patched

    def patch_xml(self, source: str) -> str:
        if source not in self._patched:
            self._patched[source] = super().patch_xml(source)
        return self._patched[source]

    def render_properties(self, *_: Any) -> None:
        """A title or an author is not part of the letter."""


def _refuse_what_would_print(part: Any) -> None:
    if part.xpath("//w:ins | //w:del | //w:moveFrom", namespaces=_WORD):
        raise Refused("it has tracked changes, which would be printed. Accept or reject them in Word")
    codes = "".join(part.xpath("//w:instrText/text() | //w:fldSimple/@w:instr", namespaces=_WORD))
    if field := re.search(r'MERGEFIELD\s+"?([\w.]+)', codes, re.IGNORECASE):
        raise Refused(f"it has Word's merge field {field[1]}. Type {{{{ table.column }}}} in its place")


def _lightened(content: bytes) -> bytes:
    """Without the table styles that it does not use. Reading those can take LibreOffice longer than the letter does."""
    document = docx.Document(BytesIO(content))
    texts = (part.blob for part in document.part.package.parts if part.content_type.endswith("xml"))
    used = {name.decode() for text in texts for name in re.findall(rb':(?:tblStyle|basedOn) \w+:val="([^"]*)"', text)}
    for style in list(document.styles):
        if style.type == WD_STYLE_TYPE.TABLE and style.style_id not in used and not style.element.default:
            style.delete()
    for key, relation in list(document.part.rels.items()):
        if relation.reltype.endswith("/stylesWithEffects"):  # a second copy of all styles, for Word 2010 alone
            del document.part.rels[key]
    document.save(lighter := BytesIO())
    return lighter.getvalue()


class Template:
    def __init__(self, path: Path, columns_of: Columns, tasks_table: str) -> None:
        """`columns_of` refuses a table that is not there."""
        self.name, self._columns_of, self._tasks_table = path.name, columns_of, tasks_table
        self._sandbox, self._patched = Sandbox(), dict[str, str]()
        self.names: set[str] = set()
        """Of the tables whose one row it reads, as it spells them."""
        self.lists: set[str] = set()
        """The tables whose rows it goes through."""
        if path.stat().st_size > _MOST_BYTES:
            raise Refused(f"{path}: a template may have 50 MB at most")
        self._content = path.read_bytes()
        try:
            for source in self._sources():
                self._check(source)
        except Refused as refusal:
            raise Refused(f"{path}: {refusal}") from None
        self._content = _lightened(self._content)

    def _sources(self) -> Iterator[str]:
        word = _Word(self._content, self._patched)
        try:
            parts = [(part.content_type, part.blob) for part in word.get_docx().part.package.parts]
        except Exception:  # the zip, XML and Word readers each have errors of their own
            raise Refused("it cannot be read as a .docx file. Save it from Word as one, with no password") from None
        for kind, blob in parts:
            if kind == CONTENT_TYPE.WML_ENDNOTES and b"{{" in blob:
                raise Refused("it has a field in an endnote, where none is filled in. Use a footnote")
            if kind in _MERGED_PARTS:
                _refuse_what_would_print(part := etree.fromstring(blob, etree.XMLParser(resolve_entities=False)))
                yield re.sub(r"<w:p([ >])", r"\n<w:p\1", word.patch_xml(word.xml_to_string(part)))

    def _check(self, source: str) -> None:
        """Every branch is looked at, so a misspelled field is found before any account meets it."""
        line = 0
        try:
            tree = self._sandbox.parse(source)
            free = meta.find_undeclared_variables(tree) - {TODAY}
            free -= {node.name for node in tree.find_all(nodes.Name) if node.ctx == "store"}
            for name in tree.find_all(nodes.Name):
                if name.name in free - {TASK, ROWS}:
                    line = name.lineno
                    self._columns_of(name.name.lower())
                    self.names.add(name.name)
            for field in tree.find_all(nodes.Getattr):
                if isinstance(field.node, nodes.Name) and field.node.name in free:
                    line = field.lineno
                    self._check_field(field.node.name.lower(), field.attr)
        except TemplateSyntaxError as error:
            line, problem = error.lineno, str(error.message)
        except Refused as refusal:
            problem = str(refusal)
        else:
            return
        paragraph = re.sub(r"<[^>]*>", "", source.split("\n")[line - 1]).strip()
        raise Refused(
            f'{problem.rstrip(".")}{"" if problem.endswith("?") else "."} In the paragraph "{paragraph[:120]}"'
        )

    def _check_field(self, table: str, name: str) -> None:
        if table == ROWS:
            self._columns_of(name.lower())
            self.lists.add(name)
            return
        table = self._tasks_table if table == TASK else table
        if name.lower() not in (columns := self._columns_of(table)):
            raise unknown_field(table, name, columns)

    def merge(self, context: dict[str, Any], path: Path) -> None:
        word = _Word(self._content, self._patched)
        try:
            word.render(context, self._sandbox)
        except Exception as error:  # an expression of the template's may raise anything
            raise Refused(f"{self.name}: {error}") from None
        word.save(path)
