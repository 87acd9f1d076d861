"""Opening a local installation's console to other computers.

The command on this one then gets a port of its own on loopback, since a certificate is seldom made out to 127.0.0.1.
"""

import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from qjs_cli.local.home import Home
from qjs_contracts.refusal import Refused

_LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class OuterDoor:
    url: str
    options: list[str]
    """For `qjs serve console`."""
    notes: list[str]


def door_options(host: str | None, cert: str | None, key: str | None, no_tls: bool) -> dict[str, str | None]:
    """Those that this start changes."""
    if no_tls and (cert or key):
        raise Refused("--no-tls cannot be used with --tls-cert or --tls-key.")
    given: dict[str, str | None] = {"host": host} if host else {}
    if cert or key or no_tls:
        given |= {"tls-cert": cert and str(Path(cert).absolute()), "tls-key": key and str(Path(key).absolute())}
    return given


def outer_url_of(console_url: str) -> str | None:
    """Where other computers reach this console, if it is the local installation's and has such a door."""
    with suppress(Refused):
        kept = Home().read("installation")
        if console_url == kept.get("environment", {}).get("QJS_URL"):
            return kept.get("outer_url")
    return None


def _known_as(host: str, cert: str | None) -> str:
    """A client takes only a name that the certificate is made out to."""
    from qjs_contracts.connections import is_loopback
    from qjs_infra.certificates import names_in

    own, names = socket.gethostname() if host in ("0.0.0.0", "::") else host, names_in(cert) if cert else []
    if own.lower() in names:
        return own
    plain = [name for name in names if "*" not in name]
    return next((name for name in plain if is_loopback(name) == is_loopback(host)), own)


def outer_door(given: dict[str, str | None], port: int) -> OuterDoor | None:
    """None where the console speaks plain HTTP on loopback alone. What would keep it from starting is refused here."""
    host, is_secure = given.get("host") or _LOOPBACK, bool(given.get("tls-cert") or given.get("tls-key"))
    if host == _LOOPBACK and not is_secure:
        return None
    from qjs_contracts.connections import is_loopback
    from qjs_infra.listening import Door

    door = Door(host, port, given.get("tls-cert"), given.get("tls-key"))
    door.tls_options()
    door.open().close()
    name = _known_as(host, door.tls_cert)
    url = f"http{'s' if is_secure else ''}://{f'[{name}]' if ':' in name else name}:{port}"
    notes = [f"Other computers reach it at {url}."]
    if is_loopback(host):
        notes = [f"It also listens at {url}, for this computer alone. For others, add: --host 0.0.0.0"]
    elif not is_secure:
        notes.append(
            "Note: that is plain HTTP, which shows tokens and secrets to the network. Add --tls-cert and --tls-key."
        )
    options = [f"--{key}={value}" for key, value in (given | {"port": str(port)}).items() if value]
    return OuterDoor(url, options, notes)
