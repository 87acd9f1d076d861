-- Generated tasks for letters, promises to pay, and a field for the statute of limitations.
DROP TABLE IF EXISTS caseptp;

INSERT INTO deadline (ourfile, code, duedate)
SELECT ourfile, code, current_date FROM (VALUES ('JUDG', 'JUDGLTR'), ('LETTER', 'LETTER')) wanted (status, code),
LATERAL (SELECT ourfile FROM debt WHERE statid = status AND cdate IS NULL ORDER BY ourfile LIMIT 20) account;

-- One address is incomplete, to show a review task.
UPDATE dname SET street = NULL WHERE code = '1' AND ourfile = (SELECT max(ourfile) FROM deadline WHERE code = 'JUDGLTR');

CREATE TABLE caseptp (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, ourfile varchar(10) NOT NULL, duedate date NOT NULL,
    amount numeric(12, 2) NOT NULL, paid numeric(12, 2) NOT NULL, status varchar(10) NOT NULL DEFAULT 'OPEN'
);
INSERT INTO caseptp (ourfile, duedate, amount, paid)
SELECT ourfile, current_date - 15 + ourfile::int % 29, round(balance / 10, 2),
       CASE WHEN ourfile::int % 3 > 0 THEN round(balance / 10, 2) ELSE 0 END
FROM debt WHERE statid = 'PTP' AND cdate IS NULL;
CREATE INDEX ON caseptp (ourfile);

ALTER TABLE debt ADD soldate date;
