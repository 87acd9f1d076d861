"""Word templates, the text of PDFs, and a CUPS server."""

import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import docx
from pypdf import PdfReader

from qjs_infra.embedded.programs import free_port
from tests.support.servers import until


def write_template(path, *paragraphs, header=None):
    """A paragraph that is a list is written as several runs, as Word splits what has been edited."""
    document = docx.Document()
    for runs in paragraphs:
        paragraph = document.add_paragraph()
        for run in [runs] if isinstance(runs, str) else runs:
            paragraph.add_run(run)
    if header:
        document.sections[0].header.paragraphs[0].text = header
    document.save(path)
    return path


def pages(pdf):
    return [" ".join(page.extract_text().split()) for page in PdfReader(BytesIO(pdf)).pages]


class Cups:
    def __init__(self, folder, port):
        self.folder, self.address = folder, f"127.0.0.1:{port}"

    def ask(self, program, *arguments):
        command = [shutil.which(program) or f"/usr/sbin/{program}", "-h", self.address, *arguments]
        return subprocess.run(command, capture_output=True, text=True, env={"LC_ALL": "C"})

    def printed(self):
        """The pages of each file of the jobs that have completed."""
        jobs = [line.split()[0] for line in self.ask("lpstat", "-W", "completed", "-o").stdout.splitlines()]
        files = (file for job in jobs for file in self.folder.glob(f"spool/d{int(job.rpartition('-')[2]):05}-*"))
        return [pages(file.read_bytes()) for file in sorted(files)]


@contextmanager
def running_cups():
    """Its one printer, `front`, discards what it is sent, and the server keeps a copy."""
    with tempfile.TemporaryDirectory() as name:
        cups = Cups(folder := Path(name), free_port())
        folder.chmod(0o755)
        (folder / "cupsd.conf").write_text(
            f"Listen {cups.address}\nBrowsing No\nPreserveJobFiles Yes\n"
            "<Policy default>\n<Limit All>\nOrder deny,allow\n</Limit>\n</Policy>\n"
        )
        places = {"ServerRoot": "", "RequestRoot": "spool", "CacheDir": "cache", "StateDir": "state", "TempDir": "tmp"}
        for place in (*places.values(), "filter"):
            (folder / place).mkdir(exist_ok=True)
        # A job of several files goes through this filter, which otherwise comes with the printer drivers.
        (folder / "filter/gziptoany").write_text('#!/bin/sh\ncat "$6"\n')
        (folder / "filter/gziptoany").chmod(0o755)
        (folder / "daemon").symlink_to("/usr/lib/cups/daemon")
        places["ServerBin"] = ""
        places |= {"AccessLog": "access", "ErrorLog": "error", "PageLog": "page", "Printcap": "printcap"}
        lines = [f"{key} {folder / place}\n" for key, place in places.items()]
        (folder / "files.conf").write_text("".join(lines) + "FileDevice Yes\n")
        server = subprocess.Popen(["/usr/sbin/cupsd", "-f", "-c", folder / "cupsd.conf", "-s", folder / "files.conf"])
        try:
            until(lambda: cups.ask("lpadmin", "-p", "front", "-v", "file:/dev/null", "-E").returncode == 0, 20)
            yield cups
        finally:
            server.terminate()
            server.wait()
