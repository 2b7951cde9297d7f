"""Keeping an API key out of whatever a provider sends back."""

import re

MARK = "[API key]"
# A shorter one is a placeholder such as "ollama", which an answer may well use as a word.
MIN_STREAMED_KEY_CHARS = 12

_MASKED_KEY = re.compile(r"\bsk-[\w*.-]{8,}")


def redact_error(text: str, key: str) -> str:
    return _MASKED_KEY.sub(MARK, text.replace(key, MARK) if len(key) > 3 else text)


class Redactor:
    """For one stream of text. It holds back an end that could be the start of the key."""

    def __init__(self, key: str) -> None:
        self._key = key if len(key) >= MIN_STREAMED_KEY_CHARS else ""
        self._held = ""

    def whole(self, text: str) -> str:
        return text.replace(self._key, MARK) if self._key else text

    def feed(self, piece: str) -> str:
        if not self._key:
            return piece
        text = self.whole(self._held + piece)
        start = text.find(self._key[0], max(0, len(text) - len(self._key)))
        while start >= 0 and not self._key.startswith(text[start:]):
            start = text.find(self._key[0], start + 1)
        cut = len(text) if start < 0 else start
        self._held = text[cut:]
        return text[:cut]

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held
