from tests.support.servers import sql
from tests.support.trees import plant, tree


def test_documents_are_filed_under_their_accounts_once_and_strays_are_set_aside(firm, books, ours, step):
    firm.apply(docimports={"SCANS": {"files": "ours/*.pdf", "named": "*-{account}.pdf", "settle": "0s"}})
    good = {"o'brien-suit-000001.PDF": b"one", "{file}-000002.pdf": b"one"}
    strays = {"suit-999999.pdf": b"x", "000001.pdf": b"x", "empty-000003.pdf": b""}
    plant(ours, good | strays)
    run = step(run='do Docimport with "scans"')
    assert b"there is no account 999999" in firm.output(run)
    moved = {f"filed/{name}": one for name, one in good.items()} | {
        f"set-aside/{name}": one for name, one in strays.items()
    }
    assert tree(ours) == moved

    plant(ours, {"again-000001.pdf": b"one"})
    assert b"already has" in firm.output(step(run='do Docimport with "SCANS"'))
    assert step(run='do Docimport with "SCANS"')["quiet"]
    filed = "SELECT record_id, name FROM file WHERE record_type = 'account' AND record_id < '000010' ORDER BY 1"
    expected = list(zip(["000001", "000002"], good, strict=True))
    assert list(map(tuple, sql(firm.joining["QJS_DATABASE_URL"], filed))) == expected
    notes = books.sql("SELECT ourfile::text, note FROM dnote WHERE ourfile < '000010' ORDER BY 1")
    assert notes == [(account, f"Document filed: {name}") for account, name in expected]
