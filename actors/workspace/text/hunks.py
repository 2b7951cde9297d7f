"""Two versions of a text file, compared: hunks for a reviewer and a unified diff for a model."""

from collections.abc import Collection, Iterator

from stagedoor.actors.change import Content
from stagedoor.actors.workspace.refusals import shown
from stagedoor.actors.workspace.text.encoding import UTF_8, Encoding, sniff
from stagedoor.actors.workspace.text.spans import Span, changed_spans, count_lines
from stagedoor.protocol.shapes import Hunk

CONTEXT_LINES = 3
_CUT_NOTICE = "[The diff is cut here.]\n"


class Side:
    """A version of a file. `raw` has a character for each byte (or wide character), without the BOM.

    Diffs and merges work on `raw`, so no guess at an encoding can change a byte.
    """

    __slots__ = ("data", "encoding", "raw")

    def __init__(self, data: bytes, encoding: Encoding) -> None:
        self.data = data
        self.encoding = encoding
        self.raw = encoding.decode(data) if encoding.wide else data[len(encoding.bom) :].decode("latin-1")

    @staticmethod
    def of(content: Content | None) -> "Side | None":
        """None for a binary file or a link. No file is an empty text."""
        if content is None:
            return Side(b"", UTF_8)
        encoding = None if content.link else sniff(content.data)
        return None if encoding is None else Side(content.data, encoding)

    def mixes_with(self, other: "Side") -> bool:
        """Whether lines of both can stand in one file."""
        mine, theirs = self.encoding, other.encoding
        if mine.bom != theirs.bom or mine.wide or theirs.wide:
            return mine == theirs
        return (mine == UTF_8) == (theirs == UTF_8) or self.raw.isascii() or other.raw.isascii()

    def to_bytes(self, raw: str) -> bytes:
        return self.encoding.encode(raw) if self.encoding.wide else self.encoding.bom + raw.encode("latin-1")

    def show(self, start: int = 0, end: int | None = None) -> str:
        raw = self.raw[start:end]
        return raw if raw.isascii() else self.encoding.show(self.to_bytes(raw))


class Comparison:
    def __init__(self, old: Side, new: Side) -> None:
        self.old = old
        self.new = new
        self.recoded = not old.mixes_with(new)
        if self.recoded:
            self.spans = [Span(0, len(old.raw), 0, len(new.raw))]
        else:
            self.spans = changed_spans(old.raw, new.raw)
            if UTF_8 not in (old.encoding, new.encoding) and not old.raw.isascii():
                new.encoding = old.encoding  # one guess for both sides

    @staticmethod
    def of(before: Content | None, after: Content | None) -> "Comparison | None":
        """None unless both are text."""
        old, new = Side.of(before), Side.of(after)
        return Comparison(old, new) if old and new else None

    @property
    def encoding(self) -> Encoding:
        """The encoding for a text that takes the place of the new side."""
        if self.recoded or (self.old.raw.isascii() and not self.new.raw.isascii()):
            return self.new.encoding
        return self.old.encoding

    @property
    def added(self) -> int:
        return sum(count_lines(self.new.raw, span.new_start, span.new_end) for span in self.spans)

    @property
    def removed(self) -> int:
        return sum(count_lines(self.old.raw, span.old_start, span.old_end) for span in self.spans)

    def keep(self, indexes: Collection[int]) -> bytes:
        """The old side with just these hunks applied."""
        if len(indexes) == len(self.spans):
            return self.new.data
        parts = []
        at = 0
        for index in sorted(indexes):
            span = self.spans[index]
            parts += [self.old.raw[at : span.old_start], self.new.raw[span.new_start : span.new_end]]
            at = span.old_end
        return self.old.to_bytes("".join(parts) + self.old.raw[at:])

    def hunks(self) -> Iterator[Hunk]:
        old, new = self.old, self.new
        old_line = new_line = 1
        floor = 0
        for index, (old_start, old_end, new_start, new_end) in enumerate(self.spans):
            ceiling = self.spans[index + 1].old_start if index + 1 < len(self.spans) else len(old.raw)
            unchanged = old.raw.count("\n", floor, old_start)
            hunk = Hunk(
                index=index,
                old_start=old_line + unchanged,
                old_count=count_lines(old.raw, old_start, old_end),
                new_start=new_line + unchanged,
                new_count=count_lines(new.raw, new_start, new_end),
                old_text=old.show(old_start, old_end),
                new_text=new.show(new_start, new_end),
                before=old.show(_lines_back(old.raw, old_start, floor), old_start),
                after=old.show(old_end, _lines_on(old.raw, old_end, ceiling)),
            )
            yield hunk
            old_line, new_line = hunk.old_start + hunk.old_count, hunk.new_start + hunk.new_count
            floor = old_end

    def first_hunks(self, max_bytes: int) -> list[Hunk]:
        kept = []
        for hunk in self.hunks():
            texts = (hunk.old_text, hunk.new_text, hunk.before, hunk.after)
            max_bytes -= 100 + sum(len(text) if text.isascii() else len(text.encode()) for text in texts)
            if max_bytes < 0:
                break
            kept.append(hunk)
        return kept

    def unified(self, old_path: str | None, new_path: str | None, max_bytes: int) -> str:
        """A unified diff, cut at a line's end to fit `max_bytes`. A path of None is no file."""
        if not self.spans:
            return ""
        text = _names(old_path, new_path)
        group: list[Hunk] = []
        body = ""
        for hunk in self.hunks():
            if len(text) + len(body) > max_bytes:
                break
            gap = hunk.old_start - group[-1].old_start - group[-1].old_count if group else 0
            if gap > 2 * CONTEXT_LINES:
                text += _header(group) + body + _marked(" ", group[-1].after, max_bytes)
                group, body = [], ""
            if group:
                start, end = self.spans[hunk.index - 1].old_end, self.spans[hunk.index].old_start
                body += _marked(" ", self.old.show(start, end), max_bytes)
            else:
                body += _marked(" ", hunk.before, max_bytes)
            body += _marked("-", hunk.old_text, max_bytes) + _marked("+", hunk.new_text, max_bytes)
            group.append(hunk)
        if group:
            text += _header(group) + body + _marked(" ", group[-1].after, max_bytes)
        return _cut(text, max_bytes)


def unified_new(path: str, hunk: Hunk, max_bytes: int) -> str:
    """`Comparison.unified` of a new file, from its one hunk."""
    return _cut(_names(None, path) + _header([hunk]) + _marked("+", hunk.new_text, max_bytes), max_bytes)


def _names(old_path: str | None, new_path: str | None) -> str:
    old_name = "/dev/null" if old_path is None else "a/" + shown(old_path)
    new_name = "/dev/null" if new_path is None else "b/" + shown(new_path)
    return f"--- {old_name}\n+++ {new_name}\n"


def _cut(text: str, max_bytes: int) -> str:
    data = text.encode()
    if len(data) <= max_bytes:
        return text
    data = data[: max(max_bytes - len(_CUT_NOTICE), 0)]
    return (data[: data.rfind(b"\n") + 1].decode() + _CUT_NOTICE)[:max_bytes]


def _lines_back(raw: str, at: int, floor: int) -> int:
    for _ in range(CONTEXT_LINES):
        if at > floor:
            at = raw.rfind("\n", floor, at - 1) + 1 or floor
    return at


def _lines_on(raw: str, at: int, ceiling: int) -> int:
    for _ in range(CONTEXT_LINES):
        at = raw.find("\n", at, ceiling) + 1 or ceiling
    return at


def _marked(mark: str, text: str, max_chars: int) -> str:
    if not text:
        return ""
    text = text[: max_chars + 1]
    if text.endswith("\n"):
        return mark + text[:-1].replace("\n", "\n" + mark) + "\n"
    return mark + text.replace("\n", "\n" + mark) + "\n\\ No newline at end of file\n"


def _header(group: list[Hunk]) -> str:
    first, last = group[0], group[-1]
    lead, trail = first.before.count("\n"), count_lines(last.after, 0, len(last.after))

    def extent(start: int, end: int) -> str:
        count = end - start + lead + trail
        return f"{start - lead - (count == 0)},{count}"

    old = extent(first.old_start, last.old_start + last.old_count)
    new = extent(first.new_start, last.new_start + last.new_count)
    return f"@@ -{old} +{new} @@\n"
