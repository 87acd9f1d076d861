"""Keeping the values of secrets out of what people read."""

import re
from collections.abc import Iterable
from urllib.parse import quote

MASK = b"***"
_SHORTEST_LINE = 8  # of a secret with several lines; shorter ones, such as a lone brace, are not secret by themselves


class Masker:
    """Masks a stream, however its secrets are split across the pieces."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._forms: list[bytes] = []
        self._pattern: re.Pattern[bytes] | None = None
        self._held = b""
        if secrets:
            self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        forms = set(self._forms)
        for secret in secrets:
            lines = (line.strip() for line in secret.splitlines())
            spellings = [secret, quote(secret, safe=""), *(line for line in lines if len(line) >= _SHORTEST_LINE)]
            forms.update(spelling.encode() for spelling in spellings if spelling)
        self._forms = sorted(forms, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._forms))) if forms else None

    def text(self, text: str) -> str:
        return self._pattern.sub(MASK, text.encode(errors="replace")).decode() if self._pattern else text

    def feed(self, piece: bytes) -> bytes:
        """What can be shown so far. An ending that may be the start of a secret is kept for the next piece."""
        if not self._pattern:
            return piece
        data = self._held + piece
        shown, done, open_from = [], 0, self._open_ending(data, 0)
        for found in self._pattern.finditer(data):
            if found.start() >= open_from:
                break
            shown += [data[done : found.start()], MASK]
            done = found.end()
            if done > open_from:
                open_from = self._open_ending(data, done)
        self._held = data[open_from:]
        return b"".join([*shown, data[done:open_from]])

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return self._pattern.sub(MASK, held) if self._pattern else held

    def _open_ending(self, data: bytes, earliest: int) -> int:
        for start in range(max(earliest, len(data) - len(self._forms[0]) + 1), len(data)):
            ending = data[start:]
            if any(len(form) > len(ending) and form.startswith(ending) for form in self._forms):
                return start
        return len(data)
