"""A real SMTP server on loopback that keeps what it is sent."""

from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from qjs_infra.embedded.programs import free_port


def attachments(message):
    return {part.get_filename(): part.get_payload(decode=True) for part in message.iter_attachments()}


class Mailbox:
    def __init__(self, **options):
        self.port, self.messages, self.refusals = free_port(), [], {}
        self._options, self._controller = options, None
        self.most_bytes = None
        """A limit that the server does not announce."""

    def connection(self, scheme="smtp", **more):
        return {"mail": {"url": f"{scheme}://127.0.0.1:{self.port}", "from": "scheduler@example.com", **more}}

    def start(self):
        self._controller = Controller(
            self, hostname="127.0.0.1", port=self.port, ready_timeout=30, server_hostname="mailbox", **self._options
        )
        self._controller.start()
        return self

    def stop(self):
        if self._controller:
            self._controller.stop()
        self._controller = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @property
    def subjects(self):
        return [message["Subject"] for message in self.messages]

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.refusals:
            return self.refusals[address]
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.most_bytes and len(envelope.content) > self.most_bytes:
            return "552 Too large"
        self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 Taken"
