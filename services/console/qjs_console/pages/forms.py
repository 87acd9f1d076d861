"""The form of a definition, worked out from its model's JSON Schema. So a new key or step needs nothing here."""

import json
import secrets
import shlex
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from qjs_contracts.configuration import Definitions
from qjs_contracts.durations import format_duration
from qjs_contracts.fields import WEEKDAYS
from qjs_contracts.refusal import Unknown
from qjs_contracts.schedules import FORMS, HOLIDAYS, MONTHS

Schema = dict[str, Any]

_LEFT_OUT = {"Job.hold", "Job.renamed_from"}
_LONG = {"shell", "query", "script", "notes", "message", "footer", "body", "text", "condition", "filter", "run", "note"}
_WITH_COMMAS = {"machine", "run_if_done", "run_if_failed", "exclusive", "users", "lan", "daily", "time", "monthly", "yearly"}  # fmt: skip
_TICKED = {"Schedule.weekly": WEEKDAYS, "Schedule.months": MONTHS, "Schedule.except": (*WEEKDAYS, HOLIDAYS)}
_LABELS = {
    "lan": "LAN mail", "env": "Environment", "params": "Parameters", "workdir": "Working folder", "oauth": "OAuth",
    "qfilestep": "QFileStep", "run": "Run statement", "zone": "Time zone", "at": "Once, at", "except": "Except on",
    "run_local_ok": "Users may run it on their own computer", "one_time": "Run one time", "param": "Parameter",
}  # fmt: skip
_CAPITALS = {"ca", "http", "id", "json", "lan", "mb", "pdf", "sql", "tls", "url", "xsd"}
# Where a key's own description is written for a file, or for one of its uses.
_HELP = {
    "Connection.url": "Such as `postgresql://db.example.com/firm`, `smtp://mail.example.com:587`, "
    "`imaps://mail.example.com` or `sftp://files.example.com/out`.",
    "Connection.user": "The name with which it signs in, unless the URL has one.",
    "Connection.password": "What you type is kept as a secret, and never shown again.",
}
_UNFOLDED = {"Connection": ["user", "password", "from"]}
_BESIDE_FORM = {"weekly": ["time"], "monthly": ["time"], "yearly": ["time"], "daily": ["except"]}
_FEW = 7
_DECLARED_PARAMETERS = ("Program.params.-", "SavedReport.params.-")


@dataclass
class Part:
    """`kind` is text, long, lines, commas, json, choice, flag, object, list or map."""

    kind: str
    key: str
    label: str = ""
    help: str = ""
    required: bool = False
    value: Any = None
    text: str = ""
    default: Any = None
    choices: list[str] = field(default_factory=list)
    parts: list["Part"] = field(default_factory=list)
    more: list["Part"] = field(default_factory=list)
    """An object's keys that are folded away."""
    if_blank: str = ""
    """Where empty text differs from none at all: the label of a box that makes a blank field mean that."""
    address: str = ""
    """Where the schema of a list's or a map's entries stands, to ask for a new one."""
    additions: dict[str, str] = field(default_factory=dict)
    id: str = field(default_factory=lambda: f"f{secrets.token_hex(4)}")


@cache
def _schema() -> Schema:
    return Definitions.model_json_schema()


def _label(key: str) -> str:
    words = " ".join(word.upper() if word in _CAPITALS else word for word in key.split("_"))
    return _LABELS.get(key) or words[:1].upper() + words[1:]


def _resolved(schema: Schema) -> Schema:
    name = schema.get("$ref", "").rpartition("/")[2]
    return _schema()["$defs"][name] | {"model": name} if name else schema


def _branch(schema: Schema, value: Any) -> Schema:
    """Of the ways in which a value may be written, the fullest that can hold this one."""
    branches = [_resolved(one) for one in schema.get("anyOf", [schema]) if one.get("type") != "null"]
    for fits in (
        lambda one: "properties" in one and all(other.get("type") != "array" for other in branches)
        and isinstance(value, dict | None),
        lambda one: one.get("additionalProperties") is True,
        lambda one: one.get("type") == "array",
    ):  # fmt: skip
        if found := next(filter(fits, branches), None):
            return found
    return branches[0]


def _variants(schema: Schema) -> dict[str, Schema]:
    """For a step, an action or a schedule: each kind that it may be, by the key that makes it so."""
    if "oneOf" in schema:
        return {one["required"][0]: one for one in map(_resolved, schema["oneOf"])}
    keys = schema.get("properties", {})
    kinds = {"Action": list(keys), "Schedule": FORMS}.get(schema.get("model", ""), [])
    return {
        kind: schema
        | {"properties": {key: keys[key] for key in keys if key == kind or key not in kinds}, "required": [kind]}
        | {"beside": _BESIDE_FORM.get(kind, []), "description": ""}
        for kind in kinds
    }


def _fill_object(part: Part, schema: Schema) -> None:
    given, keys, required = part.value or {}, schema["properties"], schema.get("required", [])
    for key in dict.fromkeys([*required, *keys]):
        if (address := f"{schema['model']}.{key}") not in _LEFT_OUT:
            plain = key in (*required, *given, *schema.get("beside", _UNFOLDED.get(schema["model"], []))) or (
                len(keys) <= _FEW and "workdir" not in keys
            )
            inner = _part(keys[key], key, given.get(key), address, required=key in required)
            (part.parts if plain else part.more).append(inner)


def _fill_leaf(part: Part, schema: Schema, address: str) -> None:
    value = part.value
    if part.kind == "lines":
        items = [str(item) for item in (value if isinstance(value, list) else [] if value is None else [value])]
        if part.key == "command":
            part.kind, part.text = "long", shlex.join(items)
        elif part.key in _WITH_COMMAS and not any("," in item for item in items):
            part.kind, part.text = "commas", ", ".join(items)
        elif any(item != item.strip() or "\n" in item or not item for item in items):
            part.kind = "json"
        else:
            part.choices = list(_TICKED.get(address, ()))
            part.text = "\n".join(item for item in items if item not in part.choices)
    elif part.kind == "text":
        part.text = "" if value is None else str(value)
        part.choices = schema.get("enum", ["true", "false"] if schema.get("type") == "boolean" else [])
        if part.choices:
            part.kind, part.text = "choice", json.dumps(value) if isinstance(value, bool) else part.text
        elif part.key in _LONG or "\n" in part.text:
            part.kind = "long"
        if address in _DECLARED_PARAMETERS:
            part.if_blank = "Optional, though it has no default"
        elif "Empty " in part.help:
            part.if_blank = "Empty, in place of the default"
    if part.kind == "json":
        part.text = "" if value is None else json.dumps(value, indent=2, ensure_ascii=False)
    if isinstance(part.default, str) and part.default.startswith("P") and part.default[-1] in "DHMS":
        part.default = format_duration(TypeAdapter(timedelta).validate_python(part.default))


def _entry_schema(schema: Schema) -> Schema:
    inner = schema.get("items", schema.get("additionalProperties"))
    return _resolved(inner) if isinstance(inner, dict) else {"type": "string"}


def _entry(schema: Schema, key: str, value: Any, address: str, kind: str | None = None) -> Part:
    """One entry of a list or a map."""
    variants = _variants(inner := _entry_schema(schema))
    kind = next((one for one in variants if one == kind or one in (value or ())), "")
    part = _part(variants.get(kind, inner), key, value, f"{address}.-", required=True)
    part.label = _label(kind) if kind else _label(address.replace(".-", "").rpartition(".")[2]).removesuffix("s")
    return part


def _part(declared: Schema, key: str, value: Any, address: str, *, required: bool = False) -> Part:
    schema = _branch(declared, value)
    described = _HELP.get(address) or declared.get("description") or schema.get("description", "")
    part = Part(
        "text", key, _label(key), described.partition("\n")[0], required, value, default=declared.get("default")
    )
    inner = _entry_schema(schema)
    if "properties" in schema:
        part.kind = "object"
        _fill_object(part, schema)
    elif schema.get("type") == "object":
        if isinstance(value, list):  # parameters, which are kept in order
            value = dict(next(iter(one.items())) if isinstance(one, dict) else (one, None) for one in value)
        part.kind, part.address = "map", address
        part.parts = [_entry(schema, name, one, address) for name, one in (value or {}).items()]
    elif schema.get("type") == "array" and ("oneOf" in inner or "properties" in _branch(inner, None)):
        part.kind, part.address = "list", address
        part.additions = {kind: _label(kind) for kind in _variants(inner)}
        entries = value if isinstance(value, list) else [value] if value else []
        part.parts = [_entry(schema, "", one, address) for one in entries]
    else:
        if schema.get("type") == "boolean" and isinstance(part.default, bool):
            part.kind = "flag"
        elif not schema.keys() & {"type", "enum"}:
            part.kind = "json"
        elif schema.get("type") == "array":
            part.kind = "lines"
        _fill_leaf(part, schema, address)
    return part


def form_of(section: str, definition: dict[str, Any] | None) -> Part:
    """The form of one entry of that section, such as a job of `jobs`."""
    schema = _branch(_schema()["properties"][section], None)
    return _part(schema if "properties" in schema else _entry_schema(schema), "", definition, section, required=True)


def new_entry(address: str, kind: str | None) -> Part:
    """A list or a map that holds one empty entry."""
    model, key, *deeper = [*address.split("."), ""][: max(address.count(".") + 1, 2)]
    declared = _schema()["$defs"].get(model, {}).get("properties", {}).get(key, {})
    schema = _branch(declared, None)
    for _ in deeper:
        schema = _branch(_entry_schema(schema), None)
    variants = _variants(_entry_schema(schema))
    if schema.get("type") not in ("array", "object") or (variants and kind not in variants):
        raise Unknown("part of a form", address)
    entry = _entry(schema, "", {"startup": True} if kind == "startup" else None, address, kind)
    return Part("list" if schema["type"] == "array" else "map", key, parts=[entry])
