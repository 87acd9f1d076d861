"""Where a batch's filed PDFs go next: a folder, a bundle, a printer. Each can be taken up again after a kill."""

import csv
import io
import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from pypdf import PdfReader, PdfWriter

from qjs_executor.folders import DRAFT_PREFIX, whole_file
from qjs_executor.letters import printing
from qjs_executor.letters.tasks import Entry
from qjs_executor.site import Site

_MOST_AT_ONCE = 100


def _as_one_pdf(entries: Sequence[Entry], file: IO[bytes], *, duplex: bool) -> None:
    writer = PdfWriter()
    for path in (path for entry in entries for path in entry["paths"]):
        writer.append(io.BytesIO(path.read_bytes()), import_outline=False)
        if duplex and len(writer.pages) % 2:
            writer.add_blank_page()
    writer.write(file)


def _as_zip(entries: Sequence[Entry], file: IO[bytes]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        index = csv.writer(text := io.StringIO())
        index.writerow(["file", "account", "task", "document", "pages"])
        for entry in entries:
            for path, code in zip(entry["paths"], entry["doc_codes"], strict=True):
                archive.write(path, path.name)
                index.writerow([path.name, entry["ourfile"], entry["taskcode"], code, len(PdfReader(path).pages)])
        archive.writestr("index.csv", text.getvalue())


class Sender:
    """Making one checks the destinations."""

    def __init__(self, site: Site, group: dict[str, Any]) -> None:
        self._site, self._duplex = site, group.get("duplex", False)
        self.folder, self._bundle = (
            site.folders.path(site.file_name(group[key])) if key in group else None for key in ("pdf_folder", "bundle")
        )
        self.printer: str | None = group.get("printer")
        if self.printer:
            printing.check_printer(self.printer)

    def send(self, batch: dict[str, Any]) -> None:
        if not (self.folder or self._bundle or self.printer):
            return
        (folder := self._site.scratch / f"batch-{batch['id']}").mkdir()
        entries: list[Entry] = []
        while page := self._site.call(
            "documents.fetch_filed", batch=batch["id"], after=entries[-1]["id"] if entries else 0, folder=str(folder)
        ):
            entries += [entry | {"paths": [folder / name for name in entry["names"]]} for entry in page]
        if self.folder:
            self._copy([entry for entry in entries if not entry["pdffile"]], self.folder)
        if self._bundle and entries:
            self._write_bundle(batch, entries, self._bundle)
        if self.printer:
            self._print(batch, entries, self.printer)
        shutil.rmtree(folder)

    def _copy(self, entries: Sequence[Entry], folder: Path) -> None:
        for start in range(0, len(entries), _MOST_AT_ONCE):
            chunk = entries[start : start + _MOST_AT_ONCE]
            for path in (path for entry in chunk for path in entry["paths"]):
                with whole_file(folder / path.name) as file:
                    file.write(path.read_bytes())
            self._site.call("documents.copied", entries=[entry["id"] for entry in chunk], folder=str(folder))

    def _write_bundle(self, batch: dict[str, Any], entries: Sequence[Entry], named: Path) -> None:
        """It is on record before it appears, since a vendor may take it away at once and must not get a second."""
        path = Path(batch["bundle"] or named.with_stem(f"{named.stem}-{batch['id']}"))
        draft = path.with_name(f"{DRAFT_PREFIX}{path.name}")
        if not batch["bundle"]:
            with whole_file(draft) as file:
                if path.suffix.lower() == ".zip":
                    _as_zip(entries, file)
                else:
                    _as_one_pdf(entries, file, duplex=self._duplex)
            self._site.call("documents.bundled", batch=batch["id"], path=str(path))
        if draft.exists():
            draft.replace(path)
            self._site.say(f"Bundled into {path}.")

    def _print(self, batch: dict[str, Any], entries: Sequence[Entry], printer: str) -> None:
        for job in dict.fromkeys(one["print_job"] for one in entries if one["print_job"] and not one["printed"]):
            self._release(batch, job)
        waiting = [entry for entry in entries if not entry["print_job"]]
        size = max(_MOST_AT_ONCE // max((len(entry["paths"]) for entry in waiting), default=1), 1)
        for start in range(0, len(waiting), size):
            chunk = waiting[start : start + size]
            files = [path for entry in chunk for path in entry["paths"]]
            job = printing.submit_held(printer, f"{batch['code']} batch {batch['id']}", files, duplex=self._duplex)
            self._site.call("documents.submitted", entries=[entry["id"] for entry in chunk], job=job)
            self._release(batch, job)

    def _release(self, batch: dict[str, Any], job: str) -> None:
        printing.release(job)
        self._site.call("documents.printed", batch=batch["id"], job=job)
        self._site.say(f"Sent to the printer as {job}.")
