"""A large download from OpenSSH's server on loopback, beside OpenSSH's own `sftp`. Needs sshd and sftp."""

import filecmp
import getpass
import os
import random
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from qjs_infra.embedded.programs import free_port
from tests.bench.measure import interleaved
from tests.support.firm import running_firm
from tests.support.servers import until


@contextmanager
def openssh(folder):
    """Yields its port. It lets in only the key `client` of the folder."""
    for name in ("host", "client"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    if os.getuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    settings = {
        "ListenAddress": f"127.0.0.1:{(port := free_port())}",
        "HostKey": folder / "host",
        "AuthorizedKeysFile": folder / "client.pub",
        "AuthenticationMethods": "publickey",
        "StrictModes": "no",
        "PidFile": "none",
        "Subsystem": "sftp internal-sftp",
        "ForceCommand": "internal-sftp",
    }
    (folder / "sshd.conf").write_text("".join(f"{key} {value}\n" for key, value in settings.items()))
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")

    def answers():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [shutil.which("sshd") or "/usr/sbin/sshd", "-D", "-f", folder / "sshd.conf", "-E", folder / "sshd.log"]
    with subprocess.Popen(command) as server:
        try:
            until(answers, 10)
            yield port
        finally:
            server.terminate()


def _children_cpu(processes):
    return sum(times.children_user + times.children_system for times in map(psutil.Process.cpu_times, processes))


def compare_download(servers, rounds, megabytes=1000):
    with tempfile.TemporaryDirectory() as name:
        folder, user, block = Path(name), getpass.getuser(), random.Random(1).randbytes(1_000_000)
        source, copy = folder / "large.bin", folder / "ours/large.bin"
        copy.parent.mkdir()
        with source.open("wb") as file:
            file.writelines(number.to_bytes(4) + block[4:] for number in range(megabytes))
            os.fsync(file.fileno())

        def timed(download, parents):
            began, cpu = time.monotonic(), _children_cpu(parents)
            download()
            figures = {"seconds": time.monotonic() - began, "client CPU seconds": _children_cpu(parents) - cpu}
            assert filecmp.cmp(source, copy, shallow=False)
            copy.unlink()
            return figures | {"MB/s": megabytes / figures["seconds"]}

        with openssh(folder) as port, running_firm(folder, servers=servers) as firm:
            firm.qjs("secret", "set", "key", given=(folder / "client").read_text())
            vendor = {"url": f"sftp://{user}@127.0.0.1:{port}{folder}", "private_key": "${secret:key}"}
            firm.apply(
                {
                    "fetch": {
                        "steps": [
                            {"download": {"connection": "vendor", "files": "*.bin", "to": "ours", "settle": "0s"}}
                        ]
                    }
                },
                connections={"vendor": vendor | {"host_key": (folder / "host.pub").read_text()}},
                folders={"ours": str(copy.parent)},
            )
            slots = psutil.Process(firm.pid("executor")).children()

            def by_qjs():
                os.utime(source, (earlier := source.stat().st_mtime - 10, earlier))  # which makes it a new file
                run = firm.wait_for(firm.request("fetch"))
                assert run["status"] == "SUCCESS", run["detail"]

            def by_sftp(*options):
                own = [
                    "-F",
                    "none",
                    "-i",
                    folder / "client",
                    "-o",
                    f"UserKnownHostsFile={folder}/known",
                    "-P",
                    str(port),
                ]
                command = ["sftp", "-q", *own, *options, f"{user}@127.0.0.1:{source}", copy]
                return timed(lambda: subprocess.run(command, check=True, capture_output=True), [psutil.Process()])

            print(
                f"A download of {megabytes:,} MB. qjs also sums and syncs the file; the tuned sftp syncs, and uses its cipher."
            )
            contenders = {
                "qjs": lambda: timed(by_qjs, slots),
                "sftp": by_sftp,
                "sftp tuned": lambda: by_sftp("-f", "-c", "aes128-gcm@openssh.com"),
            }
            medians = interleaved(rounds, contenders)
            print(f"  qjs takes {medians['qjs']['seconds'] / medians['sftp']['seconds']:.2f} times as long as sftp")
