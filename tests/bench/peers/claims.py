"""The generated table that the report benchmarks read."""

QUERY = "SELECT * FROM claim"


def table(rows):
    return f"""
    CREATE TABLE claim AS
    SELECT n AS id, lpad(n::text, 8, '0') AS ourfile, 'Generated Debtor ' || left(md5(n::text), 8) AS name,
           1 + mod(n, 900) || ' Sample Street, Exampleton' AS address, lpad(mod(n * 7, 99999)::text, 5, '0') AS zip,
           (ARRAY['NEW', 'LETTER', 'PTP', 'SUIT', 'JUDG'])[1 + mod(n, 5)] AS status,
           (mod(n * 7919::bigint, 2000000) / 100.0)::numeric(12, 2) AS balance, mod(n, 40) AS touches,
           date '2020-01-01' + mod(n, 2500) AS opened, timestamp '2026-01-01' + n * interval '17 seconds' AS worked_at
    FROM generate_series(1, {rows}) n"""
