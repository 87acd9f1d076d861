"""Mail addresses, in ordinary syntax or as `'Name', 'address'; ...`."""

import re
from email.headerregistry import Address, AddressHeader
from email.policy import default
from itertools import islice
from typing import Annotated, Any, cast

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

_QUOTES = str.maketrans(dict.fromkeys("\u2018\u2019\u2032", "'"))
_QUOTED_PAIR = re.compile(r"'(?P<name>[^;@]{0,200}?)'\s*,\s*'(?P<address>[^\s;]+@[^\s;']+)'")
_SEMICOLON_OUTSIDE_QUOTES = re.compile(r'("(?:[^"\\]|\\.)*")|;')
_LONGEST, _MOST = 10_000, 1000
_UNFIT_FOR_A_HEADER = re.compile("[\0-\x08\n-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def _addresses(text: str) -> list[str]:
    """None at all where one of them is faulty."""
    header = default.header_factory("To", text)
    addresses = cast(AddressHeader, header).addresses
    faults = [fault for fault in header.defects if "period in 'phrase'" not in str(fault)]
    return [] if faults or not all(one.username and one.domain for one in addresses) else list(map(str, addresses))


def parse_recipients(text: str) -> list[str]:
    """Each recipient as it stands in a header."""
    if len(text) > _LONGEST:
        raise ValueError("a line of recipients may have 10,000 characters at most; make it a list")
    try:
        usual = _QUOTED_PAIR.sub(
            lambda pair: str(Address(pair["name"], addr_spec=pair["address"])), text.translate(_QUOTES)
        )
        found = _addresses(_SEMICOLON_OUTSIDE_QUOTES.sub(lambda part: part[1] or ",", usual).strip(", \n"))
        # Each is stored as text and read again for every mail, and an encoded word may hide anything.
        if found and all(not _UNFIT_FOR_A_HEADER.search(one) and _addresses(one) == [one] for one in found):
            return found
    except Exception:  # on malformed text the standard library's parser fails in ways that it does not list
        pass
    raise ValueError(f'"{text}" is not a mail address. Write ops@example.com or Name <ops@example.com>')


def address_of(recipient: str) -> str:
    return cast(AddressHeader, default.header_factory("To", recipient)).addresses[0].addr_spec


def _recipients(given: Any) -> list[str]:
    lines = given if isinstance(given, list) else [given]
    found = list(islice((recipient for line in lines for recipient in parse_recipients(str(line))), _MOST + 1))
    if len(found) > _MOST:
        raise ValueError("a list may have 1,000 recipients at most. For more, use a bulk_mail step")
    return found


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
