"""What only the metrics need."""

from sqlalchemy import Index, text

from qjs_infra.tables.scheduling import run

WHOLE_SUCCESS = "status = 'SUCCESS' AND (request IS NULL OR NOT request ? 'steps')"

# Without it, the last success of a job that has long been failing lies behind all of its failures.
run_succeeded = Index("run_succeeded", run.c.job_id, run.c.finished_at, postgresql_where=text(WHOLE_SUCCESS))
