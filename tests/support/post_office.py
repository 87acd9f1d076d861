"""Dovecot on loopback, serving IMAP and POP3. Any user name has a mailbox."""

import grp
import imaplib
import os
import pwd
import shutil
import socket
import ssl
import subprocess
import tempfile
from contextlib import contextmanager
from email.message import EmailMessage
from email.policy import SMTP
from pathlib import Path

from qjs_infra.embedded.programs import free_port
from tests.support.file_servers import certificate
from tests.support.servers import until

PASSWORD = "letterbox-key"
_SETTINGS = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
listen = 127.0.0.1
protocols = imap pop3
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
first_valid_uid = 1
mail_location = maildir:{folder}/mail/%u
mail_fsync = never
ssl = required
ssl_cert = <{folder}/server.pem
ssl_key = <{folder}/server.pem
auth_mechanisms = plain xoauth2
auth_failure_delay = 0
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={folder}/mail/%u
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
"""
_LISTENERS = """
service {kind}-login {{
  chroot =
  inet_listener {kind} {{
    port = {plain}
  }}
  inet_listener {kind}s {{
    port = {secure}
  }}
}}
"""


def letter(sender, **files):
    mail = EmailMessage(SMTP)
    mail["From"], mail["Subject"] = sender, "Files"
    mail.set_content("See attached.")
    for name, content in files.items():
        mail.add_attachment(content, "application", "octet-stream", filename=name)
    return mail


class PostOffice:
    def __init__(self, ca_file):
        self.ca_file, self.ports = ca_file, {scheme: free_port() for scheme in ("imap", "imaps", "pop3", "pop3s")}

    def connection(self, user, scheme="imaps"):
        return {
            "url": f"{scheme}://{user}@127.0.0.1:{self.ports[scheme]}",
            "password": PASSWORD,
            "ca_file": self.ca_file,
        }

    @contextmanager
    def _client(self, user):
        context = ssl.create_default_context(cafile=self.ca_file)
        with imaplib.IMAP4_SSL("127.0.0.1", self.ports["imaps"], ssl_context=context) as client:
            client.login(user, PASSWORD)
            yield client

    def deliver(self, user, *mails):
        with self._client(user) as client:
            for mail in mails:
                assert client.append("INBOX", None, None, bytes(mail))[0] == "OK"

    def count(self, user, folder="INBOX", which="ALL"):
        with self._client(user) as client:
            client.select(f'"{folder}"', readonly=True)
            return len(client.search(None, which)[1][0].split())

    def answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.ports["pop3"])) == 0


@contextmanager
def running_post_office():
    owner = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory(prefix="qjs-dovecot-") as name:
        office = PostOffice(certificate(folder := Path(name))[0])
        group = grp.getgrgid(owner.pw_gid).gr_name
        settings = _SETTINGS.format(folder=folder, user=owner.pw_name, group=group, password=PASSWORD)
        for kind in ("imap", "pop3"):
            settings += _LISTENERS.format(kind=kind, plain=office.ports[kind], secure=office.ports[f"{kind}s"])
        (folder / "dovecot.conf").write_text(settings)
        shutil.chown(folder, owner.pw_uid, owner.pw_gid)
        as_owner = {} if os.getuid() else {"user": owner.pw_uid, "group": owner.pw_gid, "extra_groups": []}
        program = shutil.which("dovecot") or "/usr/sbin/dovecot"
        with subprocess.Popen([program, "-F", "-c", folder / "dovecot.conf"], cwd="/", **as_owner) as process:
            try:
                until(lambda: process.poll() is not None or office.answers())
                assert process.poll() is None, "dovecot did not start"
                yield office
            finally:
                process.terminate()
