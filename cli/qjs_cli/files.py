"""The files on this computer that a command reads, or saves."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from qjs_cli.console_client import download
from qjs_contracts.refusal import Refused

MOST_BYTES = 64 * 1024 * 1024


def read_file(path: Path, encoding: str | None = None) -> dict[str, str]:
    name = "stdin" if str(path) == "-" else str(path).encode(errors="replace").decode()
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise Refused(f"{name}: it is larger than 64 MB. Apply it in parts.")
        return {"name": name, "text": data.decode(encoding or json.detect_encoding(data))}
    except OSError as error:
        raise Refused(f"{name}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise Refused(f"{name}:{line}: this is not {encoding or 'UTF-8'}. Save the file as UTF-8.") from None


def save_files(files: list[dict[str, Any]], folder: Path, *address: str | int) -> None:
    """Gives each its `path`. Those that share a name get their ids in it, so that none replaces another."""
    names = Counter(Path(file["name"]).name.casefold() for file in files)
    try:
        for file in files:
            folder.mkdir(parents=True, exist_ok=True)
            path = folder / Path(file["name"]).name
            if names[path.name.casefold()] > 1:
                path = path.with_stem(f"{path.stem} ({file['id']})")
            download(path, *address, file["id"])
            file["path"] = str(path)
    except OSError as error:
        raise Refused(f"{folder}: {error.strerror}.") from None
