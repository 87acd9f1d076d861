"""1,000 mails to a local server, beside a script that makes a connection for each."""

import multiprocessing
import smtplib
import ssl
import tempfile
import time
from email.message import EmailMessage
from pathlib import Path

import trustme

from tests.bench.measure import interleaved
from tests.bench.scheduling import product
from tests.support.mailbox import Mailbox
from tests.support.servers import until

MAILS = 1000
_RECIPIENTS = [f"client{number}@example.com" for number in range(MAILS)]
_TEXT = "A generated line of a report.\n" * 20


class _Counting(Mailbox):
    def __init__(self, **options):
        super().__init__(**options)
        self.arrivals = []

    async def handle_DATA(self, server, session, envelope):
        self.arrivals.append((time.monotonic(), *envelope.rcpt_tos))
        return "250 Taken"

    def rate(self):
        until(lambda: len(self.arrivals) >= MAILS, 300, 0.25)
        assert sorted(recipient for _, recipient in self.arrivals) == sorted(_RECIPIENTS)
        return {"mails/s": (MAILS - 1) / (self.arrivals[-1][0] - self.arrivals[0][0])}


def _connection_each(port, ca_file):
    context = ca_file and ssl.create_default_context(cafile=ca_file)
    for recipient in _RECIPIENTS:
        message = EmailMessage()
        message["From"], message["To"], message["Subject"] = "scheduler@example.com", recipient, "Report"
        message.set_content(_TEXT)
        with smtplib.SMTP("127.0.0.1", port, local_hostname="bench", timeout=20) as client:
            if context:
                client.starttls(context=context)
            client.send_message(message)


def script(options, ca_file):
    with _Counting(**options) as mailbox:
        sender = multiprocessing.get_context("spawn").Process(target=_connection_each, args=(mailbox.port, ca_file))
        sender.start()
        sender.join()
        assert sender.exitcode == 0
        return mailbox.rate()


def notifier(servers, options, ca_file):
    with _Counting(**options) as mailbox, product(servers) as firm:
        job = {"steps": {"command": ["printf", _TEXT]}, "report": {"to": _RECIPIENTS}}
        firm.apply({"report": job}, connections=mailbox.connection(ca_file=ca_file))
        firm.request("report")
        return mailbox.rate()


def _compare(servers, rounds, options, ca_file):
    found = interleaved(
        rounds, {"qjs": lambda: notifier(servers, options, ca_file), "smtplib": lambda: script(options, ca_file)}
    )
    print(f"  qjs is {found['qjs']['mails/s'] / found['smtplib']['mails/s']:.2f}x a connection for each")


def compare_mail(servers, rounds):
    print("1,000 mails to aiosmtpd on loopback, with no TLS")
    _compare(servers, rounds, {}, None)
    print("The same with STARTTLS")
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with tempfile.TemporaryDirectory() as folder:
        authority.cert_pem.write_to_path(ca_file := str(Path(folder, "ca.pem")))
        _compare(servers, rounds, {"tls_context": context}, ca_file)
