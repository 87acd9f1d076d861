"""The folder that holds a local installation: its credentials, its servers' data and its logs."""

import json
import os
import re
from pathlib import Path
from typing import Any

from qjs_contracts.machines import ANY_MACHINE, MACHINE_NAME, MACHINE_NAME_RULE
from qjs_contracts.refusal import Refused

DEFAULT_PORT = 8710
DEFAULT_SLOTS = 4


def machine_name(given: str | None) -> str:
    name = given or os.uname().nodename.partition(".")[0]
    if not re.fullmatch(MACHINE_NAME, name) or name.lower() == ANY_MACHINE:
        raise Refused(f'a machine cannot be called "{name}". Give --machine a name of {MACHINE_NAME_RULE}.')
    return name


class Home:
    def __init__(self) -> None:
        given = os.environ.get("QJS_HOME")
        if not given and os.geteuid() != 0:
            import platformdirs

            given = platformdirs.user_data_dir("qjs")
        self.path = Path(given or "/var/lib/qjs").expanduser().absolute()

    def log(self, name: str) -> Path:
        return self.path / "logs" / f"{name}.log"

    def read(self, name: str) -> dict[str, Any]:
        try:
            content: dict[str, Any] = json.loads((self.path / f"{name}.json").read_bytes())
        except FileNotFoundError:
            return {}
        except (OSError, ValueError) as error:
            raise Refused(f"{self.path / name}.json cannot be read: {error}") from None
        return content

    def write(self, name: str, content: dict[str, Any]) -> None:
        """Whole or not at all, and for this user's eyes only."""
        draft = self.path / f"{name}.draft"
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            json.dump(content, file, indent=2)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path / f"{name}.json")

    def environment(self) -> dict[str, str]:
        """All that another process needs to join this installation."""
        environment: dict[str, str] | None = self.read("installation").get("environment")
        if environment is None:
            raise Refused(f"no installation is in {self.path}. Start one with `qjs up`, or set QJS_URL and QJS_TOKEN.")
        return environment
