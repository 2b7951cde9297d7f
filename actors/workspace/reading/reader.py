"""`read_file`, `outline_file` and `list_directory`."""

import codecs
import os
import time
from collections.abc import Iterable, Iterator

from stagedoor.actors.workspace import refusals
from stagedoor.actors.workspace.changes import Reading, Refusal
from stagedoor.actors.workspace.disk import Disk
from stagedoor.actors.workspace.paths import Paths, Place
from stagedoor.actors.workspace.reading.outline import LANGUAGES, has_outline, outline
from stagedoor.actors.workspace.refusals import shown
from stagedoor.actors.workspace.secrets import is_secret, is_secret_name
from stagedoor.actors.workspace.text.edits import line_separator, with_lf
from stagedoor.actors.workspace.text.encoding import UTF_8, Encoding, digest, sniff, sniff_start
from stagedoor.actors.workspace.text.spans import split_lines
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.tools import ListDirectory, OutlineFile, ReadFile

CHUNK_BYTES = 256 * 1024
HEAD_LINES = 200


def fitting(lines: Iterable[str], max_lines: int, max_bytes: int) -> list[str]:
    """As many lines from the first as the limits hold, with a byte each for a newline."""
    kept: list[str] = []
    for line in lines:
        max_bytes -= len(line.encode()) + 1
        if max_bytes < 0 or len(kept) == max_lines:
            break
        kept.append(line)
    return kept


class Reader:
    def __init__(self, paths: Paths, disk: Disk, limits: Limits) -> None:
        self._paths = paths
        self._disk = disk
        self._limits = limits

    def read_file(self, tool: ReadFile) -> Reading:
        limits = self._limits
        place = self._paths.resolve(tool.path)
        ranged = tool.offset is not None or tool.limit is not None
        first, count = tool.offset or 1, min(tool.limit or limits.read_lines, limits.read_lines)
        if ranged and place.file().size > limits.file_bytes:
            return self._read_large(place, tool.path, first, count)
        data, encoding = self._load(place, tool.path)
        text = encoding.show(data)
        separator = line_separator(text)
        total = _count_lines(text)
        page = _Page([text], separator, first, count, limits.read_bytes, limits.line_chars)
        listing = None
        if page.more and not ranged and has_outline(place.path):
            listing = self._outline(place.path, text, limits.read_bytes * 2 // 3)
        if listing:
            room = limits.read_bytes - len(listing.encode())
            page = _Page([text], separator, 1, min(count, HEAD_LINES), room, limits.line_chars)
        result = page.render(total, encoding)
        if listing:
            result += f"\n[The file is large. Its outline, with line numbers to use as offsets:]\n{listing}"
        return Reading(result, place.path, digest(data), page.shown(total))

    def read_whole(self, path: str) -> Reading:
        place = self._paths.resolve(path)
        data, encoding = self._load(place, path)
        text = encoding.show(data)
        total = _count_lines(text)
        return Reading(text, place.path, digest(data), (1, total, total))

    def read_start(self, path: str, max_bytes: int) -> tuple[str, bytes]:
        place = self._paths.resolve(path)
        data = self._disk.read(place.absolute, min(place.file().size, max_bytes))
        if is_secret_name(path) or is_secret(place.absolute, data):
            raise refusals.secret(place.path)
        return place.path, data

    def outline_file(self, tool: OutlineFile) -> Reading:
        place = self._paths.resolve(tool.path)
        data, encoding = self._load(place, tool.path)
        if not has_outline(place.path):
            raise Refusal(
                "no_outline",
                f"{shown(place.path)} has no outline: use read_file. Outlines cover {LANGUAGES}.",
            )
        listing = self._outline(place.path, encoding.show(data), self._limits.read_bytes)
        if listing is None:
            raise Refusal("no_outline", f"The parser failed on {shown(place.path)}: use read_file.")
        return Reading(listing or "[No classes or functions.]", place.path)

    def list_directory(self, tool: ListDirectory) -> Reading:
        place = self._paths.resolve(tool.path)
        if place.entry is None:
            raise refusals.not_found(place.path)
        if place.entry.kind != "folder":
            raise Refusal("not_a_directory", f"{shown(place.path)} is not a folder. Use read_file.")
        paths = (os.path.join(place.absolute, name) for name in sorted(self._disk.names(place.absolute)))
        entries = [path for path in paths if not self._paths.is_hidden(path)]
        lines = fitting(
            map(self._entry_line, entries), self._limits.directory_entries, self._limits.read_bytes
        )
        if len(lines) < len(entries):
            lines.append(
                f"[{len(lines):,} of {len(entries):,} names. Use search with a glob for the others.]"
            )
        return Reading("\n".join(lines) or "[The folder is empty.]", place.path)

    def _entry_line(self, absolute: str) -> str:
        try:
            entry = self._disk.stat(absolute)
            if entry and entry.kind == "link":
                entry = self._paths.resolve(absolute).entry
        except (OSError, Refusal):  # the name can be listed, though no tool can enter it
            entry = None
        return shown(os.path.basename(absolute)) + ("/" if entry and entry.kind == "folder" else "")

    def _outline(self, path: str, text: str, max_bytes: int) -> str | None:
        entries = outline(path, with_lf(text), self._limits.workspace_seconds / 3)
        if entries is None:
            return None
        if len(fitting((line for _, line in entries), len(entries), max_bytes)) == len(entries):
            return "\n".join(line for _, line in entries)
        lines = fitting((line for depth, line in entries if depth == 0), len(entries), max_bytes)
        notice = (
            f"[{len(lines):,} of {len(entries):,} definitions, outermost only. Use search for the others.]"
        )
        return "\n".join([*lines, notice])

    def _load(self, place: Place, spelled: str) -> tuple[bytes, Encoding]:
        size, max_bytes = place.file().size, self._limits.file_bytes
        data = self._disk.read(place.absolute, CHUNK_BYTES if size > max_bytes else max_bytes + 1)
        if (size := max(size, len(data))) > max_bytes:
            _check_text(place, spelled, data, sniff_start(data))
            raise refusals.too_large(place.path, size, max_bytes, "Read a part of it, with offset and limit.")
        try:
            return data, _check_text(place, spelled, data, sniff(data))
        except Refusal as refusal:  # this is all the reading that such a file can get before a write
            raise Refusal(refusal.code, refusal.text, path=place.path, digest=digest(data)) from None

    def _read_large(self, place: Place, spelled: str, first: int, count: int) -> Reading:
        """A file too large to change has no use for a digest, so it is read only as far as the range."""
        start = self._disk.read(place.absolute, CHUNK_BYTES)
        encoding = _check_text(place, spelled, start, sniff_start(start))
        separator = line_separator(encoding.show(start))
        limits = self._limits
        page = _Page(
            self._chunks(place, encoding), separator, first, count, limits.read_bytes, limits.line_chars
        )
        text = page.render(None, encoding)
        if is_secret(place.path, text.encode()):
            raise refusals.secret(place.path)
        return Reading(text, place.path)

    def _chunks(self, place: Place, encoding: Encoding) -> Iterator[str]:
        deadline = time.monotonic() + self._limits.workspace_seconds
        decoder = codecs.getincrementaldecoder(encoding.codec)("replace")
        offset = len(encoding.bom)
        while data := self._disk.read(place.absolute, CHUNK_BYTES, offset):
            if time.monotonic() > deadline:
                raise Refusal(
                    "too_large", f"That range lies too far into {shown(place.path)}. Use a command."
                )
            offset += len(data)
            yield decoder.decode(data)
        yield decoder.decode(b"", True)


def _count_lines(text: str) -> int:
    separator = line_separator(text)
    return text.count(separator) + (not text.endswith(separator)) if text else 0


def _check_text(place: Place, spelled: str, data: bytes, encoding: Encoding | None) -> Encoding:
    if is_secret_name(spelled) or is_secret(place.absolute, data):
        raise refusals.secret(place.path)
    if encoding is None:
        raise refusals.binary(place.path)
    return encoding


class _Page:
    """The lines from `first` that fit the limits, taken from a text that comes in pieces."""

    def __init__(
        self, chunks: Iterable[str], separator: str, first: int, count: int, max_bytes: int, line_chars: int
    ) -> None:
        self.more = False
        self._first = first
        self._passed = 0
        self._lines: list[str] = []
        self._cut: list[int] = []
        self._line_chars = min(line_chars, max(max_bytes // 4 - 2, 1))  # so that one line always fits
        for line in self._from_first(chunks, separator):
            body = line.removesuffix(separator).removesuffix("\r")
            is_long = len(body) > self._line_chars
            if is_long:
                line = body[: self._line_chars] + "…" + line[len(body) :]
            max_bytes -= len(line.encode())
            if len(self._lines) == count or (max_bytes < 0 and self._lines):
                self.more = True
                break
            if is_long:
                self._cut.append(first + len(self._lines))
            self._lines.append(line)

    def _from_first(self, chunks: Iterable[str], separator: str) -> Iterator[str]:
        rest = ""
        for chunk in chunks:
            for at in range(0, len(chunk), CHUNK_BYTES):
                text = rest + chunk[at : at + CHUNK_BYTES]
                end = text.rfind(separator) + 1
                rest = text[end : end + self._line_chars + 2]  # enough to tell that it is too long
                skip = self._first - 1 - self._passed
                if skip >= (whole := text.count(separator)):
                    self._passed += whole
                else:
                    self._passed += skip
                    yield from split_lines(text[:end], separator)[skip:]
        if rest and self._passed == self._first - 1:
            yield rest
        elif rest:
            self._passed += 1

    def shown(self, total: int) -> tuple[int, int, int] | None:
        if not total:
            return 1, 0, 0
        last = (self._cut[0] if self._cut else self._first + len(self._lines)) - 1
        return (self._first, last, total) if last >= self._first else None

    def render(self, total: int | None, encoding: Encoding) -> str:
        notices = []
        last = self._first + len(self._lines) - 1
        if not self._lines and self._passed:
            notices.append(f"Offset {self._first} is past the end: the file has {self._passed} lines.")
        elif not self._lines:
            notices.append("The file is empty.")
        if self._cut:
            numbers = ", ".join(map(str, self._cut[:10])) + (" and more" if len(self._cut) > 10 else "")
            notices.append(f"Cut at {self._line_chars} characters, marked with …: line {numbers}.")
        if encoding.codec != UTF_8.codec and not encoding.wide:
            notices.append(f"Not UTF-8: read as {encoding.codec}. Edits keep the encoding.")
        if self.more:
            of_total = f" of {total}" if total else ""
            notices.append(f"Lines {self._first}-{last}{of_total}. Continue with offset={last + 1}.")
        text = "".join(self._lines)
        if text and notices:
            text += "\n" if text.endswith("\n") else "\n\n"
        return text + "\n".join(f"[{notice}]" for notice in notices)
