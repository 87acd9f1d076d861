-- The transitions of a run that more than one service makes. All but a plain success need the turn.
--
-- A plan is made once, perhaps while the tables are empty, when reading a whole index looks cheapest. So a statement
-- names its rows with `id = ANY (...)`, and `|| ''` and `+ 0` keep the planner off the other indexes.

-- DUE -> WAITING, to pass the gate again.
CREATE OR REPLACE FUNCTION qjs_recall(runs bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH recalled AS (
        UPDATE run SET status = 'WAITING', check_at = 'epoch', start_by = NULL
        WHERE id = ANY (runs) AND status || '' = 'DUE'
        RETURNING id
    )
    SELECT array_agg(id) INTO runs FROM recalled;
    PERFORM qjs_unlock(runs);
    NOTIFY qjs_tick;
END $$;

-- WAITING or DUE -> SKIPPED. A run that waits for another attempt has failed already, and ends as ERROR.
CREATE OR REPLACE FUNCTION qjs_skip(runs bigint[], of_cause text, because text, by_actor text DEFAULT NULL)
RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    keys text[];
    failed bigint[];
BEGIN
    WITH before AS (
        SELECT id, wants FROM run WHERE id = ANY (runs) AND status || '' IN ('WAITING', 'DUE') FOR UPDATE
    ), skipped AS (
        UPDATE run
        SET status = CASE WHEN attempt > 1 THEN 'ERROR' ELSE 'SKIPPED' END,
            cause = CASE WHEN attempt > 1 THEN error ->> 'cause' ELSE of_cause END,
            detail = CASE WHEN attempt > 1 THEN error ->> 'description' || '; it was not tried again: ' ELSE '' END
                     || coalesce(because, detail, 'a later time took its place'),
            attempt = greatest(attempt - 1, 1), finished_at = qjs_stamp(), wait_reason = NULL, wait_key = NULL,
            -- Or it would pass for the job's latest run until the time that it was asked for.
            due_at = CASE WHEN wait_reason = 'later' THEN least(due_at, qjs_stamp()) ELSE due_at END
        FROM before
        WHERE run.id = before.id
        RETURNING run.id, run.job_id, run.status, run.origin, before.wants
    ), stale AS (
        UPDATE dependency SET fresh = false
        WHERE fresh AND of_cause <> 'overlap' AND parent_id IN (SELECT job_id FROM skipped WHERE origin <> 'request')
    )
    SELECT array_agg(id ORDER BY id) FILTER (WHERE status = 'SKIPPED'), array_agg(id) FILTER (WHERE status = 'ERROR'),
           array_agg(DISTINCT 'job:' || job_id) || ARRAY(SELECT DISTINCT unnest(wants) FROM skipped)
           || array_agg(DISTINCT 'parent:' || job_id) FILTER (WHERE EXISTS (SELECT FROM dependency WHERE parent_id = job_id))
    INTO runs, failed, keys
    FROM skipped;
    IF keys IS NOT NULL THEN
        PERFORM qjs_unlock(runs || failed), qjs_wake(keys), qjs_record(runs, NULL, by_actor), qjs_conclude(failed);
    END IF;
    RETURN coalesce(runs || failed, '{}');
END $$;

-- The runs of a job that have not started. A DUE run always holds its job's lock.
CREATE OR REPLACE FUNCTION qjs_unstarted(of_job bigint) RETURNS SETOF run LANGUAGE sql STABLE AS $$
    SELECT * FROM run WHERE job_id = of_job AND status = 'WAITING'
    UNION ALL
    SELECT * FROM run WHERE id = (SELECT run_id FROM lock WHERE name = 'job:' || of_job) AND status || '' = 'DUE'
$$;

-- Hold a job, and skip the runs of it that have not started and that no operator asked for at once.
-- One that waits for a later time is judged when that comes.
-- A hold that is there already stays, unless it is ONE-TIME, which an ordinary user's request would pass.
CREATE OR REPLACE FUNCTION qjs_hold(
    of_job bigint, reason text, by_actor text, because text DEFAULT NULL, after_run bigint DEFAULT NULL
) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    UPDATE job SET hold_reason = reason, hold_by = coalesce(by_actor, 'scheduler'), hold_since = qjs_stamp()
    WHERE id = of_job AND deleted_at IS NULL AND (hold_reason IS NULL OR hold_reason = 'ONE-TIME' AND reason <> 'ONE-TIME');
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM qjs_log('JobHeld', of_job, (SELECT machine FROM run WHERE id = after_run), by_actor,
                    jsonb_build_object('reason', reason, 'detail', because, 'run', after_run), false);
    PERFORM qjs_skip(array_agg(id), 'held', 'the job was put on hold (' || reason || ')')
    FROM qjs_unstarted(of_job)
    WHERE origin <> 'request' OR reason <> 'ONE-TIME' AND wait_reason IS DISTINCT FROM 'later'
                                 AND (request ? 'at' OR NOT request @> '{"operator": true}');
    RETURN true;
END $$;

-- Start the jobs whose run_if_failed names this run's job. Each failure has a run of its own.
CREATE OR REPLACE FUNCTION qjs_start_fallbacks(failed_run bigint, of_job bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    held bigint[];
BEGIN
    WITH started AS (
        INSERT INTO run (job_id, revision_id, origin, due_at, queued_at, run_order, status, machine, request, check_at, alert_at)
        SELECT job.id, revision.id, 'failure', now, now, job.run_order, 'WAITING', revision.machine,
               jsonb_build_object('failed_run', failed_run, 'failed_job', (SELECT name FROM job WHERE id = of_job)),
               'epoch', now + revision.late_after
        FROM qjs_now() now, fallback JOIN job ON job.id = child_id JOIN revision ON revision.id = job.revision_id
        WHERE parent_id = of_job AND job.active
        RETURNING id, job_id
    )
    SELECT array_agg(started.id) FILTER (WHERE job.hold_reason IS NOT NULL) INTO held
    FROM started JOIN job ON job.id = started.job_id HAVING count(*) > 0;
    IF FOUND THEN
        PERFORM qjs_skip(held, 'held', 'the job was on hold');
        NOTIFY qjs_tick;
    END IF;
END $$;

-- What follows once these runs are RAN, SUCCESS or ERROR: their events, and their jobs' holds.
CREATE OR REPLACE FUNCTION qjs_conclude(runs bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ended record;
BEGIN
    PERFORM qjs_record(runs);
    FOR ended IN
        SELECT run.id, run.job_id, run.status, run.cause, run.detail, revision.definition
        FROM unnest(runs) given (id)
        JOIN run ON run.id = given.id
        JOIN job ON job.id = run.job_id
        JOIN revision ON revision.id = run.revision_id
        WHERE run.status || '' = 'ERROR' OR (job.failing OR revision.definition ? 'one_time') AND qjs_is_whole(run.request)
    LOOP
        IF ended.status <> 'RAN' THEN
            UPDATE job SET failing = (ended.status = 'ERROR') WHERE id = ended.job_id;
        END IF;
        PERFORM qjs_start_fallbacks(ended.id, ended.job_id) WHERE ended.status = 'ERROR';
        IF ended.status <> 'ERROR' THEN
            PERFORM qjs_hold(ended.job_id, 'ONE-TIME', NULL, NULL, ended.id) WHERE ended.definition ? 'one_time';
        ELSIF NOT ended.definition @> '{"on_failure": "continue"}' THEN
            PERFORM qjs_hold(
                ended.job_id, CASE ended.cause WHEN 'lost' THEN 'ERROR-ONRE' ELSE 'ERROR' END, NULL, ended.detail,
                ended.id);
        END IF;
    END LOOP;
END $$;

-- SPAWNED, STARTED or RUNNING -> RAN, SUCCESS, ERROR, or WAITING for another attempt.
-- A result changes nothing unless its run is still in that attempt, on that executor.
-- Returns the successes from which nothing follows. The caller writes their events, together with its own.
CREATE OR REPLACE FUNCTION qjs_finish(executor bigint, results jsonb) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    at_time timestamptz := qjs_now();
    plain bigint[];
    ended bigint[];
    retried bigint[];
    parents bigint[];
    runs bigint[] := translate(jsonb_path_query_array(results, '$[*].run')::text, '[]', '{}');
BEGIN
    IF results @? '$[*] ? (@.cause != null || @.needs_turn == true)' THEN
        PERFORM qjs_take_turn();
    END IF;

    IF results @? '$[*] ? (@.cause != null)' THEN
        SELECT jsonb_agg(result || jsonb_build_object('retry_at', retry.at, 'alert_at', retry.at + late_after))
        INTO results
        FROM jsonb_array_elements(results) result
        JOIN run ON run.id = ANY (runs) AND run.id + 0 = (result ->> 'run')::bigint
        JOIN revision ON revision.id = run.revision_id,
        LATERAL (SELECT CASE WHEN result ->> 'cause' <> 'terminated' AND run.stop_by IS NULL
                             THEN at_time + revision.retry_delays[run.attempt] * interval '1 second' END) retry (at);
    END IF;

    WITH outcome AS MATERIALIZED (
        SELECT * FROM jsonb_to_recordset(results) AS outcome (
            run bigint, attempt int, cause text, error jsonb, exit_code int, pid int, steps jsonb, started float8,
            finished float8, mails boolean, quiet boolean, needs_turn boolean, retry_at timestamptz, alert_at timestamptz)
    ), changed AS (
        UPDATE run
        SET status = CASE WHEN outcome.retry_at IS NOT NULL THEN 'WAITING' WHEN outcome.cause IS NOT NULL THEN 'ERROR'
                          WHEN outcome.mails THEN 'RAN' ELSE 'SUCCESS' END,
            attempt = run.attempt + (outcome.retry_at IS NOT NULL)::int,
            cause = CASE WHEN outcome.retry_at IS NULL THEN outcome.cause END,
            wait_reason = CASE WHEN outcome.retry_at IS NOT NULL THEN 'retry' END,
            retry_at = outcome.retry_at, check_at = outcome.retry_at, alert_at = outcome.alert_at,
            error = outcome.error || jsonb_build_object('cause', outcome.cause),
            detail = outcome.error ->> 'description', exit_code = outcome.exit_code,
            quiet = outcome.quiet IS TRUE, pid = coalesce(outcome.pid, run.pid), steps = coalesce(outcome.steps, run.steps),
            started_at = coalesce(run.started_at, to_timestamp(outcome.started), run.claimed_at),
            finished_at = CASE WHEN outcome.retry_at IS NULL THEN coalesce(to_timestamp(outcome.finished), at_time) END
        FROM outcome
        WHERE run.id = ANY (runs) AND run.id + 0 = outcome.run AND run.attempt = outcome.attempt AND run.executor_id + 0 = executor
          AND run.status || '' IN ('SPAWNED', 'STARTED', 'RUNNING')
        RETURNING run.id, run.job_id, run.status,
                  run.status = 'SUCCESS' AND outcome.needs_turn IS FALSE
                  AND NOT (SELECT failing FROM job WHERE id = run.job_id) AS is_plain
    )
    SELECT array_agg(id) FILTER (WHERE is_plain), array_agg(id) FILTER (WHERE status <> 'WAITING' AND NOT is_plain),
           array_agg(id) FILTER (WHERE status = 'WAITING'),
           array_agg(job_id) FILTER (WHERE EXISTS (SELECT FROM dependency WHERE parent_id = job_id))
    INTO plain, ended, retried, parents
    FROM changed;

    PERFORM qjs_unlock(plain || ended || retried);
    IF parents IS NOT NULL THEN
        UPDATE dependency SET fresh = run.status IN ('RAN', 'SUCCESS')
        FROM unnest(plain || ended) given (id) JOIN run ON run.id = given.id
        WHERE dependency.parent_id = run.job_id AND dependency.triggers
          AND (run.status = 'ERROR' OR qjs_is_whole(run.request) AND NOT run.quiet);
        PERFORM qjs_wake(array_agg('parent:' || parent)) FROM unnest(parents) parent;
    END IF;
    IF ended IS NOT NULL THEN
        PERFORM qjs_conclude(ended);
    END IF;
    IF retried IS NOT NULL THEN
        PERFORM qjs_record(retried, 'JobRetrying');
        PERFORM qjs_skip(array_agg(run.id), 'held', 'the job is on hold, inactive or deleted')
        FROM unnest(retried) given (id) JOIN run ON run.id = given.id JOIN job ON job.id = run.job_id
        WHERE job.deleted_at IS NOT NULL OR greatest(job.hold_since, job.active_since) > run.claimed_at;
        NOTIFY qjs_tick;
    END IF;
    RETURN plain;
END $$;
