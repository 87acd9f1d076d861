"""Webhooks. Each endpoint has a task of its own, so a dead one delays nothing else."""

import asyncio
import base64
import zlib
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from pydantic_core import from_json, to_json
from sqlalchemy.ext.asyncio import AsyncEngine

from qjs_contracts.advisory_locks import Advisory
from qjs_contracts.connections import with_secrets
from qjs_contracts.events import CONTENT_TYPE, logged_event
from qjs_contracts.masking import Masker
from qjs_contracts.refusal import Refused
from qjs_contracts.webhooks import Webhook
from qjs_infra.database import DATABASE_ERRORS, Database, Record, describe, execute, fetch, fetch_column
from qjs_infra.logs import log
from qjs_infra.state import read_state
from qjs_infra.trust import trusting
from qjs_infra.vault import Vault
from qjs_notifier.channels.answers import Declined, NotSent, Unreachable
from qjs_notifier.deliveries import is_still_wanted, mark_sent, put_off

if TYPE_CHECKING:
    import httpx

PATIENCE_SECONDS = 15
_GONE = 410
_DUE = "FROM delivery, scheduler WHERE status = 'pending' AND kind = 'webhook' AND next_at <= (SELECT qjs_now())"


async def _post(client: "httpx.AsyncClient", hook: Webhook, secrets: Mapping[str, str], delivery: Record) -> str:
    import httpx
    import standardwebhooks

    event = from_json(delivery.body)
    body = to_json(logged_event(delivery.installation, event | {"at": datetime.fromisoformat(event["at"])})).decode()
    uid, now = str(delivery.uid), datetime.now(UTC)
    try:
        secret = with_secrets(hook.secret, secrets)
        key = secret if secret.startswith("whsec_") else base64.b64encode(secret.encode()).decode()
        signature = standardwebhooks.Webhook(key).sign(uid, now, body)
        headers = {"webhook-id": uid, "webhook-timestamp": str(int(now.timestamp())), "webhook-signature": signature}
        async with (
            asyncio.timeout(PATIENCE_SECONDS),
            client.stream(
                "POST", with_secrets(hook.url, secrets), content=body, headers=headers | {"content-type": CONTENT_TYPE}
            ) as response,
        ):
            # A short answer is read to its end, so that the connection can be used again.
            async for _ in response.aiter_raw():
                if response.num_bytes_downloaded > 65536:
                    break
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, Refused) as error:
        raise Unreachable(str(error) or f"no answer in {PATIENCE_SECONDS} seconds") from None
    answer = f"{response.status_code} {response.reason_phrase}"
    if not response.is_success:
        raise Declined(answer, for_good=response.status_code == _GONE)
    return answer


class Webhooks:
    def __init__(self, database: Database, engine: AsyncEngine, vault: Vault) -> None:
        self._database, self._engine, self._vault = database, engine, vault
        self.sending: dict[str, asyncio.Task[None]] = {}

    async def look(self) -> None:
        async with self._engine.begin() as db:
            state = await read_state(db)
            names = [] if state.why_resting("webhooks") else await fetch_column(db, f"SELECT DISTINCT recipient {_DUE}")
            if deleted := [name for name in names if name not in state.configuration.webhooks]:
                await execute(
                    db,
                    """UPDATE delivery SET status = 'failed', answer = 'its webhook was deleted'
                       WHERE status = 'pending' AND kind = 'webhook' AND recipient = ANY (:names)""",
                    names=deleted,
                )
        self.sending = {name: task for name, task in self.sending.items() if not task.done()}
        for name in set(names) - {*deleted, *self.sending}:
            self.sending[name] = asyncio.create_task(self._send(name, state.configuration.webhooks[name]))

    async def _send(self, name: str, hook: Webhook) -> None:
        import httpx

        try:
            async with self._database.exclusively(Advisory.WEBHOOK, zlib.crc32(name.encode())) as holder:
                async with self._engine.connect() as db:
                    secrets = await self._vault.read_all(db)
                    page = await fetch(
                        db,
                        f"SELECT delivery.*, installation {_DUE} AND recipient = :name ORDER BY id LIMIT 2000",
                        name=name,
                    )
                masker = Masker(secrets.values())
                try:
                    context = trusting(hook.ca_file)
                except OSError as error:
                    unusable = Unreachable(f"its ca_file, {hook.ca_file}, cannot be read: {error.strerror}")
                    if holder and page:
                        await put_off(self._engine, page[0], unusable, masker)
                    return
                async with httpx.AsyncClient(verify=context, timeout=None) as client:
                    for delivery in page:
                        if not (holder and await is_still_wanted(holder, delivery)):
                            return
                        try:
                            answer = await _post(client, hook, secrets, delivery)
                        except NotSent as error:
                            await put_off(self._engine, delivery, error, masker)
                            if isinstance(error, Unreachable):
                                return
                        else:
                            await mark_sent(holder, delivery, answer, masker)
        except DATABASE_ERRORS as error:
            log.warning("a webhook will be tried again", webhook=name, error=describe(error))

    async def stop(self) -> None:
        for task in self.sending.values():
            task.cancel()
        await asyncio.gather(*self.sending.values(), return_exceptions=True)
