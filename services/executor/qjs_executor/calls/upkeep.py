"""What the upkeep steps need from the scheduler."""

from qjs_executor.calls.caller import Call
from qjs_infra.database import execute
from qjs_infra.embedded.packages import server_prefix


async def embedded_programs(call: Call) -> str:
    """A step's own environment does not say where the cache is."""
    return str(server_prefix() / "bin")


async def archive_mail(call: Call, days: int, unread: bool, most: int) -> int:
    return await execute(
        call.db,
        """UPDATE lan_mail SET archived_at = qjs_now() WHERE id IN (
               SELECT id FROM lan_mail WHERE archived_at IS NULL AND (read_at IS NOT NULL OR :unread)
                 AND sent_at < qjs_now() - make_interval(days => :days) LIMIT :most)""",
        days=days,
        unread=unread,
        most=most,
    )
