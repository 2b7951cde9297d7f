"""Which lines differ between two texts.

libgit2 holds the GIL, and is slow on large unrelated inputs. So it sees only small windows, and the work is
bounded by counts, never by time: the same texts always give the same spans, and hunk indexes stay valid.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate
from typing import AnyStr, NamedTuple

WINDOW_LINES = 1500
BUDGET_LINES = 300_000  # given to libgit2 for one diff
MAX_LINES = 500_000
MAX_SPANS = 20_000
_CHUNK_CHARS = 128 * 1024


class Span(NamedTuple):
    """`old[old_start:old_end]` becomes `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def split_lines(text: str, separator: str = "\n") -> list[str]:
    """Lines with their endings. `str.splitlines` would also split at form feeds and the like."""
    lines: list[str] = []
    start = 0
    while start < len(text):  # in chunks, to let other threads run
        end = text.find(separator, start + _CHUNK_CHARS) + 1 or len(text)
        *whole, rest = text[start:end].split(separator)
        lines += [line + separator for line in whole]
        if rest:
            lines.append(rest)
        start = end
    return lines


def count_lines(text: str, start: int, end: int) -> int:
    return text.count("\n", start, end) + (text[end - 1] != "\n") if end > start else 0


def common_ends(old: AnyStr, new: AnyStr) -> tuple[int, int]:
    """The lengths of the common prefix, and of the common suffix of what remains."""
    low, high = 0, min(len(old), len(new))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if old[low:middle] == new[low:middle] else (low, middle - 1)
    prefix = low
    low, high = 0, min(len(old), len(new)) - prefix
    while low < high:
        middle = (low + high + 1) // 2
        same = old[len(old) - middle : len(old) - low] == new[len(new) - middle : len(new) - low]
        low, high = (middle, high) if same else (low, middle - 1)
    return prefix, low


def changed_spans(old: str, new: str) -> list[Span]:
    """The maximal runs of changed lines, as offsets of characters."""
    if old == new:
        return []
    if not old or not new:
        return [Span(0, len(old), 0, len(new))]
    prefix, suffix = common_ends(old, new)
    start = old.rfind("\n", 0, prefix) + 1
    old_end = old.find("\n", len(old) - suffix) + 1 or len(old)
    new_end = old_end + len(new) - len(old)
    if max(old.count("\n", start, old_end), new.count("\n", start, new_end)) > MAX_LINES:
        return [Span(start, old_end, start, new_end)]
    old_lines, new_lines = split_lines(old[start:old_end]), split_lines(new[start:new_end])
    old_at = list(accumulate(map(len, old_lines), initial=start))
    new_at = list(accumulate(map(len, new_lines), initial=start))
    return [
        Span(old_at[a], old_at[b], new_at[c], new_at[d]) for a, b, c, d in changed_lines(old_lines, new_lines)
    ]


def changed_lines(old: list[str], new: list[str]) -> list[Span]:
    """The maximal runs of changed lines, as indexes of lines."""
    spans: list[Span] = []
    for span in _Differ(old, new).run():
        if spans and (spans[-1].old_end == span.old_start or len(spans) == MAX_SPANS):
            spans[-1] = Span(spans[-1].old_start, span.old_end, spans[-1].new_start, span.new_end)
        else:
            spans.append(span)
    return spans


class _Differ:
    def __init__(self, old: list[str], new: list[str]) -> None:
        self._old = old
        self._new = new
        self._budget = BUDGET_LINES

    def run(self) -> Iterator[Span]:
        i = j = 0
        if max(len(self._old), len(self._new)) > WINDOW_LINES:
            for old_anchor, new_anchor in _anchors(self._old, self._new):
                if (i, j) != (old_anchor, new_anchor):
                    yield from self._between(i, old_anchor, j, new_anchor)
                i, j = old_anchor + 1, new_anchor + 1
        yield from self._between(i, len(self._old), j, len(self._new))

    def _between(self, i: int, old_end: int, j: int, new_end: int) -> Iterator[Span]:
        old, new = self._old, self._new
        while i < old_end and j < new_end and old[old_end - 1] == new[new_end - 1]:
            old_end, new_end = old_end - 1, new_end - 1
        while True:
            while i < old_end and j < new_end and old[i] == new[j]:
                i, j = i + 1, j + 1
            if i == old_end and j == new_end:
                return
            if i == old_end or j == new_end or self._budget <= 0:
                yield Span(i, old_end, j, new_end)
                return
            old_stop, new_stop = min(old_end, i + WINDOW_LINES), min(new_end, j + WINDOW_LINES)
            spans = self._window(old[i:old_stop], new[j:new_stop])
            if (old_stop, new_stop) != (old_end, new_end):
                # Near the window's far edge, lines differ only because their partners lie beyond it.
                spans = spans[:1] + [s for s in spans[1:] if max(s.old_end, s.new_end) < WINDOW_LINES // 2]
            for a, b, c, d in spans:
                yield Span(i + a, i + b, j + c, j + d)
            i, j = i + spans[-1].old_end, j + spans[-1].new_end

    def _window(self, old: list[str], new: list[str]) -> list[Span]:
        if set(old).isdisjoint(new):
            return [Span(0, len(old), 0, len(new))]
        import pygit2

        self._budget -= len(old) + len(new)
        # Numbers stand for the lines, so that their length and their bytes do not matter.
        numbers = {line: b"%d\n" % number for number, line in enumerate(dict.fromkeys(old + new))}
        old_data, new_data = (b"".join([numbers[line] for line in side]) for side in (old, new))
        spans = []
        for hunk in pygit2.Patch.create_from(old_data, new_data, context_lines=0).hunks:
            a, c = hunk.old_start - bool(hunk.old_lines), hunk.new_start - bool(hunk.new_lines)
            spans.append(Span(a, a + hunk.old_lines, c, c + hunk.new_lines))
        return spans


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The longest ordered series of lines that occur exactly once on each side."""
    in_old, in_new = _positions(old), _positions(new)
    pairs = [(i, j) for line, i in in_old.items() if i >= 0 and (j := in_new.get(line, -1)) >= 0]
    ends: list[int] = []  # for each length, the lowest line of `new` at which a series ends
    lengths = []
    for _, j in pairs:
        length = bisect_left(ends, j)
        ends[length : length + 1] = [j]
        lengths.append(length)
    series = []
    wanted = len(ends) - 1
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == wanted:
            series.append(pair)
            wanted -= 1
    return series[::-1]


def _positions(lines: list[str]) -> dict[str, int]:
    positions: dict[str, int] = {}
    for index, line in enumerate(lines):
        positions[line] = -1 if line in positions else index
    return positions
