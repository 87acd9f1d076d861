"""Writes the .env that compose.yaml reads. It needs only the standard library, since qjs is not installed yet."""

import os
import secrets
import sys
import tempfile
from difflib import get_close_matches
from pathlib import Path
from zoneinfo import available_timezones

_FILE = Path(".env")
_SECRETS = (
    "POSTGRES_PASSWORD",
    "RABBITMQ_PASSWORD",
    "QJS_COMPOSE_KEY",
    "QJS_COMPOSE_TOKEN",
    "MAILPIT_PASSWORD",
    "GRAFANA_PASSWORD",
)


def _zone_called(name: str) -> str:
    zones = {zone.lower(): zone for zone in available_timezones() | {"UTC"} if zone != "localtime"}
    if (key := name.strip().lower().replace(" ", "_")) in zones:
        return zones[key]
    near = get_close_matches(key, zones, n=1)
    raise ValueError(f'No time zone is called "{name}".' + (f' Did you mean "{zones[near[0]]}"?' if near else ""))


def _ask_for_zone() -> str:
    if given := os.environ.get("QJS_ZONE"):
        return _zone_called(given)
    if not sys.stdin.isatty():
        raise ValueError("Name the time zone of your schedules, as in: make secrets QJS_ZONE=America/New_York")
    local = os.path.realpath("/etc/localtime").partition("/zoneinfo/")[2] or "UTC"
    while True:
        try:
            return _zone_called(input(f"Time zone of your schedules, such as America/New_York [{local}]: ") or local)
        except ValueError as error:
            print(error, file=sys.stderr)


def main() -> None:
    """What the file has is never changed: the servers' volumes and the stored secrets depend on it."""
    kept = _FILE.read_text().splitlines() if _FILE.exists() else []
    settings = (line.removeprefix("export ").partition("=") for line in kept)
    present = {name.strip() for name, _, value in settings if value.strip()}
    added = {} if "QJS_ZONE" in present else {"QJS_ZONE": _ask_for_zone()}
    added |= {name: secrets.token_hex(24) for name in _SECRETS if name not in present}
    if not added:
        print(f"{_FILE} is complete, and was left as it is.")
        return
    with tempfile.NamedTemporaryFile("w", dir=".", prefix=f"{_FILE}.", delete=False) as draft:  # for its owner alone
        draft.writelines(f"{line}\n" for line in (*kept, *map("=".join, added.items())))
        draft.flush()
        os.fsync(draft.fileno())
    Path(draft.name).replace(_FILE.resolve())
    print(f"Wrote {', '.join(added)} to {_FILE}. Keep a copy: stored secrets cannot be read without QJS_COMPOSE_KEY.")


if __name__ == "__main__":
    try:
        main()
    except (ValueError, OSError) as error:
        sys.exit(f"{error}")
    except (EOFError, KeyboardInterrupt):
        sys.exit("\nNothing was written.")
