import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.post_office import PASSWORD, letter
from tests.support.servers import sql
from tests.support.trees import tree, zipped

VENDOR = "files@vendor.example"
FETCH = {"connection": "box", "to": "ours", "senders": "@vendor.example"}


@pytest.mark.parametrize("scheme", ["imaps", "imap", "pop3s", "pop3"])
def test_the_attachments_of_allowed_senders_are_taken_once(firm, post_office, ours, step, scheme):
    content = f"a,b\r\n.\r\n{scheme}".encode()
    ordinary = letter(
        "Vendor, Inc. <Files@Vendor.example>", **{"../../März.csv": content, "more.piz": zipped({"d/b.csv": b"b"})}
    )
    ordinary.add_attachment(b"logo", "image", "png", filename="logo.png", cid="<logo>", disposition="inline")
    strangers = [f'"{VENDOR}" <x@other.example>', "x@vendor.example.other.example", f"{VENDOR}, x@other.example"]
    post_office.deliver(scheme, ordinary, letter(VENDOR), *(letter(one, **{"x.csv": b"x"}) for one in strangers))
    firm.apply(connections={"box": post_office.connection(scheme, scheme)})
    assert step(fetch_mail=FETCH)["detail"] is None
    assert tree(ours) == {"März.csv": content, "b.csv": b"b"}
    noted = "SELECT sender FROM arrival WHERE digest = $1"
    assert sql(firm.joining["QJS_DATABASE_URL"], noted, hashlib.sha256(content).hexdigest())[0][0] == VENDOR
    (ours / "b.csv").unlink()
    assert step(fetch_mail=FETCH)["quiet"]
    assert post_office.count(scheme) == 5
    assert step(fetch_mail=FETCH | {"after": "delete"})["quiet"]
    assert (post_office.count(scheme), list(tree(ours))) == (4, ["März.csv"])


def test_mail_is_archived_up_to_the_limit_and_a_sender_who_is_allowed_later_is_not_lost(firm, post_office, ours, step):
    forwarded = letter(VENDOR)
    forwarded.add_attachment(letter("x@other.example", **{"1.csv": b"1", "terms.pdf": b"t"}))
    post_office.deliver(
        "limit", letter("x@late.example", **{"3.csv": b"3"}), forwarded, letter(VENDOR, **{"2.CSV": b"2"})
    )
    firm.apply(connections={"box": post_office.connection("limit")})
    settings = FETCH | {"files": "*.csv", "archive": "Taken in"}
    step(fetch_mail=settings | {"max_files": 1})
    assert (tree(ours), post_office.count("limit", which="UNSEEN")) == ({"1.csv": b"1"}, 2)
    step(fetch_mail=settings | {"senders": [VENDOR, "x@late.example"]})
    assert (len(tree(ours)), post_office.count("limit"), post_office.count("limit", "Taken in")) == (3, 0, 3)


def test_a_mail_that_is_too_large_or_cut_short_is_reported_once_and_blocks_no_other(firm, post_office, ours, step):
    cut = bytes(letter(VENDOR, **{"cut.csv": bytes(1000)}))[:-300]
    post_office.deliver("bad", b"From: " + b"(" * 5000 + b"\r\n\r\nhello\r\n")
    post_office.deliver("bad", letter(VENDOR, large=bytes(2**20)), cut, letter(VENDOR, **{"a.csv": b"a"}))
    firm.apply(connections={"box": post_office.connection("bad")})
    settings = FETCH | {"max_mail_mb": 1, "after": "delete"}
    detail = step(fetch_mail=settings)["detail"]
    assert "larger than max_mail_mb" in detail
    assert "cut short" in detail
    assert (step(fetch_mail=settings)["detail"], tree(ours), post_office.count("bad")) == (None, {"a.csv": b"a"}, 3)


@pytest.mark.parametrize("scheme", ["imap", "pop3s"])
def test_a_mailbox_needs_a_trusted_certificate_and_opens_with_oauth(firm, post_office, ours, step, scheme):
    class Tokens(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"access_token": PASSWORD}).encode())

    post_office.deliver(user := f"oauth-{scheme}", letter(VENDOR, **{"a.csv": b"a"}))
    firm.apply(connections={"box": post_office.connection(user, scheme) | {"ca_file": None}})
    assert "certificate is not trusted" in step(fetch_mail=FETCH)["detail"]
    with HTTPServer(("127.0.0.1", 0), Tokens) as tokens:
        threading.Thread(target=tokens.handle_request, daemon=True).start()
        oauth = {"client_id": "qjs", "token_url": f"http://127.0.0.1:{tokens.server_port}"}
        firm.apply(connections={"box": post_office.connection(user, scheme) | {"password": None, "oauth": oauth}})
        assert (step(fetch_mail=FETCH)["detail"], tree(ours)) == (None, {"a.csv": b"a"})
