"""What the upkeep steps need from the scheduler."""

from qjs_contracts.steps.upkeep import ArchiveMail
from qjs_infra.calls.caller import Call, asked_by, require
from qjs_infra.database import execute


@asked_by("archive_mail")
async def archive_mail(call: Call, days: int, unread: bool, most: int) -> int:
    chosen = [ArchiveMail.model_validate(step.settings) for step in call.grant.of_kind("archive_mail")]
    require(any((one.days, one.unread) == (days, unread) for one in chosen), "that LAN mail")
    return await execute(
        call.db,
        """UPDATE lan_mail SET archived_at = qjs_now() WHERE id IN (
               SELECT id FROM lan_mail WHERE archived_at IS NULL AND (read_at IS NOT NULL OR :unread)
                 AND sent_at < qjs_now() - make_interval(days => :days) LIMIT :most)""",
        days=days,
        unread=unread,
        most=most,
    )
