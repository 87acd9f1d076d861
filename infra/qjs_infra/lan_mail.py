"""LAN mail: an inbox for each user."""

from collections.abc import Sequence

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_infra.database import execute


async def post_to_inboxes(
    db: AsyncConnection, users: Sequence[str], subjects: Sequence[str], bodies: Sequence[str], run_id: int | None
) -> None:
    """Each user gets each (subject, body). Mail for a user who does not exist yet waits for them."""
    await execute(
        db,
        """INSERT INTO lan_mail (user_key, run_id, subject, body, sent_at)
           SELECT user_key, :run, subject, body, qjs_now()
           FROM unnest(CAST(:subjects AS text[]), CAST(:bodies AS text[])) mail (subject, body),
                unnest(CAST(:users AS text[])) user_key""",
        users=list({user.casefold() for user in users}),
        run=run_id,
        subjects=subjects,
        bodies=bodies,
    )
