from datetime import UTC, datetime

import pytest


@pytest.fixture
def logs(firm, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    firm.apply(folders={"logs": {"path": str(folder), "also": "U:\\Firm\\logs"}})
    return folder


def attached(firm, name, **job):
    run = firm.run("attach", {"steps": [{"attach": name}], **job})
    return run["detail"] or [file["name"] for file in firm.get(f"runs/{run['id']}/files")]


def test_a_file_is_named_by_its_folder_its_path_or_an_expression(firm, logs):
    today = f"{datetime.now(UTC):%Y%m%d}"
    for name in (f"SOL-{today}-1.txt", f"SOL-{today}-2.TXT", "SOL-19990101-1.txt", ".hidden"):
        (logs / name).write_text("x")
    both = [f"SOL-{today}-1.txt", f"SOL-{today}-2.TXT"]
    assert attached(firm, "logs/SOL-{dtos(date())}-?.txt") == both
    assert attached(firm, f"'{logs}/SOL-' + Dtos(Date()) + '-*.txt'") == both
    windows = "'u:\\FIRM\\Logs\\ sol-' + Substr(Dtoc( Date() ),7,4)+ Substr(Dtoc( Date() ),1,2)+Substr(Dtoc( Date() ),4,2)+ '-*.txt'"
    assert attached(firm, windows) == both
    assert len(attached(firm, "logs/*")) == 3
    assert attached(firm, "'logs/none-' + Dtos(Date()) + '*'") == f'no file matches "logs/none-{today}*"'


def test_nothing_outside_a_named_folder_can_be_reached(firm, logs):
    (logs.parent / "private.txt").write_text("x")
    (logs / "link.txt").symlink_to(logs.parent / "private.txt")
    (logs / "up").symlink_to(logs.parent)
    assert "leads out of the named folders" in attached(firm, "logs/link.txt")
    assert "leads out of the named folders" in attached(firm, "logs/up/*.txt")
    assert ".. cannot be used" in attached(firm, "logs/${param:name}", params={"name": "../private.txt"})
    assert "not inside a named folder" in attached(firm, f"'{logs.parent}/private.txt'")
    assert "no file matches" in attached(firm, "logs/${param:name}", params={"name": "{1/0}"})
    with pytest.raises(AssertionError, match="Did you mean"):
        firm.apply({"attach": {"steps": [{"attach": "log/x"}]}})


def test_a_file_past_the_cap_fails_its_step_and_is_never_cut(firm, logs):
    (logs / "large").write_bytes(b"x" * (2**20 + 1))
    firm.apply(settings={"max_file_mb": 1})
    assert "larger than settings.max_file_mb" in attached(firm, "logs/large")
    firm.apply(settings={"max_file_mb": 1024})
    assert attached(firm, "logs/large") == ["large"]
    firm.qjs("files", "attach", "--to", logs / "saved")
    assert (logs / "saved/large").read_bytes() == (logs / "large").read_bytes()
