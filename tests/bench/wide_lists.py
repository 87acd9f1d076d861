"""The lists of rules, batches, letters and mail, over generated history of a small size and a large one."""

from qjs_infra.document_batches import COUNTED
from tests.bench.growth import report_growth
from tests.bench.wide_firm import books_and_meter
from tests.support.servers import script, sql

# The letters are in 50 batches, and one run has sent half of the mail.
_HISTORY = """
INSERT INTO rule (key, name, trigger, active, definition, author, made_at)
SELECT 'r' || n, 'r' || n, 'SYSTEM.T' || n % 7, true, jsonb_build_object(
           'trigger', 'SYSTEM.T' || n % 7, 'order', n % 90, 'condition', 'debt.balance > ' || n,
           'actions', jsonb_build_array(jsonb_build_object('note', 'Seen'))), 'admin', now()
FROM generate_series(1, {size} / 50) n;

INSERT INTO batch (trigger, frozen, job_id, run_id, superseded, status, matches, done, made_at, ended_at)
SELECT 'SYSTEM.T1', '{{}}', CASE WHEN n <= 100 THEN (SELECT min(id) FROM job) END, 1, true, 'done', n, n, now(), now()
FROM generate_series(1, {size} / 5) n;

INSERT INTO document_batch (run_id, code, descr, byuser, pcname, timestart, timeend)
SELECT 1, 'JUDG', 'Judgments', 'admin', 'M1', now(), now() FROM generate_series(1, 50);
INSERT INTO file (run_id, name, size, made_at, role) VALUES (0, 'letter.pdf', 0, now(), 'private');
INSERT INTO document (batch_id, task, settled, ourfile, taskcode, doc_codes, files, timestart, timeend, seconds, qa_passed)
SELECT 1 + n / ({size} / 50), n, true, lpad((n / 5)::text, 8, '0'), 'J', '{{J}}', '{{1}}', now(), now(), 0.02,
       CASE WHEN n < {size} / 2 THEN n % 100 > 0 END
FROM generate_series(0, {size} - 1) n;

INSERT INTO delivery (kind, run_id, recipient, subject, body, status, tries, answer, made_at, next_at, sent_at)
SELECT 'report', CASE WHEN n <= {size} / 2 THEN 1 ELSE n END, 'client' || n || '@example.com', 'Statement', 'Generated',
       CASE WHEN n % 100 = 0 THEN 'failed' ELSE 'sent' END, 1, 'Taken', now(), now(), now()
FROM generate_series(1, {size}) n;

INSERT INTO lan_mail (user_key, subject, body, sent_at, read_at)
SELECT 'admin', 'Account ' || n, 'Generated', now(), CASE WHEN n > 100 THEN now() END FROM generate_series(1, {size}) n
"""
_PAGES = [
    *("/rules", "/rules?q=r17", "/batches", "/batches?job=mailing", "/batches/account?key=00000007"),
    *("/letters", "/letters?qa=true", "/letters/50", "/letters/50?only=passed", "/letters/1?only=pending"),
    *("/reports/deliveries", "/reports/deliveries?status=failed", "/reports/deliveries?run=1", "/runs/1"),
    *("/inbox", "/inbox?show=unread"),
]
_LISTINGS = ["batches", "document-batches", "documents?qa=pending", "documents?qa=failed", "deliveries", "inbox"]


def _lists(servers, size):
    with books_and_meter(servers, size) as (_, meter):
        firm, url = meter.firm, meter.firm.joining["QJS_DATABASE_URL"]
        firm.run("mailing", {})
        script(url, _HISTORY.format(size=size))
        sql(url, f"UPDATE document_batch batch SET totals = ({COUNTED})")
        sql(url, "VACUUM ANALYZE")
        for path in _PAGES:
            meter.page(path, times=9)
        meter.page(f"/letters/documents/{size}", label="page of a letter for QA", times=9)
        meter.api(f"documents/{size}/qa", {"passed": True}, label="POST a verdict", units=1, times=9)
        for path in _LISTINGS:
            assert len(meter.api(f"{path}{'&' if '?' in path else '?'}limit=20", units=1, times=9).json()) == 20
        assert sum(one["qa_pending"] for one in firm.get("document-batches")) == size // 2 - 1
        for command in (["batches"], ["documents", "batches"], ["deliveries"], ["inbox"]):
            meter.command(*command, units=1, times=3)
        assert len(meter.command("rules").splitlines()) == size // 50 + 1
    return meter


def measure_lists(servers, rounds, sizes=(5000, 250_000)):
    title = "So many letters, mails and LAN mails, with a fifth as many batches and a fiftieth as many rules"
    report_growth(title, sizes, lambda size: _lists(servers, size))
