"""The fan-out workload: half of the debts match, and each gets two fields set, a note and a ledger row."""

CONDITION = "status = 'NEW' and balance >= 500"
NOTE = "Moved to ACT by rule 1"


def tables(rows):
    return f"""
        CREATE TABLE debt (id bigint PRIMARY KEY, status text NOT NULL, balance numeric(12, 2) NOT NULL,
                           client_id int NOT NULL, name text NOT NULL, worked_at timestamptz);
        INSERT INTO debt SELECT n, 'NEW', mod(n * 7919::bigint, 1000), mod(n, 50), md5(n::text) FROM generate_series(1, {rows}) n;
        CREATE TABLE note (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, debt_id bigint NOT NULL REFERENCES debt,
                           body text NOT NULL, created_at timestamptz NOT NULL DEFAULT now());
        CREATE INDEX ON note (debt_id);
        CREATE TABLE ledger (run_id bigint, debt_id bigint REFERENCES debt, created_at timestamptz NOT NULL DEFAULT now(),
                             PRIMARY KEY (run_id, debt_id));
        ANALYZE debt"""
