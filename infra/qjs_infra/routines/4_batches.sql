-- Beginning and resuming batches. The qfilestep service does the rest.

-- All that a batch needs, as it stands now: the rules of its trigger, and those of fields, which they may set off.
CREATE OR REPLACE FUNCTION qjs_freeze(of_trigger text, request jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT request || jsonb_build_object(
        'now', qjs_now(), 'accounts', configuration -> 'accounts', 'zone', configuration #> '{settings,zone}',
        'rules', (SELECT coalesce(jsonb_object_agg(name, definition), '{}') FROM rule
                  WHERE active AND (trigger = of_trigger OR trigger NOT LIKE 'SYSTEM.%')))
    FROM scheduler
$$;

-- The batch that a job's last run left behind when it ended in an ERROR. A new one would change its accounts again.
CREATE OR REPLACE FUNCTION qjs_unfinished_batch(of_job bigint) RETURNS SETOF batch LANGUAGE sql STABLE AS $$
    SELECT batch.* FROM batch JOIN run ON run.id = batch.run_id
    WHERE batch.job_id = of_job AND NOT superseded AND matches > 0 AND batch.status NOT IN ('undoing', 'undone')
      AND run.status || '' = 'ERROR' AND run.cause <> 'mail'
    ORDER BY batch.id DESC LIMIT 1
$$;

CREATE OR REPLACE FUNCTION qjs_reopen_batch(of_batch bigint, by_actor text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE batch SET status = 'opening', opened = opened + 1, stop = false, detail = NULL, summary = NULL, ended_at = NULL
    WHERE id = of_batch AND status NOT IN ('done', 'undoing', 'undone');
    PERFORM qjs_log('BatchRequested', job_id, NULL, by_actor,
                    jsonb_build_object('batch', id, 'trigger', trigger, 'run', run_id), false)
    FROM batch WHERE id = of_batch AND status = 'opening';
END $$;

-- How the batch of a run's step stands. The first call of an attempt begins it or, after an earlier attempt or the run
-- that this one resumes, goes on with theirs.
CREATE OR REPLACE FUNCTION qjs_follow_batch(executor bigint, of_run bigint, of_attempt int, request jsonb)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    asker run;
    own batch;
    left_behind batch;
    of_step int := request -> 'step';
    of_trigger text := coalesce(request #>> '{scan,trigger}', 'SYSTEM.QFILESTEP');
BEGIN
    SELECT * INTO asker FROM run
    WHERE id = of_run AND attempt = of_attempt AND executor_id + 0 = executor
      AND status || '' IN ('SPAWNED', 'STARTED', 'RUNNING');
    IF NOT FOUND THEN
        RETURN '{"status": "refused", "detail": "the run is no longer under way"}';
    END IF;
    SELECT * INTO own FROM batch WHERE run_id = of_run AND step = of_step AND attempt = of_attempt;

    IF NOT FOUND AND request ? 'stop' THEN
        RETURN '{"status": "stopped"}';
    ELSIF NOT FOUND THEN
        UPDATE batch SET run_id = of_run, attempt = 0
        WHERE job_id = asker.job_id AND NOT superseded AND run_id = (asker.request ->> 'resume')::bigint;
        -- A batch that never got as far as its matches has changed nothing, and is begun afresh.
        UPDATE batch SET attempt = of_attempt
        WHERE run_id = of_run AND step = of_step AND matches IS NOT NULL AND NOT superseded
        RETURNING * INTO own;
        IF NOT FOUND THEN
            SELECT * INTO left_behind FROM qjs_unfinished_batch(asker.job_id);
            IF FOUND AND asker.origin = 'request' AND NOT asker.request ? 'anew' THEN
                RETURN jsonb_build_object('status', 'refused', 'detail', format(
                    'run %s left batch %s unfinished. Ask again, with --resume or --anew',
                    left_behind.run_id, left_behind.id));
            END IF;
            UPDATE batch SET superseded = true
            WHERE job_id = asker.job_id AND NOT superseded AND (run_id <> of_run OR step = of_step);
            INSERT INTO batch (trigger, frozen, job_id, run_id, attempt, step, load, opened, made_at)
            VALUES (of_trigger, qjs_freeze(of_trigger, request - 'load'), asker.job_id, of_run, of_attempt, of_step,
                    request ->> 'load', 0, qjs_now())
            RETURNING * INTO own;
        END IF;
        PERFORM qjs_reopen_batch(own.id, NULL);
    ELSIF request ? 'stop' THEN
        UPDATE batch SET stop = true WHERE id = own.id AND NOT stop;
    END IF;

    IF own.status IN ('undoing', 'undone') THEN
        RETURN jsonb_build_object('status', 'refused', 'detail', format(
            'batch %s is %s, so there is nothing to go on with. Ask for a new run, without --resume', own.id, own.status));
    END IF;
    RETURN (
        SELECT jsonb_build_object(
            'id', id, 'status', status, 'matches', matches, 'done', done, 'failed', failed, 'detail', detail,
            'summary', summary -> 'lines',
            'served', qjs_is_served('qfilestep'))
        FROM batch WHERE id = own.id);
END $$;
