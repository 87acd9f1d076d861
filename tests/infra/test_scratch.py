import subprocess
import sys
import tempfile

from qjs_infra.scratch import scratch_folder

KILLED_AT_WORK = """
import os, signal
from qjs_infra.scratch import scratch_folder
with scratch_folder() as folder:
    (folder / "debtors.csv").touch()
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_processs_folder_is_cleared_away_and_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (other := tmp_path / "other").mkdir()
    (other / "kept.csv").touch()
    (tmp_path / "qjs-scratch-link").symlink_to(other)
    with scratch_folder() as in_use:
        (in_use / "draft.csv").touch()
        subprocess.run([sys.executable, "-c", KILLED_AT_WORK], env={"TMPDIR": str(tmp_path)})
        assert list(tmp_path.glob("*/debtors.csv"))
        with scratch_folder():
            assert {file.name for file in tmp_path.glob("*/*")} == {"kept.csv", "draft.csv"}
    assert {path.name for path in tmp_path.iterdir()} == {"other", "qjs-scratch-link"}
