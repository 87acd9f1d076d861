"""The XML of Windows Task Scheduler, as elements that know their lines."""

import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from xml.parsers import expat

from pydantic import TypeAdapter

from qjs_contracts.refusal import Refused

_MOST_DEPTH = 32
_DURATION = TypeAdapter(timedelta)


@dataclass(slots=True)
class Element:
    tag: str
    place: str
    comment: str = ""
    """The one just before it, where `schtasks` puts a task's name."""
    children: list["Element"] = field(default_factory=list)
    parts: list[str] = field(default_factory=list)

    def __getitem__(self, tag: str) -> "Element":
        """An element that is not there reads as an empty one."""
        return next((child for child in self.children if child.tag == tag), None) or Element(tag, self.place)

    def has(self, tag: str) -> bool:
        return any(child.tag == tag for child in self.children)

    @property
    def text(self) -> str:
        return "".join(self.parts).strip()

    def refusal(self, expected: str) -> Refused:
        return Refused(f'{self.place}: {self.tag} is "{self.text[:100]}", which is not {expected}.')

    def flag(self, default: bool = False) -> bool:
        if self.text.lower() not in ("", "true", "false", "1", "0"):
            raise self.refusal("true or false")
        return self.text.lower() in ("true", "1") if self.text else default

    def number(self, most: int, default: int | None = None) -> int:
        if not self.text and default:
            return default
        if not (re.fullmatch(r"[0-9]{1,9}", self.text) and 1 <= int(self.text) <= most):
            raise self.refusal(f"a number from 1 to {most}")
        return int(self.text)

    def duration(self) -> timedelta:
        """Zero when there is none."""
        try:
            if re.fullmatch(r"(P\S+)?", self.text):
                return _DURATION.validate_python(self.text or 0)
        except ValueError:
            pass
        raise self.refusal("a length of time such as PT15M")

    def moment(self) -> datetime | None:
        try:
            return datetime.fromisoformat(self.text).replace(microsecond=0) if self.text else None
        except ValueError:
            raise self.refusal("a date and time such as 2027-03-01T02:00:00") from None


def parse_elements(file: str, text: str) -> Element:
    parser = expat.ParserCreate(namespace_separator=" ")
    open_elements, comments = [Element("", file)], [""]

    def start(name: str, _: dict[str, str]) -> None:
        element = Element(name.rpartition(" ")[2], f"{file}:{parser.CurrentLineNumber}", comments[-1].strip())
        if len(open_elements) > _MOST_DEPTH:
            raise Refused(f"{element.place}: nested more than {_MOST_DEPTH} levels deep.")
        open_elements[-1].children.append(element)
        open_elements.append(element)
        comments[:] = [""]

    def refuse_doctype(*_: object) -> None:
        raise Refused(f"{file}:{parser.CurrentLineNumber}: a task has no DOCTYPE.")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_elements.pop()
    parser.CharacterDataHandler = lambda part: open_elements[-1].parts.append(part)
    parser.CommentHandler = comments.append
    parser.StartDoctypeDeclHandler = refuse_doctype
    try:
        # `schtasks /query /xml` writes a declaration before each of its tasks.
        parser.Parse(re.sub(r"(?m)^[ \t]*<\?xml [^>\n]*>", "", text), True)
    except expat.ExpatError as error:
        raise Refused(f"{file}:{error.lineno}: not valid XML: {expat.ErrorString(error.code)}.") from None
    return open_elements[0].children[0]
