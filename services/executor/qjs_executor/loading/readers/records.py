"""JSON Lines and XML, in which each record names its own fields."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from qjs_contracts.refusal import Refused
from qjs_executor.loading.problems import Problems, Rejected
from qjs_executor.loading.readers.rows import Broken, Exact, Grid, cell_of
from qjs_executor.loading.readers.text import encoding_of, opened

_MOST_FIELDS = 1600
_SCHEMA_NAMESPACE = "{http://www.w3.org/2001/XMLSchema"


def _grid(records: Callable[[], Iterator[dict[str, str]]]) -> list[Grid]:
    names: dict[str, str] = {}
    for record in records():
        names |= record
        if len(names) > _MOST_FIELDS:
            raise Rejected(f"the records have more than {_MOST_FIELDS:,} different fields")
    if not names:
        raise Rejected("the file has no records")
    return [Grid(lambda: ([one.get(name, "") for name in names] for one in records()), True, headings=list(names))]


def _record(fields: Iterable[tuple[str, str]], repeated: str) -> dict[str, str]:
    record: dict[str, str] = {}
    for name, cell in fields:
        record[name] = Broken(cell or name, repeated) if name in record else cell
    return record


class _Pairs(list[tuple[str, Any]]):
    """An object, with any key that it has twice."""


def _json_text(value: Any) -> str:
    """With its numbers as they were written."""
    if isinstance(value, _Pairs):
        return "{" + ", ".join(f"{_json_text(key)}: {_json_text(inner)}" for key, inner in value) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_json_text, value))}]"
    return value if isinstance(value, Exact) else json.dumps(value, ensure_ascii=False)


def jsonl(path: Path, reading: Mapping[str, Any]) -> list[Grid]:
    encoding = reading.get("encoding") or encoding_of(path)
    decoder = json.JSONDecoder(parse_float=Exact, parse_int=Exact, parse_constant=str, object_pairs_hook=_Pairs)

    def records() -> Iterator[dict[str, str]]:
        with opened(path, encoding) as file:
            for number, line in enumerate(file, 1):
                try:
                    pairs = decoder.decode(line) if line.strip() else _Pairs()
                    if not isinstance(pairs, _Pairs):
                        raise ValueError("it is another kind of value")
                    cells = [(key, _json_text(one) if isinstance(one, list) else cell_of(one)) for key, one in pairs]
                    "".join(map("".join, cells)).encode()  # JSON can spell half of a character
                except (ValueError, RecursionError) as error:
                    reason = getattr(error, "msg", error)
                    raise Rejected(f"each line must be one JSON object, and this is not ({reason})", number) from None
                yield _record(cells, "is given twice in this line")

    return _grid(records)


def _local(tag: str) -> str:
    return tag.rpartition("}")[2]


def _fields(record: Any) -> Iterator[tuple[str, str]]:
    for element in record.iter():
        for name, value in element.attrib.items():
            if not name.startswith(_SCHEMA_NAMESPACE):
                yield _local(name), value
        text = element.text or ""
        if not len(element) and (text.strip() or (element is not record and not element.attrib)):
            yield _local(element.tag), text


def xml(path: Path, reading: Mapping[str, Any]) -> list[Grid]:
    from defusedxml.ElementTree import iterparse

    wanted = reading.get("record", "").casefold()

    def is_record(element: Any, depth: int) -> bool:
        if element.tag.startswith(_SCHEMA_NAMESPACE):  # FoxPro and .NET put a schema before the rows
            return False
        return _local(element.tag).casefold() == wanted if wanted else depth == 1

    def records() -> Iterator[dict[str, str]]:
        above: list[Any] = []
        try:
            with opened(path, reading["encoding"]) if "encoding" in reading else path.open("rb") as file:
                for event, element in iterparse(file, ("start", "end")):
                    if event == "start":
                        above.append(element)
                    elif is_record(above.pop(), len(above)):
                        yield _record(_fields(element), "is there twice in one record. Set record to a row's element")
                        if above:
                            above[-1].remove(element)
        except (SyntaxError, LookupError) as error:
            raise Rejected(f"the XML is not well formed: {error}") from None
        except ValueError as error:
            raise Rejected(
                f"the XML declares entities, or an encoding that needs the setting encoding: {error}"
            ) from None

    return _grid(records)


def check_against(schema_path: Path, path: Path, problems: Problems) -> None:
    """The schema may include others from its own folder, and nothing is fetched."""
    import xmlschema

    try:
        schema = xmlschema.XMLSchema(str(schema_path), allow="sandbox", defuse="always")
    except (xmlschema.XMLSchemaException, SyntaxError, OSError) as error:
        raise Refused(f"the schema {schema_path.name} cannot be used: {str(error).splitlines()[0]}") from None
    with path.open("rb") as file:
        resource = xmlschema.XMLResource(file, allow="none", defuse="always", lazy=True)
        for fault in schema.iter_errors(resource, use_location_hints=False):
            value = fault.obj if isinstance(fault.obj, str) else ""
            problems.add(0, "", value, f"fails the schema at {fault.path}: {fault.reason}")
