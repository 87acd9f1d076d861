"""An SMTP server that is a process of its own, so that it can be killed. Usage: mail_server.py PORT FILE"""

import asyncio
import json
import sys
from email import message_from_bytes, policy
from pathlib import Path

from aiosmtpd.smtp import SMTP


class Keeper:
    async def handle_DATA(self, server, session, envelope):
        message = message_from_bytes(envelope.content, policy=policy.default)
        kept = {"to": envelope.rcpt_tos[0], "id": message["Message-ID"], "subject": message["Subject"]}
        with Path(sys.argv[2]).open("a") as file:
            file.write(json.dumps(kept | {"text": message.get_body(["plain"]).get_content()[:300]}) + "\n")
        await asyncio.sleep(0.1)  # so that faults fall between taking a mail and saying so
        return "250 Taken"


async def serve():
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: SMTP(Keeper(), hostname="chaos"), "127.0.0.1", int(sys.argv[1]))
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve())
