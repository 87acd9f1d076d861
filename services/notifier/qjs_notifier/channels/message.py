"""A delivery as the bytes of a mail. Built with the older classes of `email`, which are several times faster."""

import html
import mimetypes
from collections.abc import Mapping, Sequence
from email import encoders
from email.charset import QP, Charset
from email.header import Header
from email.message import Message
from email.mime.base import MIMEBase
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.policy import compat32
from email.utils import format_datetime, formataddr, parseaddr
from typing import Any

from qjs_infra.files import LINK_DAYS
from qjs_notifier.channels.attachments import Attachment

_UTF8 = Charset("utf-8")
_UTF8.body_encoding = QP
_WIRE = compat32.clone(linesep="\r\n", mangle_from_=False)


def envelope_address(mailbox: str) -> str:
    local, _, domain = parseaddr(mailbox)[1].rpartition("@")
    return f"{local}@{domain if domain.isascii() else domain.encode('idna').decode()}"


def _mailbox(given: str) -> str:
    return formataddr((parseaddr(given)[0], envelope_address(given)))


def _text(content: str, subtype: str) -> Message:
    return MIMEText(content.replace("\r\n", "\n"), subtype, _UTF8)  # type: ignore[arg-type]


def _file(attachment: Attachment) -> Message:
    kind, encoding = mimetypes.guess_type(attachment.name)
    if not kind or encoding or kind.startswith(("message/", "multipart/")):
        kind = "application/octet-stream"
    part = MIMEBase(*kind.split("/"))
    part.set_payload(attachment.read())
    encoders.encode_base64(part)
    part.add_header("Content-Disposition", "attachment", filename=" ".join(attachment.name.split()))
    return part


def compose(
    delivery: Mapping[str, Any], sender: str, attachments: Sequence[Attachment], links: Mapping[str, str]
) -> bytes:
    text, page = delivery["body"], delivery["html"]
    if links:
        lead = f"Too large to attach; for {LINK_DAYS} days it can be fetched here:"
        text = "\n".join([lead, *(f"  {name}: {url}" for name, url in links.items()), "", text])
        anchors = ", ".join(f'<a href="{html.escape(url)}">{html.escape(name)}</a>' for name, url in links.items())
        page = page and (
            page.replace("</body>", f"<p>{lead} {anchors}</p></body>", 1)
            if "</body>" in page
            else f"{page}<p>{lead} {anchors}</p>"
        )
    message = _text(text, "plain")
    # A boundary of our own spares a search of the whole mail for a free one. Neither encoding can produce `=_`.
    if page:
        message = MIMEMultipart("alternative", "=_alternative", [message, _text(page, "html")])
    if attachments:
        message = MIMEMultipart("mixed", "=_mixed", [message, *map(_file, attachments)])
    subject = delivery["subject"]
    headers = {
        "From": _mailbox(sender),
        "To": _mailbox(delivery["recipient"]),
        "Reply-To": delivery["reply_to"] and _mailbox(delivery["reply_to"]),
        "Subject": subject
        if subject.isascii() and subject.isprintable() and "=?" not in subject
        else Header(subject, "utf-8"),
        "Date": format_datetime(delivery["made_at"]),
        # The same on every try, so that a mail sent twice is known to be one.
        "Message-ID": f"<{delivery['uid']}@{envelope_address(sender).rpartition('@')[2]}>",
        "Auto-Submitted": "auto-generated",
    }
    for name, value in headers.items():
        if value:
            message[name] = value  # type: ignore[assignment]
    return message.as_bytes(policy=_WIRE)
