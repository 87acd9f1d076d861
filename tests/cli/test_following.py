"""`qjs events --follow`."""

import json

from qjs_cli.commands import journal


def test_it_prints_an_event_that_had_yet_to_commit_when_it_began(monkeypatch, capsys):
    def get(path, after=None, **_):
        return [{"id": number} for number in ((7, 9) if after is None else (6, 7, 8, 9)) if number > (after or 0)]

    monkeypatch.setattr(journal, "get", get)
    monkeypatch.setattr(journal, "polls", lambda ask, pause: (ask() for _ in range(2)))
    journal.events(follow=True, as_json=True)
    assert [json.loads(line)["id"] for line in capsys.readouterr().out.splitlines()] == [7, 8, 9]
