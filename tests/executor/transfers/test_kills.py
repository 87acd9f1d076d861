"""Each step is killed at every point where it changes something, and is then run again."""

import asyncio
import importlib
import os
import signal
import socket
import sys
import time
import traceback
from itertools import count
from types import SimpleNamespace

import pytest

from qjs_contracts.steps.kinds import step_of
from qjs_executor.site import Site
from qjs_executor.transfers import landing
from qjs_executor.transfers.route import Route
from qjs_executor.wire import Unpacker, pack
from qjs_infra.calls.caller import carry_out
from qjs_infra.database import Database
from qjs_infra.vault import Vault
from tests.support.file_servers import ftp_server, sftp_server
from tests.support.post_office import letter
from tests.support.servers import sql
from tests.support.trees import plant, tree, zipped

CHANGES = ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "qjs.call")
COMMANDS = ("STOR", "RNTO", "DELE", "SIZE")


def be_the_step(kind, settings, run, link, scratch, fatal):
    points = count(1)

    def watch(event, arguments):
        is_point = event in CHANGES or (event == "ftplib.sendcmd" and arguments[1].startswith(COMMANDS))
        if is_point and next(points) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    class Mortal(Site):
        def call(self, name, /, **arguments):
            result = super().call(name, **arguments)
            if name in ("transfers.take", "transfers.file_document", "arrivals.note"):
                sys.audit("qjs.call")
            return result

        def say(self, line):
            sys.audit("qjs.call")

    assignment = {"name": "killed", "request": None, "run": run, "clock_offset": time.time() - time.monotonic()}
    workplace = SimpleNamespace(assignment=assignment, job={}, step_number=1, params={}, fill=str, value=None)
    try:
        sys.addaudithook(watch)
        sys.modules[f"qjs_executor.steps.{kind}"].run(settings, Mortal(workplace, link, scratch))
        os._exit(0)
    finally:
        traceback.print_exc()
        os._exit(1)


@pytest.fixture
def attempt(firm, tmp_path):
    """Runs a step in a fork, for a run that stands by, and kills it at the given point. Returns whether it got through."""
    url, vault = firm.joining["QJS_DATABASE_URL"], Vault(firm.joining["QJS_SECRET_KEY"])
    engine, loop, standing_by = Database(url, "tests").engine(), asyncio.new_event_loop(), []

    def attempt(kind, settings, fatal=0):
        if not standing_by:
            firm.apply({tmp_path.name: {"steps": [{"command": ["sleep", "600"]}, {kind: settings}]}})
            run = firm.wait_for(firm.request(tmp_path.name), "RUNNING")["id"]
            standing_by.extend([run, sql(url, "SELECT executor_id FROM run WHERE id = $1", run)[0][0]])
        run, executor = standing_by
        importlib.import_module(f"qjs_executor.steps.{kind}")
        (ours, its), unpacker = socket.socketpair(), Unpacker()
        if not (pid := os.fork()):
            be_the_step(kind, step_of({kind: settings}).in_full()[kind], run, its, tmp_path, fatal)
        its.close()
        with ours:
            while data := ours.recv(1 << 20):
                for call in unpacker.feed(data):
                    answer = carry_out(engine, vault, executor, run, 1, call["call"], call["arguments"])
                    ours.sendall(pack(loop.run_until_complete(answer)))
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert code in (0, -signal.SIGKILL)
        return code == 0

    yield attempt
    loop.run_until_complete(engine.dispose())
    loop.close()
    firm.post(f"runs/{standing_by[0]}/terminate")


def collect(folder):
    """As whoever waits for the files does: takes away what is visible."""
    visible = [path for path in folder.iterdir() if not path.name.startswith(".")]
    taken = [path.read_bytes() for path in visible]
    for path in visible:
        path.unlink()
    return taken


def killed_at_each_point(attempt, kind, settings, give, target, letters="ab"):
    for point in count(1):
        contents = [f"{point}{letter}".encode() for letter in letters]
        give({f"{letter}.csv": content for letter, content in zip(letters, contents, strict=True)})
        survived, taken = attempt(kind, settings, point), collect(target)
        assert attempt(kind, settings)
        assert (sorted(taken + collect(target)), list(target.iterdir())) == (contents, []), f"point {point}"
        if survived:
            assert point > 8
            return


def test_a_killed_download_loses_and_doubles_nothing(firm, attempt, ours, theirs):
    def give(files):
        """The first goes by itself, and the other two originals as a group."""
        plant(theirs, {"a.csv": files.pop("a.csv"), "b.csv": files.pop("b.csv"), "x.zip": zipped(files)})

    settings = {"connection": "vendor", "to": "ours", "settle": "0s", "unzip": True, "after": "delete"}
    with ftp_server(theirs) as connection:
        firm.apply(connections={"vendor": connection})
        killed_at_each_point(attempt, "download", settings, give, ours, "abcd")
    assert tree(theirs) == {}


def test_small_files_share_their_commits_and_are_on_the_disk_before_them(firm, attempt, ours, theirs, monkeypatch):
    synced, take_all, commits = set(), Route.take_all, ours.parent / "commits"

    def noting(route, claims):
        with commits.open("a") as file:
            print(len(claims), len({ours, *ours.glob(".*"), *ours.glob(".*/**/*")} - synced), file=file)
        synced.clear()
        return take_all(route, claims)

    monkeypatch.setattr(landing, "sync_to_disk", synced.add)
    monkeypatch.setattr(Route, "take_all", noting)
    plant(theirs, files := {f"{number}.csv": str(number).encode() for number in range(31)})
    with sftp_server(theirs) as connection:
        firm.apply(connections={"vendor": connection})
        assert attempt("download", {"connection": "vendor", "to": "ours", "settle": "0s", "after": "delete"})
    assert (tree(ours), tree(theirs)) == (files, {})
    assert commits.read_text().splitlines() == ["1 0", "2 0", "4 0", "8 0", "16 0"]


def test_a_killed_upload_loses_and_doubles_nothing(firm, attempt, ours, theirs):
    settings = {"connection": "vendor", "files": "ours/*", "settle": "0s", "after": "delete"}
    with ftp_server(theirs) as connection:
        firm.apply(connections={"vendor": connection})
        killed_at_each_point(attempt, "upload", settings, lambda files: plant(ours, files), theirs)
    assert tree(ours) == {}


def test_a_killed_fetch_of_mail_loses_and_doubles_nothing(firm, attempt, post_office, ours):
    def give(files):
        post_office.deliver("killed", letter("files@vendor.example", **files))

    firm.apply(connections={"box": post_office.connection("killed")})
    killed_at_each_point(
        attempt, "fetch_mail", {"connection": "box", "to": "ours", "senders": ["*"], "after": "delete"}, give, ours
    )
    assert post_office.count("killed") == 0


def test_a_killed_docimport_files_and_notes_each_document_once(firm, attempt, books, ours):
    firm.apply(docimports={"killed": {"files": "ours/*", "settle": "0s"}})
    for point in count(1):
        plant(ours, {"000020 suit.pdf": str(point).encode()})
        survived = attempt("docimport", "killed", point)
        assert attempt("docimport", "killed")
        filed = sql(firm.joining["QJS_DATABASE_URL"], "SELECT count(*) FROM file WHERE record_id = '000020'")[0][0]
        assert (filed, books.value("SELECT count(*) FROM dnote WHERE ourfile = '000020'"), len(tree(ours))) == (
            point,
        ) * 3
        if survived:
            break
    assert point > 3
