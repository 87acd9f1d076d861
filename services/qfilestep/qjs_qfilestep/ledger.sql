-- Format 1 of the ledger. It lies in the firm's database, so that a change and its record commit together.
-- Matches and changes are kept as arrays, a chunk to a row: a row and an index entry for each would cost more than the
-- changes themselves. The view `qjs.ledger` spreads them out.

DO $$ BEGIN
    IF to_regnamespace('qjs') IS NULL THEN
        CREATE SCHEMA qjs;
    END IF;
END $$;

CREATE TABLE qjs.ledger_format (number int PRIMARY KEY);
INSERT INTO qjs.ledger_format VALUES (1);

CREATE TABLE qjs.batch (
    uid uuid PRIMARY KEY,
    number bigint NOT NULL,
    trigger text NOT NULL,
    job text,
    chain text[] NOT NULL DEFAULT '{}',  -- of changed fields: the rules of earlier batches that led to the changes
    selected_at timestamptz NOT NULL DEFAULT now()
);

-- Consecutive matches. All of an account's matches lie in one chunk.
CREATE TABLE qjs.chunk (
    batch uuid NOT NULL REFERENCES qjs.batch ON DELETE CASCADE,
    first_match bigint NOT NULL,
    size int NOT NULL,
    least_account text COLLATE "C" NOT NULL,
    greatest_account text COLLATE "C" NOT NULL,
    accounts text[] NOT NULL,
    rows text[],  -- which row of the scanned table, where the account does not say
    state text NOT NULL DEFAULT 'pending',  -- pending, stopped, failed, done, undone
    undone_places int[],  -- while only some of its matches are undone
    not_before timestamptz,
    blocked_since timestamptz,
    fired jsonb,  -- how many matches each rule acted on
    failed_rule text,
    failure text,
    at timestamptz,
    unpublished boolean NOT NULL DEFAULT false,
    PRIMARY KEY (batch, first_match)
);
CREATE INDEX ON qjs.chunk (batch, (at IS NOT NULL), first_match) WHERE state = 'pending';
CREATE INDEX ON qjs.chunk (batch, first_match) WHERE unpublished;

-- For one account's history. Only the starts of keys are indexed, and in the order of this database's own encoding.
CREATE TYPE qjs.accounts AS RANGE (subtype = text, collation = "C");
CREATE FUNCTION qjs.span(one text, other text) RETURNS qjs.accounts LANGUAGE sql IMMUTABLE
RETURN qjs.accounts(least(left(one, 100), left(other, 100) COLLATE "C"), greatest(left(one, 100), left(other, 100) COLLATE "C"), '[]');
CREATE INDEX ON qjs.chunk USING gist (qjs.span(least_account, greatest_account));

-- What one action did to one column, or one table, for the matches of a chunk.
CREATE TABLE qjs.change (
    id bigint GENERATED ALWAYS AS IDENTITY,
    batch uuid NOT NULL REFERENCES qjs.batch ON DELETE CASCADE,
    first_match bigint NOT NULL,
    rule text NOT NULL,
    kind text NOT NULL,  -- set, note, add_task, delete_task, lan_mail, request_job
    table_name text,
    column_name text,
    located_by text,  -- account, key or image: what `rows` holds
    places int[] NOT NULL,  -- in the chunk's arrays, from 1
    rows text[],
    before text[],
    after text[],
    kept int[],  -- the items, from 1, that an undo left as they were
    PRIMARY KEY (batch, first_match, id)
);

DO $$ BEGIN
    ALTER TABLE qjs.chunk ALTER accounts SET COMPRESSION lz4, ALTER rows SET COMPRESSION lz4;
    ALTER TABLE qjs.change ALTER places SET COMPRESSION lz4, ALTER rows SET COMPRESSION lz4,
        ALTER before SET COMPRESSION lz4, ALTER after SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL;  -- a server built without it uses its slower default
END $$;

CREATE VIEW qjs.ledger AS
SELECT matched.account, chunk.at, batch.number AS batch, batch.trigger, batch.job, change.rule, change.kind,
       change.table_name, change.column_name, item.before, item.after,
       (chunk.state = 'undone' OR item.place = ANY (coalesce(chunk.undone_places, '{}')))
           AND NOT item.number = ANY (change.kept) AS undone,
       change.id AS sequence
FROM qjs.batch
JOIN qjs.chunk ON chunk.batch = batch.uid
JOIN qjs.change ON change.batch = chunk.batch AND change.first_match = chunk.first_match
CROSS JOIN unnest(change.places, change.before, change.after) WITH ORDINALITY item (place, before, after, number)
JOIN unnest(chunk.accounts) WITH ORDINALITY matched (account, place) ON matched.place = item.place;

-- Changes of watched fields, until a batch takes them.
CREATE TABLE qjs.field_change (
    id bigint GENERATED ALWAYS AS IDENTITY,
    trigger text NOT NULL,
    image jsonb NOT NULL,
    chain text[] NOT NULL,
    PRIMARY KEY (trigger, id)
);

-- With its owner's rights, so that the firm's programs need none in this schema.
-- A batch follows the fields that its statement names by itself, and lists them in `qjs.applying`. What the database
-- changes besides is queued with the chain of rules that led to it, so that a loop is seen across batches too.
CREATE FUNCTION qjs.note_field_change() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    applying jsonb := nullif(current_setting('qjs.applying', true), '');
    chain text[] := '{}';
    first_turn int;
BEGIN
    IF applying IS NOT NULL THEN
        IF pg_trigger_depth() = 1 AND applying -> 'fields' ? TG_ARGV[0] THEN
            RETURN NULL;
        END IF;
        chain := ARRAY(SELECT jsonb_array_elements_text(applying -> 'chain'));
        first_turn := array_position(chain, chain[cardinality(chain)]);
        IF first_turn < cardinality(chain) THEN
            RAISE 'its rules set each other off in a loop: %', array_to_string(chain[first_turn:], ' > ');
        END IF;
    END IF;
    INSERT INTO qjs.field_change (trigger, image, chain) VALUES (TG_ARGV[0], to_jsonb(NEW), chain);
    RETURN NULL;
END $$;
REVOKE EXECUTE ON FUNCTION qjs.note_field_change FROM PUBLIC;
