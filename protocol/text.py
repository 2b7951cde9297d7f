"""Making foreign text safe to encode and to show."""

import re
import unicodedata

_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_PLAIN = re.compile(r"[^\t\n\x20-\x7e]")
# Letters and marks by category, that draw nothing.
_BLANK = frozenset("\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0")
_HIDDEN_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Co", "Zl", "Zp", "Zs"})


def clean(text: str) -> str:
    """Replace lone surrogates, which no codec will encode."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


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
