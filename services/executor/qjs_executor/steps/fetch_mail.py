"""The `fetch_mail` step."""

import hashlib
from collections.abc import Iterator
from email import message_from_bytes
from email.message import EmailMessage
from email.parser import BytesHeaderParser
from email.policy import default
from email.utils import getaddresses
from typing import Any

from qjs_contracts.refusal import Refused
from qjs_executor.folders import matches
from qjs_executor.site import Site
from qjs_executor.transfers.landing import Landing
from qjs_executor.transfers.local_files import key_of, safe_name
from qjs_executor.transfers.mailboxes import Imap, Pop, open_mailbox
from qjs_executor.transfers.route import FileTrouble
from qjs_executor.transfers.servers import address_of

_SIGNATURES = ("pkcs7-signature", "x-pkcs7-signature", "pgp-signature")


def _sender(head: bytes) -> str | None:
    """The address under From, if there is exactly one. A name that looks like an address counts for nothing."""
    try:
        found = getaddresses(list(map(str, BytesHeaderParser().parsebytes(head).get_all("From", []))))
    except RecursionError:  # a stranger's mail must not close the mailbox
        return None
    # Some programs leave a name such as Last, First without its quotes.
    addresses = [address.lower() for _, address in found if "@" in address]
    return addresses[0] if len(addresses) == 1 and addresses[0].isprintable() else None


def _attachments(mail: EmailMessage) -> Iterator[tuple[str, bytes]]:
    """Those of a forwarded mail too, but no logo that is part of the text, and no signature."""
    for part in mail.walk():
        name = part.get_filename() or ("attachment" if part.is_attachment() else None)
        is_logo = part.get_content_maintype() == "image" and "Content-ID" in part and not part.is_attachment()
        if name and not (part.is_multipart() or is_logo or part.get_content_subtype() in _SIGNATURES):
            content = part.get_payload(decode=True)
            if not isinstance(content, bytes) or any("Length" in type(one).__name__ for one in part.defects):
                raise FileTrouble(f"its attachment {safe_name(name)} is damaged")
            yield name, content


def _parts(raw: bytes) -> list[tuple[str, bytes]]:
    try:
        mail = message_from_bytes(raw, policy=default)
        if any(type(one).__name__ == "CloseBoundaryNotFoundDefect" for part in mail.walk() for one in part.defects):
            raise FileTrouble("it is cut short")
        return list(_attachments(mail))
    except (RecursionError, ValueError, LookupError, AttributeError, TypeError) as error:
        raise FileTrouble(f"it cannot be read ({type(error).__name__})") from None


def _take(mailbox: Imap | Pop, number: str, sender: str, settings: dict[str, Any], landing: Landing) -> bool:
    """Returns whether the mail had anything for us."""
    if mailbox.size(number) > (most := settings["max_mail_mb"]) << 20:
        raise FileTrouble(f"it is larger than max_mail_mb, which is {most} MB")

    def wanted(name: str) -> bool:
        return any(matches(name, pattern) for pattern in settings["files"])

    if not (raw := mailbox.read(number)):
        raise ConnectionError("a mail went away while it was being read")
    with landing.delivery(sender) as new_draft:
        draft = new_draft()
        for name, content in _parts(raw):
            draft.add(name, [content], wanted)
        if found := bool(draft.digests or draft.troubles):
            # By content, since a server may number its mail anew.
            draft.stands_for(key_of("mail", settings["files"]), hashlib.sha256(raw).hexdigest())
    return found


def run(settings: dict[str, Any], site: Site) -> str | None:
    given, after = site.connection(name := settings["connection"]), settings["after"]
    archive = site.file_name(settings["archive"]) if after == "archive" else None
    if archive and given["scheme"].startswith("pop3"):
        raise Refused("POP3 has no folders to archive mail in. Use IMAP, or after: delete")
    token = site.call("oauth.token", name=site.fill(name))["token"] if "oauth" in given else None
    landing = Landing(site, settings, address_of(given, given["path"]), unzip=settings["unzip"])
    route = landing.route
    # Under other settings each mail is looked at again, so allowing a sender brings in what they have already sent.
    rules = [settings.get(key) for key in ("senders", "files", "unzip", "max_mail_mb", "after")]
    with open_mailbox(name, given, token) as mailbox:
        mails = {key_of(lasting, rules): number for lasting, number in mailbox.mails().items()}
        looked_at = route.finished(mails)
        for item, number in mails.items():
            if item in looked_at:
                continue
            if route.is_full(settings):
                break
            if not (head := mailbox.head(number)):
                continue
            sender = _sender(head)
            try:
                if not (sender and any(matches(sender, allowed) for allowed in settings["senders"])):
                    site.say(f"Left a mail from {sender or 'no single address'}, which is not among the senders.")
                elif not _take(mailbox, number, sender, settings, landing):
                    site.say(f"Left a mail from {sender}, which has no attachment that fits.")
                elif after != "keep":
                    # Not marked as looked at: if it is still there next time, it is removed then.
                    mailbox.remove(number, archive)
                    continue
            except FileTrouble as trouble:
                route.troubles.append(f"a mail from {sender} was left in the mailbox: {trouble}")
            route.take(item)
    return route.outcome()
