-- Every service reads the time here, so there is one clock, and a test can replace it.
CREATE OR REPLACE FUNCTION qjs_now() RETURNS timestamptz LANGUAGE sql AS $$
    SELECT clock_timestamp()
$$;

-- The time to put on a change. A tick that works ahead commits at the moment that it has worked for.
CREATE OR REPLACE FUNCTION qjs_stamp() RETURNS timestamptz LANGUAGE sql AS $$
    SELECT greatest(qjs_now(), nullif(current_setting('qjs.moment', true), '')::timestamptz)
$$;

-- Ticks, holds and changes of definitions take turns. Take the turn before any row lock.
CREATE OR REPLACE FUNCTION qjs_take_turn() RETURNS void LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(7171001)
$$;

CREATE OR REPLACE FUNCTION qjs_is_served(by_service text) RETURNS boolean LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM process WHERE ended_at IS NULL AND service = by_service AND renewed_at > qjs_now() - lease / 3)
$$;

-- Whether a run, if it succeeds, has done all of its job.
CREATE OR REPLACE FUNCTION qjs_is_whole(request jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT request IS NULL OR NOT request ? 'steps'
$$;

CREATE OR REPLACE FUNCTION qjs_wake(keys text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO wake (key) SELECT unnest(keys);
    NOTIFY qjs_tick;
END $$;

-- An event that is not about one run.
CREATE OR REPLACE FUNCTION qjs_log(
    of_type text, about_job bigint, on_machine text, by_actor text, facts jsonb, to_notice boolean
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO event (type, at, job_id, machine, actor, data, unnoticed, urgent)
    SELECT of_type, qjs_stamp(), about_job, coalesce(on_machine, revision.machine), by_actor,
           jsonb_strip_nulls(jsonb_build_object('job', job.name) || facts), to_notice,
           by_actor IS NOT NULL OR of_type IN ('BatchRequested', 'BatchOpened', 'ErrandAsked')
    FROM (SELECT) one
    LEFT JOIN job ON job.id = about_job
    LEFT JOIN revision ON revision.id = job.revision_id;
    NOTIFY qjs_relay;
END $$;

-- An event for each of these runs: of the given type or, with none, the one that the run's status calls for.
CREATE OR REPLACE FUNCTION qjs_record(
    runs bigint[], of_type text DEFAULT NULL, by_actor text DEFAULT NULL, urgent_runs bigint[] DEFAULT '{}',
    wake_relay boolean DEFAULT true
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    at_time timestamptz := qjs_stamp();
BEGIN
    INSERT INTO event (type, at, job_id, run_id, machine, actor, data, urgent, unnoticed)
    SELECT coalesce(of_type, CASE run.status
               WHEN 'WAITING' THEN 'JobWaiting' WHEN 'DUE' THEN 'JobDue' WHEN 'SPAWNED' THEN 'JobStarted'
               WHEN 'RAN' THEN 'JobRan' WHEN 'SUCCESS' THEN 'JobSucceeded' WHEN 'ERROR' THEN 'JobFailed'
               WHEN 'SKIPPED' THEN 'JobSkipped' END),
           at_time, run.job_id, run.id, run.machine, by_actor,
           jsonb_strip_nulls(jsonb_build_object(
               'job', job.name, 'attempt', run.attempt, 'due_at', run.due_at, 'cause', run.cause,
               'reason', run.wait_reason, 'detail', run.detail, 'exit_code', run.exit_code,
               'seconds', extract(epoch FROM run.finished_at - run.started_at))),
           run.id = ANY (urgent_runs),
           CASE
               WHEN of_type IS NOT NULL THEN of_type IN ('JobLate', 'JobSlow')
               WHEN run.status = 'SUCCESS'
                   THEN job.failing OR NOT run.quiet AND (SELECT notifies FROM revision WHERE id = run.revision_id)
               WHEN run.status = 'SKIPPED' THEN run.cause = 'dependency' OR run.cause = 'missed' AND
                   (SELECT definition @> '{"missed": "skip"}' FROM revision WHERE id = run.revision_id)
               ELSE run.status IN ('RAN', 'ERROR')
           END
    FROM unnest(runs) given (id)
    JOIN run ON run.id = given.id
    JOIN job ON job.id = run.job_id;
    IF wake_relay THEN
        NOTIFY qjs_relay;
    END IF;
END $$;

-- Free the locks of these runs. The dispatcher is disturbed only when something waits for one of them.
CREATE OR REPLACE FUNCTION qjs_unlock(runs bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    awaited boolean;
BEGIN
    WITH freed AS (
        DELETE FROM lock WHERE run_id = ANY (runs) RETURNING name
    ), woken AS (
        INSERT INTO wake (key) SELECT name FROM freed
    )
    SELECT EXISTS (
        SELECT FROM freed, LATERAL (SELECT FROM run WHERE status = 'WAITING' AND wait_key = freed.name LIMIT 1) waiter
    ) INTO awaited;
    IF awaited THEN
        NOTIFY qjs_tick;
    END IF;
END $$;
