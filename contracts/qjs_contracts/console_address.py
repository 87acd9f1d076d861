"""Where executors reach the console, and which ways there are fit for secrets."""

from urllib.parse import urlsplit

from qjs_contracts.connections import is_loopback
from qjs_contracts.refusal import Refused

GATEWAY = "/executors/v1"
LONG_POLL_SECONDS = 20


def is_local(url: str) -> bool:
    return is_loopback(urlsplit(url).hostname or "")


def check_way(url: str, network_is_private: bool) -> None:
    try:
        address = urlsplit(url)
        is_well_formed = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        is_well_formed = False
    if not is_well_formed or any(sign in "@?#'\"\\$`" or not "!" <= sign <= "~" for sign in url):
        raise Refused("the console's address must be like https://scheduler.example.com:8710.")
    if address.scheme == "http" and not (is_local(url) or network_is_private):
        raise Refused(
            f"{url} is plain HTTP, so the jobs' secrets would cross the network in the clear.",
            "Start the console with --tls-cert and --tls-key, and use https://.",
            "If nobody else can listen on this network, set QJS_PRIVATE_NETWORK=true.",
        )
