"""The console's certificate, and the authority by which others believe it."""

import ssl
from pathlib import Path

from qjs_contracts.refusal import Refused
from qjs_infra.trust import trusting


def serving(certificate: str | None, key: str | None) -> ssl.SSLContext:
    if not (certificate and key):
        raise Refused("--tls-cert and --tls-key go together.")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        raise Refused(f"{certificate} and {key} must be a PEM certificate and its key, with no passphrase.") from None
    except OSError as error:
        raise Refused(f"{certificate} or {key} cannot be read: {error.strerror}.") from None
    return context


def names_in(certificate: str) -> list[str]:
    """The host names, and then the addresses, that it is made out to."""
    from cryptography import x509

    try:
        extensions = x509.load_pem_x509_certificates(Path(certificate).read_bytes())[0].extensions
        names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ValueError, x509.ExtensionNotFound):
        return []
    return [
        str(one).lower()
        for one in (*names.get_values_for_type(x509.DNSName), *names.get_values_for_type(x509.IPAddress))
    ]


def believing(ca_file: str | None) -> ssl.SSLContext:
    try:
        return trusting(ca_file)
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise Refused(f"QJS_CA_FILE: {ca_file} cannot be used: {cause}.") from None
