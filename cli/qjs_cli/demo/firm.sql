-- A generated collections firm. No name, address or amount in it is real.
DROP SCHEMA IF EXISTS qjs CASCADE;
DROP TABLE IF EXISTS generated_firm, debt, dname, dlegal, dnote, deadline CASCADE;
CREATE TABLE generated_firm AS SELECT :size AS accounts, '{}'::text[] AS columns;
SELECT setseed(0.27);

CREATE TABLE debt (
    ourfile varchar(10) NOT NULL, client varchar(10) NOT NULL, statid varchar(10) NOT NULL, desk varchar(10),
    balance numeric(12, 2) NOT NULL, touches int NOT NULL DEFAULT 0, opened date NOT NULL, lwork date, cdate date
);
INSERT INTO debt
SELECT lpad(n::text, 8, '0'), 'CLIENT' || n % 12, (ARRAY['NEW', 'LETTER', 'PTP', 'SUIT', 'JUDG'])[1 + n % 5], 'D' || n % 9,
       round((50 + random() ^ 3 * 20000)::numeric, 2), 0, current_date - 200 - (random() * 1500)::int,
       current_date - (random() * 150)::int, CASE WHEN random() < 0.15 THEN current_date - (random() * 100)::int END
FROM generate_series(1, :size) n;
ALTER TABLE debt ADD PRIMARY KEY (ourfile);

-- Code 1 is the debtor, and code 2 a co-signer.
CREATE TABLE dname (
    ourfile varchar(10) NOT NULL, code char(1) NOT NULL, name varchar(60) NOT NULL, street varchar(60), city varchar(30),
    state char(2), zip varchar(10)
);
INSERT INTO dname
SELECT ourfile, code, 'Generated ' || CASE code WHEN 1 THEN 'Debtor ' ELSE 'Co-signer ' END || ourfile::int,
       1 + ourfile::int % 900 || ' Sample Street', 'Exampleton', (ARRAY['NY', 'NJ', 'CT', 'MA'])[1 + ourfile::int % 4],
       lpad((1000 + ourfile::int % 9000)::text, 5, '0')
FROM debt, generate_series(1, CASE WHEN ourfile::int % 7 = 0 THEN 2 ELSE 1 END) code;
ALTER TABLE dname ADD PRIMARY KEY (ourfile, code);

CREATE TABLE dlegal (
    ourfile varchar(10) NOT NULL, code char(1) NOT NULL, leg_state char(2), suitdate date, courtdate date, judgdate date
);
INSERT INTO dlegal
SELECT ourfile, code, state, opened + 90, opened + 150, CASE statid WHEN 'JUDG' THEN opened + 180 END
FROM debt JOIN dname USING (ourfile) WHERE statid IN ('SUIT', 'JUDG');
ALTER TABLE dlegal ADD PRIMARY KEY (ourfile, code);

CREATE TABLE dnote (id bigint GENERATED ALWAYS AS IDENTITY, ourfile varchar(10) NOT NULL, ndate date NOT NULL, note text NOT NULL);
INSERT INTO dnote (ourfile, ndate, note) SELECT ourfile, opened, 'Generated account opened' FROM debt;
ALTER TABLE dnote ADD PRIMARY KEY (id);
CREATE INDEX ON dnote (ourfile);

CREATE TABLE deadline (
    id bigint GENERATED ALWAYS AS IDENTITY, ourfile varchar(10) NOT NULL, code varchar(12) NOT NULL, duedate date,
    done boolean NOT NULL DEFAULT false
);
INSERT INTO deadline (ourfile, code, duedate, done)
SELECT ourfile, code, current_date + (random() * 20)::int - 10, random() < 0.3
FROM debt JOIN (VALUES ('CALL', 6), ('ABC_TASK', 25), ('ABC_TASK', 100)) task (code, every) ON ourfile::int % every = 0;
ALTER TABLE deadline ADD PRIMARY KEY (id);
CREATE INDEX ON deadline (ourfile);
