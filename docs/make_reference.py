"""Writes reference.md from the models of a definitions file. Run it with `make docs`."""

import json
from pathlib import Path
from typing import get_args

from pydantic import BaseModel

from qjs_contracts.configuration import Definitions
from qjs_contracts.fields import Strict

PAGE = Path(__file__).with_name("reference.md")


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Strict):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)


def default_of(model, name):
    field = model.model_fields[name]
    if field.is_required():
        return "required"
    if field.default in (None, "", [], {}) or isinstance(field.default, BaseModel):
        return ""
    shown = model.model_construct().model_dump(mode="json", include={name}, warnings=False)[name]
    return f"`{json.dumps(shown).replace(chr(34), '')}`"


def reference():
    lines, models = ["# Reference", "", "Generated from the models by `make docs`."], [Definitions]
    for model in models:
        lines += ["", f"## {model.__name__}", "", model.__doc__, "", "| Key | Default | Meaning |", "|---|---|---|"]
        for name, field in model.model_fields.items():
            inner = list(dict.fromkeys(models_in(field.annotation)))
            models += (one for one in inner if one not in models)
            links = ", ".join(f"[{one.__name__}](#{one.__name__.lower()})" for one in inner)
            meaning = " ".join(filter(None, [field.description, links and f"See {links}."]))
            lines.append(f"| `{field.alias or name}` | {default_of(model, name)} | {meaning} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference())
