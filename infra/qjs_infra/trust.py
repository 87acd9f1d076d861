"""Which servers' certificates are believed."""

import ssl


def trusting(ca_file: str | None) -> ssl.SSLContext:
    """The system's authorities, and this one."""
    context = ssl.create_default_context()
    if ca_file:
        context.load_verify_locations(ca_file)
    return context
