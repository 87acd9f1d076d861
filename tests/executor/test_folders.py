from qjs_executor.folders import Folders


def test_a_name_is_found_in_any_letter_case_and_its_own_spelling_comes_first(tmp_path):
    (tmp_path / "DATA").mkdir()
    for name in ("DEBT.DBF", "NOTE.DBF", "note.dbf"):
        (tmp_path / "DATA" / name).touch()
    find = Folders({"old": {"path": str(tmp_path)}}).find
    assert find("old/data/debt.dbf") == [tmp_path / "DATA/DEBT.DBF"]
    assert find("old/DATA/note.dbf") == [tmp_path / "DATA/note.dbf"]
    assert find("old/data/other.dbf") == []
