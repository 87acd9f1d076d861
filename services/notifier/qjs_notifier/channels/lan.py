"""LAN mail: an inbox for each user."""

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_infra.database import execute


async def post_to_inboxes(db: AsyncConnection, users: list[str], subject: str, body: str, run_id: int | None) -> None:
    """Mail for a user who does not exist yet waits for them."""
    await execute(
        db,
        """INSERT INTO lan_mail (user_key, run_id, subject, body, sent_at)
           SELECT unnest(CAST(:users AS text[])), :run, :subject, :body, qjs_now()""",
        users=list({user.casefold() for user in users}),
        run=run_id,
        subject=subject,
        body=body,
    )
