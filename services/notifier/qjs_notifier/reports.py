"""The mail that carries a run's report."""

import html
from collections.abc import Sequence

from sqlalchemy.ext.asyncio import AsyncConnection

from qjs_contracts.configuration import Configuration
from qjs_contracts.connections import MAIL
from qjs_contracts.jobs import Job, Report
from qjs_contracts.masking import Masker
from qjs_contracts.outcomes import REPORT_VARIABLES, outdated_files, rows_of
from qjs_contracts.paths import without_placeholders
from qjs_contracts.refusal import Refused
from qjs_contracts.wall_clock import wall_time
from qjs_infra.database import Record
from qjs_infra.files import files_of, read_file
from qjs_infra.mail import Mail
from qjs_infra.output import output_text

_LONGEST_BODY = 2 * 1024 * 1024
_PAGE = '<!doctype html>\n<html><body style="font: 14px/1.45 Arial, Helvetica, sans-serif; color: #1f2328">\n{}\n</body></html>\n'


def _paragraphs(text: str, style: str = "") -> str:
    return "\n".join(
        f"<p{style}>{html.escape(part).replace(chr(10), '<br>')}</p>" for part in text.strip().split("\n\n") if part
    )


class ReportWriter:
    """`event` is a JobRan, joined with its run."""

    def __init__(
        self, db: AsyncConnection, configuration: Configuration, masker: Masker, event: Record, job: Job
    ) -> None:
        self._db, self._configuration, self._masker, self._event, self._job = db, configuration, masker, event, job
        self._params = job.params | (event.request or {}).get("params", {})

    async def _filled(self, template: str) -> str:
        from qjs_infra.expressions import text_of

        def value(kind: str, name: str) -> str:
            return self._params.get(name, "") if kind == "param" else "***"

        event, (text, restore) = self._event, without_placeholders(template)
        steps = event.steps or []
        period: dict[str, str] = next((step["period"] for step in reversed(steps) if "period" in step), {})
        facts = event.job, self._job.description, str(event.run_id), event.machine, f"{rows_of(steps) or 0:,}"
        own = dict(zip(REPORT_VARIABLES, facts, strict=True))
        now = wall_time(event.at, self._configuration.zone_of(self._job))
        try:
            async with self._db.begin_nested():
                filled = await text_of(self._db, text, now, own | self._params | period, is_template=True)
        except Refused as refusal:
            raise Refused(f"its text could not be filled in: {refusal}") from None
        return self._masker.text(restore(filled, value))

    async def _read(self, files: Sequence[Record], role: str) -> list[str]:
        wanted = [file for file in files if file.role == role and file.size <= _LONGEST_BODY]
        contents = [b"".join([piece async for piece in read_file(self._db.engine, file.id)]) for file in wanted]
        return [content.decode(errors="replace") for content in contents]

    async def write(self, report: Report) -> Mail:
        event, connection = self._event, self._configuration.connections.get(MAIL)
        files = await files_of(self._db, [*(event.request or {}).get("lineage", []), event.run_id])
        outdated = outdated_files(event.steps or [])
        files = [file for file in files if file.name not in outdated]
        attached = [
            file
            for file in files
            if file.role == "attachment" or (file.role != "private" and file.size > _LONGEST_BODY)
        ]
        texts, tables = await self._read(files, "text"), await self._read(files, "html")
        if not (attached or texts or tables):
            texts = [await output_text(self._db, event.run_id, _LONGEST_BODY, self._masker) or "(no output)"]
        tables = tables or [
            f'<pre style="font: 13px monospace; white-space: pre-wrap">{html.escape(text)}</pre>' for text in texts
        ]

        message = await self._filled(report.message) if report.message else ""
        if not (message or texts or tables):
            message = f"Attached: {', '.join(file.name for file in attached)}"
        footer = await self._filled(
            ((connection and connection.footer) or "") if report.footer is None else report.footer
        )
        subject = await self._filled(report.subject) if report.subject else self._job.description or event.job
        plain = "\n\n".join(part.strip("\n") for part in (message, *texts, footer and f"-- \n{footer}") if part)
        page = "\n".join(
            [_paragraphs(message), *tables, _paragraphs(footer, ' style="color: #59636e; font-size: 12px"')]
        )
        return Mail(
            report.to,
            subject,
            f"{plain}\n",
            _PAGE.format(page),
            [file.id for file in attached],
            report.from_,
            report.reply_to,
        )
