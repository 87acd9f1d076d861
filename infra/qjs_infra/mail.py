"""Mail that waits for the notifier: a delivery for each recipient."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.recipients import address_of
from qjs_infra.database import as_json, execute

_QUEUE = """
INSERT INTO delivery (kind, run_id, recipient, subject, body, html, files, sender, reply_to, once, made_at, next_at)
SELECT :kind, :run, unnest("to"), subject, text, html, files, sender, reply_to, once, qjs_now(), 'epoch'
FROM jsonb_to_recordset(:mails) AS mail (
    "to" text[], subject text, text text, html text, files bigint[], sender text, reply_to text, once text)
"""


@dataclass(frozen=True, slots=True)
class Mail:
    to: Sequence[str]
    subject: str
    text: str
    html: str | None = None
    files: Sequence[int] = ()
    sender: str | None = None
    reply_to: str | None = None
    once: str | None = None


def _stored(mail: Mail) -> dict[str, object]:
    texts = {"subject": " ".join(mail.subject.split())[:500], "text": mail.text, "html": mail.html}
    recipients = mail.to if len(mail.to) == 1 else list({address_of(one).lower(): one for one in mail.to}.values())
    return (
        asdict(mail) | {key: text and text.replace("\0", "\ufffd") for key, text in texts.items()} | {"to": recipients}
    )


async def queue_mail(db: AsyncConnection, kind: str, run_id: int | None, mails: Sequence[Mail]) -> None:
    """The run of a `report` is RAN until that has gone. A `notice` or an `alert` never changes a run."""
    await execute(db, _QUEUE, kind=kind, run=run_id, mails=as_json([_stored(mail) for mail in mails]))
