from hypothesis import given
from hypothesis import strategies as st

from qjs_contracts.masking import Masker


@given(st.lists(st.text("ab", min_size=1, max_size=4), min_size=1, max_size=3), st.lists(st.text("abc", max_size=6)))
def test_a_stream_is_masked_as_its_whole_would_be_however_it_is_split(secrets, pieces):
    masker = Masker(secrets)
    streamed = b"".join(masker.feed(piece.encode()) for piece in pieces) + masker.flush()
    assert streamed.decode() == masker.text("".join(pieces))
    assert not any(secret in streamed.decode() for secret in secrets)


def test_output_that_cannot_begin_a_secret_is_not_held_back():
    assert Masker(["hunter2"]).feed(b"working...") == b"working..."


def test_a_secret_is_masked_in_a_url_and_line_by_line():
    masker = Masker(["p@ss word", "first long line\nsecond long line"])
    assert masker.text("//app:p%40ss%20word@db, second long line") == "//app:***@db, ***"
