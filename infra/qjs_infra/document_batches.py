"""The history of document batches, as the executor and the console both read it."""

TOTALS = """
SELECT batch.*, batch.run_id AS run, totals.*, coalesce(seconds / nullif(numtasks, 0), 0) AS avgseconds
FROM document_batch batch, LATERAL (
    SELECT extract(epoch FROM batch.timeend - batch.timestart)::float8 AS seconds,
           count(*) FILTER (WHERE error_desc IS NULL) AS numtasks,
           count(error_desc) AS taskerror,
           count(*) FILTER (WHERE cardinality(files) > 0) AS pdf,
           count(*) FILTER (WHERE printed) AS printed,
           coalesce(sum(cardinality(files)) FILTER (WHERE printed), 0) AS mailmerge,
           coalesce(sum(cardinality(files)), 0) AS attached,
           count(*) FILTER (WHERE cardinality(files) > 0 AND qa_passed IS NULL) AS qa_pending,
           count(*) FILTER (WHERE NOT qa_passed) AS qa_failed
    FROM document WHERE batch_id = batch.id
) totals
"""
