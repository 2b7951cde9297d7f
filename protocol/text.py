"""Making foreign text safe to encode and to show."""

import json
import re
import unicodedata

_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_PLAIN = re.compile(r"[^\t\n\x20-\x7e]")
# Letters and marks by category, that draw nothing.
_BLANK = frozenset("\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0")
_HIDDEN_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Co", "Zl", "Zp", "Zs"})
_LOOKALIKES = {
    **dict.fromkeys("\u2018\u2019\u201a\u2032", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u2033", '"'),
    **dict.fromkeys("\u2010\u2011\u2013\u2014\u2212", "-"),
    **dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u202f\u3000", " "),
}


def clean(text: str) -> str:
    """Replace lone surrogates, which no codec will encode."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def clean_json(data: bytes) -> str:
    """JSON that msgspec takes, from JSON with lone surrogates, broken UTF-8 or bare control characters.

    Raises `ValueError` or `RecursionError`.
    """
    return clean(json.dumps(json.loads(data.decode(errors="replace"), strict=False), ensure_ascii=False))


def plain(text: str) -> str:
    """With each typographic quote, dash and space as the one ASCII character that it passes for."""
    for char, replacement in _LOOKALIKES.items():
        text = text.replace(char, replacement)
    return text


def shorten(text: str, max_chars: int) -> str:
    return text if len(text) <= max_chars else text[: max_chars - 1] + "…"


def is_hidden(char: str) -> bool:
    """Whether a character draws nothing, passes for a space, moves the cursor or turns the text around."""
    if char in " \t\n":
        return False
    selector = "\ufe00" <= char <= "\ufe0d" or "\U000e0100" <= char <= "\U000e01ef"
    return selector or char in _BLANK or unicodedata.category(char) in _HIDDEN_CATEGORIES


def visible(text: str) -> str:
    """Spell out each hidden character, as in `<U+202E>`. Tabs and newlines stay."""
    return _NOT_PLAIN.sub(lambda m: f"<U+{ord(m[0]):04X}>" if is_hidden(m[0]) else m[0], text)
