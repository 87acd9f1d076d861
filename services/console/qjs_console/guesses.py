"""Slowing down whoever guesses at passwords. The counts are in the database, so they hold over all consoles."""

import ipaddress
import math
from contextlib import suppress
from datetime import timedelta

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_console.people import digest_of
from qjs_contracts.refusal import TooMany
from qjs_infra.database import execute, fetch_value

_LONGEST_WAIT_SECONDS = 60
_FORGOTTEN_AFTER = timedelta(minutes=15)

Tallies = dict[str, int]
"""What a guess is counted against, and after how many wrong ones the waits begin."""


def of_strangers(name: str, address: str) -> Tallies:
    """A name is counted whether or not anybody has it."""
    with suppress(ValueError):
        if not ipaddress.IPv6Address(address).ipv4_mapped:  # one computer may have a whole /64
            address = str(ipaddress.IPv6Network((address, 64), strict=False))
    return {f"address {address}": 30, f"name {name.casefold()}": 5}


def of_known(mark: str) -> Tallies:
    """Someone who has got in before is counted apart, so no stranger's guesses keep them out."""
    return {f"known {mark}": 5}


async def count_guess(db: AsyncConnection, tallies: Tallies) -> None:
    """It counts as wrong before it is checked, so guesses made at once gain nothing. One that must wait is not counted."""
    await execute(
        db,
        """DELETE FROM guess WHERE digest IN (
               SELECT digest FROM guess WHERE next_at < qjs_now() - CAST(:age AS interval) FOR UPDATE SKIP LOCKED)""",
        age=_FORGOTTEN_AFTER,
    )
    await db.commit()
    for tally, free in tallies.items():
        wait = await fetch_value(
            db,
            """INSERT INTO guess (digest, wrong, next_at) VALUES (:digest, 1, qjs_now())
               ON CONFLICT (digest) DO UPDATE SET wrong = guess.wrong + 1
               RETURNING CASE WHEN wrong > :free THEN extract(epoch FROM next_at - qjs_now()) ELSE 0 END""",
            digest=digest_of(tally),
            free=free,
        )
        # A longer wait can only come from a clock that was put back.
        if 0 < wait <= _LONGEST_WAIT_SECONDS:
            raise TooMany(f"too many wrong passwords. Try again in {max(math.ceil(wait), 2)} seconds.")
        await execute(
            db,
            """UPDATE guess SET next_at = qjs_now() + make_interval(secs => least(5 * 2 ^ least(greatest(wrong - :free, 0), 9), :most))
               WHERE digest = :digest""",
            digest=digest_of(tally),
            free=free,
            most=_LONGEST_WAIT_SECONDS,
        )
    await db.commit()


async def uncount_guess(db: AsyncConnection, tallies: Tallies) -> None:
    for tally in tallies:
        sql = "UPDATE guess SET wrong = wrong - 1, next_at = qjs_now() WHERE digest = :digest"
        await execute(db, sql, digest=digest_of(tally))
