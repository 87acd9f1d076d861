"""Mail addresses, in ordinary syntax or as `'Name', 'address'; ...`."""

import re
from email.errors import MessageError
from email.headerregistry import Address, AddressHeader
from email.policy import default
from typing import Annotated, Any, cast

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

_QUOTES = str.maketrans(dict.fromkeys("\u2018\u2019\u2032", "'"))
_QUOTED_PAIR = re.compile(r"'(?P<name>[^;@]*?)'\s*,\s*'(?P<address>[^\s;]+@[^\s;']+)'")
_SEMICOLON_OUTSIDE_QUOTES = re.compile(r'("(?:[^"\\]|\\.)*")|;')
_LONGEST = 10_000


def parse_recipients(text: str) -> list[str]:
    """Each recipient as it stands in a header."""
    if len(text) > _LONGEST:
        raise ValueError("a line of recipients may have 10,000 characters at most; make it a list")
    refusal = ValueError(f'"{text}" is not a mail address. Write ops@example.com or Name <ops@example.com>')
    try:
        usual = _QUOTED_PAIR.sub(
            lambda pair: str(Address(pair["name"], addr_spec=pair["address"])), text.translate(_QUOTES)
        )
        usual = _SEMICOLON_OUTSIDE_QUOTES.sub(lambda found: found[1] or ",", usual).strip(", \n")
        header = default.header_factory("To", usual)
    except (ValueError, IndexError, AttributeError, MessageError, RecursionError):
        raise refusal from None
    addresses = cast(AddressHeader, header).addresses
    faults = [fault for fault in header.defects if "period in 'phrase'" not in str(fault)]
    if faults or not addresses or not all(address.username and address.domain for address in addresses):
        raise refusal
    return [str(address) for address in addresses]


def address_of(recipient: str) -> str:
    return cast(AddressHeader, default.header_factory("To", recipient)).addresses[0].addr_spec


def _recipients(given: Any) -> list[str]:
    lines = given if isinstance(given, list) else [given]
    return [recipient for line in lines for recipient in parse_recipients(str(line))]


def _one_recipient(text: str) -> str:
    first, *others = parse_recipients(text)
    if others:
        raise ValueError("only one address can stand here")
    return first


Recipients = Annotated[
    list[str],
    BeforeValidator(_recipients),
    WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}),
]
Sender = Annotated[str, AfterValidator(_one_recipient)]
