from types import SimpleNamespace

from qjs_executor.folders import Folders
from qjs_executor.loading.digests import Digests
from qjs_executor.loading.inbox import incoming


def test_a_file_that_still_has_its_writers_name_is_left_alone_unless_the_pattern_asks_for_it(tmp_path):
    for name in ("a.csv.part", "a.csv.partial", "a.tmp", "a.csv.crdownload", "~$a.csv", "a.cdx", "b.csv"):
        (tmp_path / name).write_text("id\n1\n")
    site = SimpleNamespace(request={}, file_name=str, folders=Folders({"in": {"path": str(tmp_path)}}))

    def found(pattern):
        return [file.name for file in incoming({"file": pattern, "settle": "0s"}, site, Digests())]

    assert (found("in/*"), found("in/*.tmp")) == (["b.csv"], ["a.tmp"])
