"""A run's report: what the mail says, and what its fate means for the run."""

import html
from collections.abc import Sequence

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from qjs_contracts.configuration import Configuration
from qjs_contracts.connections import MAIL
from qjs_contracts.jobs import Job, Report
from qjs_contracts.masking import Masker
from qjs_contracts.outcomes import REPORT_VARIABLES, outdated_files, rows_of
from qjs_contracts.paths import without_placeholders
from qjs_contracts.refusal import Refused
from qjs_contracts.wall_clock import wall_time
from qjs_infra.database import Record, execute, fetch_column, fetch_value, turn
from qjs_infra.files import files_of, read_file
from qjs_infra.mail import Mail
from qjs_infra.output import output_text

_LONGEST_BODY = 2 * 1024 * 1024
_PAGE = '<!doctype html>\n<html><body style="font: 14px/1.45 Arial, Helvetica, sans-serif; color: #1f2328">\n{}\n</body></html>\n'

_OF_THE_RUN = """
FROM delivery
WHERE kind = 'report' AND run_id = ANY (ARRAY(SELECT jsonb_array_elements(run.request -> 'lineage')::bigint) || run.id)
"""

# Its report has been written, and each of its mails has had a try.
_AWAITING = f"""
SELECT id, request, detail FROM run
WHERE status = 'RAN' AND NOT EXISTS (SELECT FROM event WHERE run_id = run.id AND unnoticed)
  AND NOT EXISTS (SELECT {_OF_THE_RUN} AND status = 'pending' AND answer IS NULL)
OFFSET 0
"""

# The job's report is one mailing, and each step's mail another. A mail that was sent again counts once.
_MAILINGS = f"""
SELECT substring(once FROM ':([0-9]+)-') AS step, bool_or(sent) AS reached, bool_or(pending) AS pending,
       count(*) AS mails, count(*) FILTER (WHERE NOT (sent OR pending)) AS failed, max(answer) AS answer
FROM (
    SELECT once, bool_or(status = 'sent') AS sent, bool_or(status = 'pending') AS pending, max(answer) AS answer
    {_OF_THE_RUN} GROUP BY once, recipient
) mail GROUP BY 1
"""

# A mailing that has reached one recipient is a success. One with nobody reached, and nobody left to try, is an error.
_VERDICTS = f"""
SELECT run.id,
       coalesce(failure, 'its report reached nobody: ' || coalesce(
           run.detail, CASE WHEN mails IS NULL THEN 'it could not be written' END)) AS failure,
       CASE WHEN failed > 0 THEN format(
           '%s of its %s mails could not be delivered. See: qjs deliveries --run %s', failed, mails, run.id) END AS shortfall
FROM ({_AWAITING}) run, LATERAL (
    SELECT bool_and(reached OR NOT pending) AS decided, sum(mails) AS mails, sum(failed) AS failed,
           min(coalesce('the mail of step ' || step, 'its report') || ' reached nobody: ' || answer)
               FILTER (WHERE NOT reached) AS failure
    FROM ({_MAILINGS}) mailing
) tally
WHERE decided IS NOT FALSE
"""

_SETTLE = f"""
UPDATE run
SET status = CASE WHEN failure IS NULL THEN 'SUCCESS' ELSE 'ERROR' END,
    cause = CASE WHEN failure IS NOT NULL THEN 'mail' END,
    detail = coalesce(failure, shortfall),
    error = CASE WHEN failure IS NOT NULL THEN jsonb_build_object('description', failure, 'cause', 'mail') END
FROM ({_VERDICTS}) verdict WHERE run.id = verdict.id
RETURNING run.id
"""

_TELL_OF_SHORTFALLS = """
UPDATE event SET unnoticed = true WHERE run_id = ANY (:runs) AND type = 'JobSucceeded' AND data ? 'detail'
"""


async def settle_reports(engine: AsyncEngine) -> None:
    """RAN -> SUCCESS or ERROR."""
    async with engine.connect() as db:
        if not await fetch_value(db, f"SELECT EXISTS ({_VERDICTS})"):
            return
    async with turn(engine) as db:
        runs = await fetch_column(db, _SETTLE)
        await execute(db, "SELECT qjs_conclude(:runs)", runs=runs)
        await execute(db, _TELL_OF_SHORTFALLS, runs=runs)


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
