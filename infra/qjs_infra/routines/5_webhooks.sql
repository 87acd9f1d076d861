-- A webhook's delivery is written with its event, so that neither the broker nor the notifier has to be there.
CREATE OR REPLACE FUNCTION qjs_queue_webhooks() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT webhooks IS NOT NULL FROM scheduler LIMIT 1) THEN
        INSERT INTO delivery (uid, kind, run_id, recipient, subject, body, made_at, next_at)
        SELECT logged.uid, 'webhook', logged.run_id, hook.key, logged.type, to_jsonb(logged)::text, logged.at, 'epoch'
        FROM logged, scheduler, jsonb_each(scheduler.webhooks) hook
        WHERE hook.value -> 'events' ? logged.type AND (NOT hook.value ? 'jobs' OR lower(logged.data ->> 'job') IN (
            SELECT lower(jsonb_array_elements_text(hook.value -> 'jobs'))))
        ORDER BY logged.id;
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER queue_webhooks AFTER INSERT ON event REFERENCING NEW TABLE AS logged
FOR EACH STATEMENT EXECUTE FUNCTION qjs_queue_webhooks();
