"""Keeping an API key out of whatever a provider or an agent sends back."""

import re
from collections.abc import Iterable

MARK = "[API key]"
# A shorter one is a placeholder such as "ollama", which an answer may well use as a word.
MIN_KEY_CHARS = 12

_MASKED_KEY = re.compile(r"\bsk-[\w*.-]{8,}")


def redact_error(text: str, key: str) -> str:
    return _MASKED_KEY.sub(MARK, text.replace(key, MARK) if len(key) > 3 else text)


class Redactor:
    """For one stream of text. It holds back an end that could be the start of a key."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._keys = [key for key in keys if len(key) >= MIN_KEY_CHARS]
        self._held = ""

    def whole(self, text: str) -> str:
        for key in self._keys:
            text = text.replace(key, MARK)
        return text

    def feed(self, piece: str) -> str:
        if not self._keys:
            return piece
        text = self.whole(self._held + piece)
        cut = min(_start_of(key, text) for key in self._keys)
        self._held = text[cut:]
        return text[:cut]

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held


def _start_of(key: str, text: str) -> int:
    """Where the end of `text` begins to spell `key`; or else its length."""
    start = text.find(key[0], max(0, len(text) - len(key)))
    while start >= 0 and not key.startswith(text[start:]):
        start = text.find(key[0], start + 1)
    return len(text) if start < 0 else start
