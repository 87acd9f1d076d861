"""Which servers' certificates are believed."""

import os
import ssl
from urllib.parse import parse_qsl, urlsplit

from qjs_contracts.refusal import Refused

_UNVERIFIED_MODES = ("disable", "allow", "prefer")


def trusting(ca_file: str | None) -> ssl.SSLContext:
    """The system's authorities, and this one."""
    context = ssl.create_default_context()
    if ca_file:
        context.load_verify_locations(ca_file)
    return context


def _options(variable: str, url: str, *schemes: str) -> tuple[str, dict[str, str]]:
    """No message repeats the URL, which holds a password."""
    try:
        parts = urlsplit(url)
        for address in parts.netloc.rpartition("@")[2].split(","):
            _ = urlsplit(f"//{address}").port
    except ValueError:
        raise Refused(
            f"{variable}: its host or port cannot be read. In a password, write / ? # as %2F %3F %23."
        ) from None
    if parts.scheme not in schemes:
        raise Refused(f"{variable}: it must begin with {' or '.join(f'{scheme}://' for scheme in schemes)}.")
    return parts.scheme, dict(parse_qsl(parts.query))


def _check_authority(place: str, ca_file: str) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(ca_file)
    except OSError as error:
        cause = "it holds no certificate in PEM form" if isinstance(error, ssl.SSLError) else error.strerror
        raise Refused(f"{place} {ca_file}: {cause}.") from None


def check_database_url(url: str) -> None:
    """Refuse a URL that names an authority to no effect. The driver would go on unverified, or in the clear."""
    _, options = _options("QJS_DATABASE_URL", url, "postgresql", "postgres")
    mode = options.get("sslmode") or os.environ.get("PGSSLMODE") or "prefer"
    if mode not in (*_UNVERIFIED_MODES, "require", "verify-ca", "verify-full"):
        raise Refused(f'QJS_DATABASE_URL: no sslmode is called "{mode}". For TLS, give sslmode=verify-full.')
    if ca_file := options.get("sslrootcert"):
        if mode in _UNVERIFIED_MODES:
            raise Refused(f"QJS_DATABASE_URL: sslmode={mode} does not use sslrootcert. Give sslmode=verify-full.")
        _check_authority("QJS_DATABASE_URL: sslrootcert", ca_file)


def check_broker_url(url: str) -> None:
    """Likewise for the broker, whose client takes `cafile` with amqp://, and then speaks in the clear."""
    scheme, options = _options("QJS_BROKER_URL", url, "amqp", "amqps")
    if "," in urlsplit(url).netloc.rpartition("@")[2]:
        raise Refused(
            "QJS_BROKER_URL: it names one host. For a cluster, give the name or address that leads to every node."
        )
    if scheme == "amqp" and (idle := sorted(options.keys() & {"cafile", "capath", "cadata", "certfile"})):
        raise Refused(f"QJS_BROKER_URL: amqp:// does not use {idle[0]}. For TLS, begin with amqps://.")
    if ca_file := options.get("cafile"):
        _check_authority("QJS_BROKER_URL: cafile", ca_file)
