"""Writes asyncapi.yaml from the contracts, unless that would break what it has promised. Run it with `make docs`."""

import json
import sys
from pathlib import Path

import yaml

from qjs_contracts.asyncapi import asyncapi_document, breaking_changes

DOCUMENT = Path(__file__).with_name("asyncapi.yaml")


def published():
    return yaml.load(DOCUMENT.read_text(), yaml.CSafeLoader)


if __name__ == "__main__":
    current = json.loads(json.dumps(asyncapi_document()))  # a copy with nothing shared, which YAML would give aliases
    if broken := list(breaking_changes(published(), current)):
        sys.exit("\n".join(["This would break subscribers; add a new event or field instead:", *broken]))
    text = yaml.safe_dump(current, sort_keys=False, default_flow_style=None, width=200)
    DOCUMENT.write_text(f"# Generated from contracts/ by `make docs`.\n{text}")
