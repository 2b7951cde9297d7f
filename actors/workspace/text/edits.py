"""Putting new text into a file, in the file's own encoding and line endings."""

import difflib
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from itertools import islice, pairwise

from stagedoor.actors.workspace.changes import Refusal
from stagedoor.actors.workspace.refusals import shown, too_large
from stagedoor.actors.workspace.text.encoding import UTF_8, Encoding, as_seen, declared
from stagedoor.actors.workspace.text.spans import MAX_LINES, changed_lines, common_ends, split_lines
from stagedoor.protocol.text import clean, plain
from stagedoor.protocol.tools import Edit

LISTED_MATCHES = 5
HINT_LINES = 10_000  # how far the nearest line is looked for
HINT_CHARS = 200
LOOSE_CHARS = 10_000  # the longest old_text for which a near miss is forgiven
LOOSE_SECONDS = 1

_LINE_END = r"(?<![ \t])[ \t]*+\n"
_TOKEN = re.compile(rf"{_LINE_END}|[\w\u0300-\u036f]+|.", re.DOTALL)


def line_separator(text: str) -> str:
    """A lone CR ends a line only in a file that has no LF at all."""
    return "\r" if "\r" in text and "\n" not in text else "\n"


def with_lf(text: str) -> str:
    return text.replace("\r" if line_separator(text) == "\r" else "\r\n", "\n")


def replace_text(path: str, old: str, text: str, encoding: Encoding, max_bytes: int) -> bytes:
    """The bytes of a file that held `old` and is to hold `text`. A text with a CR in it keeps its endings."""
    if len(text) > max_bytes + 1:
        raise too_large(path, len(text), max_bytes, "Split it into smaller files.")
    text = clean(text.removeprefix("\ufeff") if encoding.bom else text)
    return _encode(
        path, old, _carry_over(old, text, None if "\r" in text else _ending(old)), encoding, max_bytes
    )


def apply_edits(path: str, old: str, edits: Sequence[Edit], encoding: Encoding, max_bytes: int) -> bytes:
    finder = _Finder(path, old)
    places = sorted(
        (*finder.find(edit.old_text, _name(n, edits)), n, edit.new_text)
        for n, edit in enumerate(map(finder.respelled, edits))
    )
    for (_, end, _, one, _), (start, _, _, other, _) in pairwise(places):
        if start < end:
            first, second = sorted((one + 1, other + 1))
            text = (
                f"Edits {first} and {second} overlap in {shown(path)}. Join them into one. No edit was made."
            )
            raise Refusal("overlap", text)
    parts = []
    at = 0
    usual = _ending(old)
    for start, end, literal, _, new_text in places:
        new = clean(new_text)
        if literal or (usual == "\n" and "\r" in new):
            ending = None
        else:
            line = old[start : old.find("\n", end) + 1 or end]
            new, ending = new.replace("\r\n", "\n"), _ending(line) if "\n" in line else usual
        parts += [old[at:start], _carry_over(old[start:end], new, ending)]
        at = end
    return _encode(path, old, "".join(parts) + old[at:], encoding, max_bytes)


def _name(index: int, edits: Sequence[Edit]) -> str:
    return f"Edit {index + 1} of {len(edits)}"


class _Finder:
    """Finds text as a reader saw it: with U+FFFD for undecodable bytes, and LF for any line ending."""

    def __init__(self, path: str, text: str) -> None:
        self._path = shown(path)
        self._exact = as_seen(text)
        self._plain = with_lf(self._exact)
        self._dropped = [found.start() - n for n, found in enumerate(re.finditer("\r\n", text))]

    def respelled(self, edit: Edit) -> Edit:
        """In the file's own spelling, if only what a reader cannot see keeps it from matching one place."""
        wanted, new = edit.old_text.replace("\r\n", "\n"), edit.new_text.replace("\r\n", "\n")
        if wanted in self._plain or edit.old_text in self._exact or len(wanted) > LOOSE_CHARS:
            return edit
        forms = {wanted, unicodedata.normalize("NFC", wanted), unicodedata.normalize("NFD", wanted)}
        loose = (_LINE_END.join(map(re.escape, re.split(_LINE_END, plain(form)))) for form in forms)
        import regex  # slow to import; unlike `re`, it can time out

        pattern = regex.compile("|".join(loose), cache_pattern=False)
        found = pattern.finditer(plain(self._plain), overlapped=True, timeout=LOOSE_SECONDS, concurrent=True)
        try:
            places = list(islice(found, 2))
        except TimeoutError:
            return edit
        if len(places) != 1:
            return edit
        actual = self._plain[places[0].start() : places[0].end()]
        quoted, kept, tokens = (_TOKEN.findall(text) for text in (wanted, actual, new))
        if len(quoted) != len(kept):
            return edit
        # What the edit keeps stays as the file has it. What it adds is straightened as the match was.
        straightened = {a: b for a, b in zip(quoted, kept, strict=True) if b.isascii() and not a.isascii()}
        parts, at = [], 0
        for a, b, c, d in changed_lines(quoted, tokens):
            parts += [*kept[at:a], *(straightened.get(token, token) for token in tokens[c:d])]
            at = b
        return Edit(actual, "".join(parts + kept[at:]))

    def find(self, wanted: str, name: str) -> tuple[int, int, bool]:
        """Where it starts and ends, and whether it spelled out the file's CRs."""
        if not wanted:
            raise Refusal(
                "blank_edit", f"{name}: old_text is empty. Quote the text to replace, or use write_file."
            )
        wanted = clean(wanted)
        literal = "\r" in wanted and wanted in self._exact
        text = self._exact if literal else self._plain
        if not literal:
            wanted = wanted.replace("\r\n", "\n")
        starts: list[int] = []
        while (
            len(starts) <= LISTED_MATCHES and (at := text.find(wanted, starts[-1] + 1 if starts else 0)) >= 0
        ):
            starts.append(at)
        if not starts:
            raise Refusal("no_match", f"{name}: old_text is not in {self._path}. {self._hint(wanted)}")
        if len(starts) > 1:
            lines = ", ".join(str(text.count("\n", 0, at) + 1) for at in starts[:LISTED_MATCHES])
            more = " and more" if len(starts) > LISTED_MATCHES else ""
            raise Refusal(
                "many_matches",
                f"{name}: old_text occurs more than once in {self._path}, at lines {lines}{more}. "
                "Add lines around it until it is unique. No edit was made.",
            )
        start, end = starts[0], starts[0] + len(wanted)
        if literal:
            return start, end, True
        return start + bisect_left(self._dropped, start), end + bisect_left(self._dropped, end), False

    def _hint(self, wanted: str) -> str:
        first = wanted.strip().partition("\n")[0].strip()
        at = self._plain.find(first) if first else -1
        advice = "Read the file again and copy the text exactly, white space included. No edit was made."
        if at < 0:
            lines = [line.strip()[:HINT_CHARS] for line in self._plain.split("\n", HINT_LINES)[:HINT_LINES]]
            words = set(first.split())  # a cheap sieve, since difflib is slow
            likely = sorted(lines, key=lambda line: -len(words.intersection(line.split())))[:200]
            for near in difflib.get_close_matches(first[:HINT_CHARS], likely, n=1) if first else ():
                return f"The nearest is line {lines.index(near) + 1}: `{near}`. {advice}"
            return advice
        line = self._plain.count("\n", 0, at) + 1
        return f"Its first line is at line {line}, but the rest or the spacing differs. {advice}"


def _ending(text: str) -> str:
    if "\r" not in text:
        return "\n"
    if "\n" not in text:
        return "\r"
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"


def _carry_over(old: str, new: str, ending: str | None) -> str:
    """`new` with LF as `ending` (None: as it is), where what is unchanged from `old` keeps its very bytes."""
    seen = as_seen(old)
    crlf = old.count("\r\n")
    uniform = ending is None or crlf == (old.count("\n") if ending == "\r\n" else 0)
    if ending == "\r":
        new, ending = new.replace("\n", "\r"), None
    if (uniform and seen == old) or max(old.count("\n"), new.count("\n")) > MAX_LINES:
        return new.replace("\n", ending or "\n")
    old_lines, new_lines = split_lines(old), split_lines(new)
    parts = []
    at = 0
    for a, b, c, d in changed_lines(split_lines(seen.replace("\r\n", "\n") if ending else seen), new_lines):
        was = "".join(old_lines[a:b])
        now = new_lines[c:d]
        if ending:  # each line ends as the one that it replaces did
            endings = [_ending(line) if line.endswith("\n") else ending for line in old_lines[a:b]]
            endings += [endings[-1] if endings else ending] * len(now)
            now = [line.replace("\n", end) for line, end in zip(now, endings, strict=False)]
        text = "".join(now)
        prefix, suffix = common_ends(as_seen(was), text)
        parts += [*old_lines[at:a], was[:prefix], text[prefix : len(text) - suffix], was[len(was) - suffix :]]
        at = b
    return "".join(parts + old_lines[at:])


def _encode(path: str, old: str, text: str, encoding: Encoding, max_bytes: int) -> bytes:
    if (old or encoding != UTF_8) and old.isascii() and not (encoding.wide or encoding.bom):
        # Only its declaration ties an ASCII file to an encoding.
        encoding = Encoding(declared(text[:1024].encode(), path) or "utf-8")
    try:
        data = encoding.encode(text)
    except UnicodeEncodeError as error:
        char, line = text[error.start], text.count("\n", 0, error.start) + 1
        raise Refusal(
            "unencodable",
            f"{shown(path)} is encoded as {encoding.codec}, which cannot hold {char!r} (U+{ord(char):04X}, "
            f"line {line}). Use an escape or another character, or ask the user to convert it to UTF-8.",
        ) from None
    if len(data) > max_bytes:
        raise too_large(path, len(data), max_bytes, "Split it into smaller files.")
    return data
