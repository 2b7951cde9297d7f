"""Finding the absolute paths that a terminal pastes when a file is dropped on it."""

import os
import re
from collections.abc import Callable, Iterator
from urllib.parse import unquote

MAX_PATH_CHARS = 4096
MAX_STARTS = 2000  # places in one message at which a path is looked for
MAX_SPACED_ENDS = 4  # file extensions tried as the end of one path with bare spaces

_QUOTES = {"'": "'", '"': '"', "`": "`", "<": ">", "“": "”", "‘": "’"}
_START = re.compile(r"""(?<![^\s'"`<(\[“‘])(?:file:(?://(?:localhost)?)?)?/(?=[^\s/])""")
# ASCII, since the narrow space in a macOS screenshot's name is not escaped by terminals.
_WORD = re.compile(r"(?:\\.|\S)++", re.ASCII)
_EXTENSION = re.compile(r"\.(?:png|jpe?g|gif|webp|pdf)(?![\w/-]|\.\w)", re.IGNORECASE)
_QUOTED_QUOTE = re.compile(r"""'\\''|'"'"'""")
_SINGLE_QUOTED = re.compile(rf"(?:{_QUOTED_QUOTE.pattern}|[^'])*+(?=')")
_ESCAPE = re.compile(r"\\(.)")
_SPACE_BEFORE_NOON = re.compile(r"(?<=\d) (?=[AP]M\b)")

Span = tuple[int, int]


def may_hold_path(text: str) -> bool:
    """Does no I/O."""
    return "/" in text and _START.search(text) is not None


def find_paths(text: str, wanted: Callable[[str], bool]) -> Iterator[tuple[str, Span]]:
    """Each pasted path that `wanted` accepts, with its span, quotes included."""
    position = 0
    for _ in range(MAX_STARTS):
        start = _START.search(text, position)
        if start is None:
            return
        position = start.end()
        for path, span in _readings(text, start.start(), start.end() - 1):
            if wanted(path):
                yield path, span
                position = span[1]
                break


def _readings(text: str, start: int, slash: int) -> Iterator[tuple[str, Span]]:
    """What may be meant by the text from `start`, whose path begins at `slash`."""
    line = text[slash : slash + MAX_PATH_CHARS].partition("\n")[0]
    ends: list[tuple[int, bool]] = []
    opening = text[start - 1] if start else ""
    if opening == "'" and (quoted := _SINGLE_QUOTED.match(line)):
        ends.append((quoted.end(), True))
    elif opening in _QUOTES and _QUOTES[opening] in line:
        ends.append((line.index(_QUOTES[opening]), True))
    for _, extension in zip(range(MAX_SPACED_ENDS), _EXTENSION.finditer(line), strict=False):
        ends.append((extension.end(), False))
    if word := _WORD.match(line):
        ends += [(word.end(), False), (len(word[0].rstrip(".,;:!?)]")), False)]

    for end, in_quotes in dict.fromkeys(ends):
        span = (start - 1, slash + end + 1) if in_quotes else (start, slash + end)
        for path in _spellings(line[:end], is_url=start != slash):
            yield path, span


def _spellings(written: str, *, is_url: bool) -> list[str]:
    paths = [written, _QUOTED_QUOTE.sub("'", written), _ESCAPE.sub(r"\1", written)]
    if is_url:
        paths.insert(0, unquote(written, errors="surrogateescape"))
    # Some clipboards turn a screenshot's narrow space into a plain one.
    paths += [_SPACE_BEFORE_NOON.sub("\u202f", path) for path in paths if "M." in path or "M " in path]
    return [path for path in dict.fromkeys(paths) if os.path.isabs(path)]
