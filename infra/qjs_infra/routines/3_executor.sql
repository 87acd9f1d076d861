-- All that an executor does to runs.

-- DUE -> SPAWNED, for as many runs as there are free slots and the machine's cap allows. The caller writes the events.
CREATE OR REPLACE FUNCTION qjs_claim(executor bigint, free_slots int[]) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    at_time timestamptz := qjs_now();
    wanted int := cardinality(free_slots);
    own_machine text;
    only_run bigint;
    cap int;
    claimed bigint[];
BEGIN
    SELECT coalesce(process.machine, process.name), process.run_id,
           (SELECT machines #>> ARRAY[lower(process.machine), 'cap'] FROM scheduler LIMIT 1)
    INTO own_machine, only_run, cap
    FROM process
    WHERE id = executor AND coalesce(ended_at, 'infinity') = 'infinity'
      AND NOT EXISTS (SELECT FROM switch WHERE switch.name = lower(process.name));
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    IF cap IS NOT NULL THEN
        PERFORM pg_advisory_xact_lock(7171002, hashtext(own_machine));
        SELECT greatest(least(wanted, cap - count(*)), 0) INTO wanted
        FROM run WHERE status IN ('SPAWNED', 'STARTED', 'RUNNING') AND machine = own_machine;
    END IF;

    claimed := ARRAY(
        SELECT id FROM run
        WHERE status = 'DUE' AND machine = own_machine AND (start_by IS NULL OR start_by > at_time)
          AND id = coalesce(only_run, id)
        ORDER BY queued_at, run_order, id
        LIMIT wanted
        FOR NO KEY UPDATE SKIP LOCKED);
    UPDATE run
    SET status = 'SPAWNED', executor_id = executor, slot = free_slots[array_position(claimed, id)], claimed_at = at_time,
        alert_at = at_time + (SELECT slow_after FROM revision WHERE id = revision_id), exit_code = NULL, error = NULL
    WHERE id = ANY (claimed);
    RETURN nullif(claimed, '{}');
END $$;

-- A person's own computer has left. Nothing else may take its run, so that does not start, and is not tried again.
CREATE OR REPLACE FUNCTION qjs_abandon(executor bigint, silently boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    computer process;
BEGIN
    SELECT * INTO computer FROM process WHERE id = executor AND run_id IS NOT NULL;
    IF FOUND THEN
        DELETE FROM credential WHERE id = computer.credential_id;
        PERFORM qjs_skip(ARRAY[computer.run_id], CASE WHEN silently THEN 'lost' ELSE 'terminated' END,
                         computer.name || CASE WHEN silently THEN ' went silent' ELSE ' stopped waiting for it' END);
        UPDATE run SET stop_by = coalesce(stop_by, computer.name)
        WHERE id = computer.run_id AND status || '' IN ('SPAWNED', 'STARTED', 'RUNNING');
    END IF;
END $$;

-- SPAWNED -> STARTED -> RUNNING, with the steps and the output so far.
CREATE OR REPLACE FUNCTION qjs_report(executor bigint, reports jsonb, chunks jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE run
    SET status = CASE WHEN report.pid IS NULL THEN 'STARTED' ELSE 'RUNNING' END, pid = report.pid, steps = report.steps,
        started_at = coalesce(run.started_at, to_timestamp(report.started))
    FROM jsonb_to_recordset(reports) AS report (run bigint, attempt int, pid int, steps jsonb, started float8)
    WHERE run.id = report.run AND run.attempt = report.attempt AND run.executor_id + 0 = executor
      AND run.status || '' IN ('SPAWNED', 'STARTED', 'RUNNING');

    IF chunks <> '[]' THEN
        WITH chunk AS MATERIALIZED (
            SELECT chunk.*
            FROM jsonb_to_recordset(chunks) AS chunk (
                run bigint, attempt int, start bigint, size int, past_cap boolean, keep_from bigint, deflated text)
            JOIN run ON run.id = chunk.run AND run.executor_id + 0 = executor
        ), dropped AS (
            DELETE FROM output
            USING (SELECT run, attempt, max(keep_from) AS keep_from FROM chunk WHERE past_cap GROUP BY 1, 2) tail
            WHERE output.run_id = tail.run AND output.attempt = tail.attempt
              AND output.past_cap AND output.start + output.size <= tail.keep_from
        )
        INSERT INTO output (run_id, attempt, start, size, past_cap, deflated)
        SELECT run, attempt, start, size, past_cap, decode(deflated, 'base64') FROM chunk
        ON CONFLICT DO NOTHING;
    END IF;
END $$;

-- One round trip and one commit: report, finish, then claim. `held` lists the runs that the executor has in hand;
-- when it is given, runs that an earlier claim granted, but whose answer never arrived, are handed over in its place.
CREATE OR REPLACE FUNCTION qjs_exchange(
    executor bigint, results jsonb, reports jsonb, chunks jsonb, free_slots int[], held bigint[]
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    finished bigint[];
    claimed bigint[];
    unanswered bigint[];
BEGIN
    IF results <> '[]' THEN
        finished := qjs_finish(executor, results);
    END IF;
    IF reports <> '[]' OR chunks <> '[]' THEN
        PERFORM qjs_report(executor, reports, chunks);
    END IF;
    IF reports <> '[]' THEN
        NOTIFY qjs_relay;
    END IF;
    IF held IS NOT NULL THEN
        SELECT array_agg(id) INTO unanswered FROM run
        WHERE executor_id = executor AND status IN ('SPAWNED', 'STARTED', 'RUNNING') AND id <> ALL (held);
    END IF;
    IF unanswered IS NULL AND free_slots <> '{}' THEN
        claimed := qjs_claim(executor, free_slots);
    END IF;
    IF finished || claimed IS NOT NULL THEN
        -- A claim is followed within 50 ms by a report or a result, so waking the relay is left to that.
        PERFORM qjs_record(finished || claimed, wake_relay => claimed IS NULL);
    END IF;
    claimed := claimed || unanswered;
    IF claimed IS NULL THEN
        RETURN '[]';
    END IF;
    RETURN (
        SELECT json_agg(assignment) FROM (
            SELECT run.id AS run, run.attempt, run.slot, job.name, run.due_at, date_part('epoch', qjs_now()) AS now,
                   run.request, run.steps AS earlier_steps,
                   CASE WHEN revision.work IS NULL THEN revision.definition
                        ELSE revision.definition || jsonb_build_object('steps', revision.work) END AS job,
                   job.failing OR revision.definition ? 'one_time'
                       OR EXISTS (SELECT FROM dependency WHERE parent_id = run.job_id) AS needs_turn,
                   CASE WHEN revision.secrets <> '{}'
                       THEN (SELECT jsonb_object_agg(name, sealed) FROM secret WHERE name = ANY (revision.secrets))
                   END AS secrets
            FROM run JOIN job ON job.id = run.job_id JOIN revision ON revision.id = run.revision_id
            WHERE run.id = ANY (claimed)
            ORDER BY array_position(claimed, run.id)
        ) assignment
    );
END $$;
