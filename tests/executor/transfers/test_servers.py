import errno
import hashlib
import os
import random
import threading
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

import asyncssh
import pytest

from qjs_executor.transfers.route import FileTrouble
from qjs_executor.transfers.sftp import Sftp
from tests.support.file_servers import ftp_server, sftp_server
from tests.support.servers import sql, until
from tests.support.trees import plant, tree, zipped

DOWN = {"connection": "vendor", "to": "ours", "settle": "0s"}
UP = {"connection": "vendor", "files": "ours/*", "settle": "0s"}
LARGE = random.Random(1).randbytes(9_000_001)
SERVERS = {
    "sftp": sftp_server,
    "ftp-without-mlsd": partial(ftp_server, mlsd=False),
    "ftps": partial(ftp_server, scheme="ftps"),
    "ftps-implicit": partial(ftp_server, scheme="ftps+implicit"),
}


@pytest.fixture
def vendor(firm, theirs):
    with ftp_server(theirs) as connection:
        firm.apply(connections={"vendor": connection})
        yield connection


@pytest.mark.parametrize("kind", SERVERS)
def test_ftpnauto_downloads_and_uploads_by_pattern_and_archives(firm, ours, theirs, step, kind):
    wanted = {"Müller & Co.CSV": LARGE, "empty.csv": b""}
    others = {"out/notes.txt": b"n", "out/folder.csv/x": b"x", "done/empty.csv": b"earlier"}
    plant(theirs, {f"out/{name}": content for name, content in wanted.items()} | others)
    with SERVERS[kind](theirs) as connection:
        ways = {
            "download": DOWN | {"files": "out/*.csv", "archive": "done"},
            "upload": UP | {"to": "in/new", "after": "delete"},
        }
        firm.apply(connections={"vendor": connection}, transfers={"ACME": ways})
        run = step(run='do ftpnauto in ftpnauto with "DOWNLOAD","acme"')
        assert (run["detail"], tree(ours)) == (None, wanted)
        assert step(run='do ftpnauto in ftpnauto with "UPLOAD","ACME"')["detail"] is None
    archived = {"done/Müller & Co.CSV": LARGE, "done/empty (2).csv": b""}
    assert tree(theirs) == others | archived | {f"in/new/{name}": content for name, content in wanted.items()}
    assert not any(ours.iterdir())
    noted = "SELECT source FROM arrival WHERE digest = $1"
    (source,) = sql(firm.joining["QJS_DATABASE_URL"], noted, hashlib.sha256(LARGE).hexdigest())[0]
    assert source.endswith(f"{connection['url'].rstrip('/').partition('//')[2]}/out")


def test_a_file_left_on_the_server_is_taken_once_by_whichever_job_and_again_when_it_changes(
    firm, vendor, ours, theirs, step
):
    plant(theirs, {"a.csv": b"1", "b.csv": b"2", "c.csv.part": b"3"})
    os.utime(theirs / "b.csv", (1e9, 1e9))
    assert not step(download=DOWN | {"max_files": 1})["quiet"]
    assert tree(ours) == {"b.csv": b"2"}
    (ours / "b.csv").unlink()
    firm.run("another", {"steps": [{"download": DOWN}]})
    assert tree(ours) == {"a.csv": b"1"}
    run = step(download=DOWN)
    assert (run["status"], run["quiet"]) == ("SUCCESS", True)
    os.utime(ours / "a.csv", (1e9, 1e9))
    plant(theirs, {"a.csv": b"11"})
    step(download=DOWN)
    assert tree(ours) == {"a.csv": b"11", "a.20010909-014640.csv": b"1"}


def test_another_file_with_the_same_name_size_and_time_is_not_deleted_unread(vendor, ours, theirs, step):
    for content in (b"1", b"2"):
        plant(theirs, {"a.csv": content})
        os.utime(theirs / "a.csv", (1e9, 1e9))
        step(download=DOWN | {"after": "delete"})
    assert (sorted(tree(ours).values()), tree(theirs)) == ([b"1", b"2"], {})


def test_a_slow_file_that_is_polled_for_every_second_is_taken_once_and_whole(firm, ours, theirs):
    plant(theirs, {"slow.csv": LARGE})
    go_on = threading.Event()
    with sftp_server(theirs, on_read=go_on.wait) as connection:
        job = {"schedule": {"every": "1s"}, "steps": [{"download": DOWN}]}
        firm.apply({"poll": job}, connections={"vendor": connection})
        try:
            until(lambda: any(run["cause"] == "overlap" for run in firm.get("runs", job="poll")))
            assert [path.name for path in ours.iterdir() if not path.name.startswith(".")] == []
        finally:
            go_on.set()
        until(lambda: any(run["quiet"] for run in firm.get("runs", job="poll")))
        firm.apply({"poll": job | {"active": False}})
    assert tree(ours) == {"slow.csv": LARGE}
    assert sum(run["status"] == "SUCCESS" and not run["quiet"] for run in firm.get("runs", job="poll")) == 1


def test_a_file_that_grows_is_left_on_the_server(firm, ours, theirs, step):
    def grow():
        with (theirs / "a.csv").open("ab") as file:
            file.write(b"more")

    grow()
    with sftp_server(theirs, on_read=grow) as connection:
        firm.apply(connections={"vendor": connection})
        run = step(download=DOWN | {"after": "delete"})
    assert (run["quiet"], list(ours.iterdir()), list(tree(theirs))) == (True, [], ["a.csv"])
    assert b"still being written" in firm.output(run)


def test_a_refused_or_growing_file_keeps_back_none_of_those_that_are_fetched_with_it(firm, ours, theirs, step):
    def on_open(name):
        if name == "04.csv":
            raise PermissionError(errno.EACCES, "not yours")
        if name == "09.csv":
            with (theirs / name).open("ab") as file:
                file.write(b"more")

    plant(theirs, files := {f"{number:02}.csv": bytes([number]) * 100_000 for number in range(12)})
    with sftp_server(theirs, on_open=on_open) as connection:
        firm.apply(connections={"vendor": connection})
        run = step(download=DOWN | {"after": "delete"})
    assert run["detail"] == "04.csv on the server: not yours"
    assert b"Left 09.csv, which is still being written" in firm.output(run)
    assert sorted(tree(theirs)) == (left := ["04.csv", "09.csv"])
    assert tree(ours) == {name: content for name, content in files.items() if name not in left}


def test_a_server_that_allows_few_open_files_gives_them_all(firm, ours, theirs, step):
    plant(theirs, files := {f"{number:02}.csv": bytes([number]) for number in range(40)})
    with sftp_server(theirs, handles=3) as connection:
        firm.apply(connections={"vendor": connection})
        assert step(download=DOWN | {"after": "delete"})["detail"] is None
    assert (tree(ours), tree(theirs)) == (files, {})


def test_a_group_that_fails_leaves_no_file_open_on_the_server(theirs):
    plant(theirs, files := {f"{number:02}.csv": b"x" for number in range(32)})
    good = [(name, 1) for name in files]
    with sftp_server(theirs, handles=16) as connection:
        given = connection | {"host": "127.0.0.1", "port": urlsplit(connection["url"]).port, "user": "firm"}
        with closing(Sftp(given)) as server:
            with pytest.raises(FileTrouble):
                list(server.read([*good[:5], ("gone.csv", 1), *good[5:]]))
            assert list(server.read(good)) == [[b"x"]] * 32


def test_a_file_that_cannot_be_read_is_not_left_open_on_the_server(firm, ours, theirs, step):
    def on_read():
        if opened[-1] == "a.csv":
            raise OSError(errno.EIO, "bad disk")

    opened = []
    plant(theirs, {"a.csv": b"1", "b.csv": b"2"})
    with sftp_server(theirs, handles=1, on_open=opened.append, on_read=on_read) as connection:
        firm.apply(connections={"vendor": connection})
        assert step(download=DOWN)["detail"] == "a.csv on the server: bad disk"
    assert tree(ours) == {"b.csv": b"2"}


def test_zips_of_many_files_are_each_read_once(firm, ours, theirs, step):
    plant(theirs, {f"{number}.zip": zipped({f"{number}{one}": b"x" for one in "abcd"}) for number in range(7)})
    with sftp_server(theirs, on_open=(opened := []).append) as connection:
        firm.apply(connections={"vendor": connection})
        step(download=DOWN | {"unzip": True})
    assert (sorted(opened), len(tree(ours))) == (sorted(tree(theirs)), 28)


def test_a_run_stops_at_the_zip_that_makes_max_files(vendor, ours, theirs, step):
    plant(theirs, {f"{number}.zip": zipped({f"{number}a": b"a", f"{number}b": b"b"}) for number in range(4)})
    step(download=DOWN | {"unzip": True, "max_files": 4, "after": "delete"})
    assert (sorted(tree(ours)), sorted(tree(theirs))) == (["0a", "0b", "1a", "1b"], ["2.zip", "3.zip"])


def test_sftp_signs_in_only_to_the_server_whose_key_is_defined(firm, ours, theirs, step):
    plant(theirs, {"a.csv": b"1"})
    own, other = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    with sftp_server(theirs, client_key=own, sign_ins=(sign_ins := [])) as connection:
        for host_key, why in ((None, "has no host_key"), (other.export_public_key().decode(), "is not the one")):
            firm.apply(connections={"vendor": connection | {"host_key": host_key}})
            detail = step(download=DOWN)["detail"]
            assert why in detail
            assert connection["host_key"] in detail
        assert (sign_ins, tree(ours)) == ([], {})
        firm.http.put("secrets/key", json={"value": own.export_private_key().decode()}).raise_for_status()
        firm.apply(connections={"vendor": connection | {"password": None, "private_key": "${secret:key}"}})
        assert (step(download=DOWN)["detail"], tree(ours)) == (None, {"a.csv": b"1"})


def test_ftps_needs_tls_and_a_certificate_that_is_trusted(firm, vendor, ours, theirs, step):
    firm.apply(connections={"vendor": vendor | {"url": vendor["url"].replace("ftp:", "ftps:")}})
    assert "offers no TLS" in step(download=DOWN)["detail"]
    with ftp_server(theirs, "ftps") as connection:
        firm.apply(connections={"vendor": connection | {"ca_file": None}})
        assert "certificate is not trusted" in step(download=DOWN)["detail"]
        firm.apply(connections={"vendor": connection | {"password": "mistyped"}})
        assert 'the connection "vendor" failed: 530' in step(download=DOWN)["detail"]


def test_a_missing_folder_on_the_server_is_an_error_and_no_quiet_poll(vendor, ours, step):
    assert "ouut on the server" in step(download=DOWN | {"files": "ouut/*"})["detail"]


def test_a_bad_zip_is_set_aside_and_the_steps_that_follow_still_get_the_good_files(firm, vendor, ours, theirs):
    good = zipped({"../../up.csv": b"1", "C:\\x\\up.csv": b"2", ".hidden": b"3", "__MACOSX/._up.csv": b""})
    book = zipped({"[Content_Types].xml": b""})
    bad = {
        "cut.zip": good[:-30],
        "large.zip": zipped({"a": bytes(2**20 + 1)}),
        "many.zip": zipped(dict.fromkeys(map(str, range(1001)), b"")),
    }
    plant(theirs, {"good.piz": good, "book.xlsx": book, **bad})
    steps = [
        {"download": DOWN | {"unzip": True, "max_unzipped_mb": 1}, "if_nothing": "stop"},
        {"shell": "echo loading"},
    ]
    detail = firm.run("unzip", {"steps": steps})["detail"]
    assert all(cause in detail for cause in ("is damaged", "more than max_unzipped_mb", "1,001 files"))
    aside = {f"set-aside/{name}": content for name, content in bad.items()}
    assert tree(ours) == {"up.csv": b"1", "up (2).csv": b"2", "hidden": b"3", "book.xlsx": book, **aside}
    assert b"loading" in firm.output(firm.run("unzip", {"steps": steps}))
    assert b"loading" not in firm.output(firm.run("unzip", {"steps": steps}))


def test_an_upload_is_sent_once_and_overwrites_only_when_told(vendor, ours, theirs, step):
    plant(ours, {"a.csv": b"1", "b.csv": b"2"})
    plant(theirs, {"a.csv": b"not yet collected"})
    assert "already has a.csv" in step(upload=UP)["detail"]
    assert tree(theirs) == {"a.csv": b"not yet collected", "b.csv": b"2"}
    (theirs / "b.csv").unlink()
    step(upload=UP | {"if_exists": "replace"})
    assert tree(theirs) == {"a.csv": b"1"}
    assert step(upload=UP)["quiet"]


def test_the_files_of_a_run_can_be_uploaded(firm, vendor, ours, theirs):
    plant(ours, {"a.csv": b"1", "b.txt": b"2"})
    firm.run("send", {"steps": [{"attach": "ours/*"}, {"upload": {"connection": "vendor", "run_files": "*.csv"}}]})
    assert tree(theirs) == {"a.csv": b"1"}


@pytest.mark.parametrize(
    ("definitions", "problem"),
    [
        ({"jobs": {"x": {"steps": [{"run": 'do ftpnauto with "DOWNLOAD","NONE"'}]}}}, 'no transfer is called "NONE"'),
        ({"jobs": {"x": {"steps": [{"run": 'do ftpnauto with "ACME"'}]}}}, 'takes "DOWNLOAD" or "UPLOAD"'),
        ({"jobs": {"x": {"watch": "nowhere/*"}}}, "not inside a named folder"),
        ({"jobs": {"x": {"watch": "ours/*", "machine": "any"}}}, "names one machine"),
        ({"transfers": {"x": {"download": DOWN | {"connection": "nobody"}}}}, 'no connection is called "nobody"'),
        ({"transfers": {"x": {"download": DOWN | {"after": "archive"}}}}, "name the folder under archive"),
        ({"docimports": {"x": {"files": "ours/*", "named": "{account}*"}}}, "where the account ends"),
        ({"connections": {"x": {"url": "sftp://a@127.0.0.1", "private_key": "-----BEGIN"}}}, "kept as a secret"),
    ],
)
def test_a_definition_that_cannot_work_is_refused(firm, ours, definitions, problem):
    with pytest.raises(AssertionError) as refusal:
        firm.apply(**definitions)
    assert problem in str(refusal.value).replace("\\", "")
