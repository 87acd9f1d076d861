"""Real SFTP and FTP servers on loopback, each over a folder."""

import asyncio
import threading
from contextlib import contextmanager

import asyncssh
import trustme
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler, TLS_FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

PASSWORD = "pässword of the firm"


def certificate(folder):
    """The file of a new authority, and that of a key and certificate for 127.0.0.1."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    return str(folder / "ca.pem"), str(folder / "server.pem")


@contextmanager
def sftp_server(root, *, on_read=lambda: None, client_key=None, sign_ins=None, on_open=lambda name: None, handles=999):
    """Yields its connection. `on_read` is awaited or called before each block is read, and `on_open` for each file."""

    class Door(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def public_key_auth_supported(self):
            return True

        def validate_password(self, user, password):
            if sign_ins is not None:
                sign_ins.append(password)
            return password == PASSWORD

        def validate_public_key(self, user, key):
            return client_key is not None and key.public_data == client_key.public_data

    class Files(asyncssh.SFTPServer):
        held = 0

        def open(self, path, flags, attributes):
            on_open(path.decode().rpartition("/")[2])
            if self.held >= handles:
                raise asyncssh.SFTPFailure("too many open files")
            file = super().open(path, flags, attributes)
            self.held += 1
            return file

        def close(self, file):
            self.held -= 1
            return super().close(file)

        async def read(self, file, offset, size):
            await asyncio.to_thread(on_read)
            return super().read(file, offset, size)

    async def listen():
        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_factory=Door,
            server_host_keys=[key],
            sftp_factory=lambda channel: Files(channel, chroot=bytes(root)),
        )

    key, loop = asyncssh.generate_private_key("ssh-ed25519"), asyncio.new_event_loop()
    (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
    server = asyncio.run_coroutine_threadsafe(listen(), loop).result()
    try:
        url = f"sftp://firm@127.0.0.1:{server.get_port()}/"
        yield {"url": url, "password": PASSWORD, "host_key": key.export_public_key().decode().strip()}
    finally:
        loop.call_soon_threadsafe(server.close)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()


@contextmanager
def ftp_server(root, scheme="ftp", *, mlsd=True):
    class Handler(FTPHandler if scheme == "ftp" else TLS_FTPHandler):
        authorizer = DummyAuthorizer()
        tls_control_required = tls_data_required = scheme == "ftps"
        auth_failed_timeout = 0

        def handle(self):
            if scheme == "ftps+implicit":
                self.secure_connection(self.ssl_context)
            else:
                super().handle()

        def handle_ssl_established(self):
            if scheme == "ftps+implicit":
                super().handle()

    Handler.authorizer.add_user("firm", PASSWORD, str(root), perm="elradfmw")
    Handler.proto_cmds = {name: one for name, one in Handler.proto_cmds.items() if mlsd or name != "MLSD"}
    trust = {}
    if scheme != "ftp":
        trust["ca_file"], Handler.certfile = certificate(root.parent)
    server, stopping = FTPServer(("127.0.0.1", 0), Handler, ioloop=IOLoop()), threading.Event()

    def serve():
        while not stopping.is_set():
            server.ioloop.loop(0.02, blocking=False)

    (thread := threading.Thread(target=serve)).start()
    try:
        yield {"url": f"{scheme}://firm@127.0.0.1:{server.address[1]}", "password": PASSWORD, **trust}
    finally:
        stopping.set()
        thread.join()
        server.close_all()
