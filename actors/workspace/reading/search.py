"""`search`: lines by regular expression and files by glob, bounded in time and output."""

import math
import os
import re
import time
import unicodedata
from collections import Counter
from collections.abc import Iterator

import regex

from stagedoor.actors.workspace import refusals
from stagedoor.actors.workspace.changes import Reading, Refusal
from stagedoor.actors.workspace.disk import Disk
from stagedoor.actors.workspace.globs import Glob
from stagedoor.actors.workspace.ignores import Ignores, git_folder
from stagedoor.actors.workspace.paths import Paths, Place
from stagedoor.actors.workspace.refusals import shown
from stagedoor.actors.workspace.secrets import is_secret, is_secret_name
from stagedoor.actors.workspace.text.edits import with_lf
from stagedoor.actors.workspace.text.encoding import sniff
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.text import clean
from stagedoor.protocol.tools import Search

PATTERN_CHARS = 10_000
PATTERN_REPEATS = 100_000
MATCH_CHARS = 400
LISTED_IGNORED = 8

_COUNTED_REPEAT = re.compile(r"(\)?)\s*\{\s*(\d{1,12})")
_RECURSION = re.compile(r"(?<!\\)\(\?(?:R|[+-]?\d|&|P[>&])")


def search(tool: Search, paths: Paths, disk: Disk, limits: Limits) -> Reading:
    if tool.path and "*" in tool.path and not tool.glob and paths.resolve(tool.path).entry is None:
        tool = Search(pattern=tool.pattern, glob=tool.path)
    if not tool.pattern and not tool.glob:
        raise Refusal("bad_pattern", "Give a pattern to find lines, a glob to find files, or both.")
    if max(len(tool.pattern or ""), len(tool.glob or "")) > PATTERN_CHARS:
        raise Refusal("bad_pattern", f"A pattern or a glob may have at most {PATTERN_CHARS:,} characters.")
    place = paths.resolve(tool.path or ".")
    if place.entry is None or place.entry.kind != "folder":
        place.file()
        if tool.pattern and is_secret_name(tool.path or ""):
            raise refusals.secret(place.path)
    return Reading(_Search(paths, disk, limits).run(place, tool), place.path)


def _compile(pattern: str) -> regex.Pattern[str]:
    if _RECURSION.search(pattern):  # one that never advances takes half a gigabyte before it fails
        raise Refusal("bad_pattern", "The pattern is recursive, which search does not support.")
    # The compiler unrolls counted repeats, with no timeout.
    repeats = [(group, max(int(count), 1)) for group, count in _COUNTED_REPEAT.findall(pattern)]
    nested = math.prod(count for group, count in repeats if group)
    if nested * max(sum(count for group, count in repeats if not group), 1) > PATTERN_REPEATS:
        raise Refusal("bad_pattern", "The pattern's counted repeats are too large. Use + or * instead.")
    try:
        return regex.compile(pattern, regex.MULTILINE, cache_pattern=False)
    except (regex.error, RecursionError, OverflowError, ValueError, KeyError) as error:
        text = f"The pattern is not a valid regular expression: {clean(str(error))}. Escape ( [ . * with \\."
        raise Refusal("bad_pattern", text) from None


class _Search:
    def __init__(self, paths: Paths, disk: Disk, limits: Limits) -> None:
        self._paths = paths
        self._disk = disk
        self._limits = limits
        self._deadline = time.monotonic() + limits.search_seconds
        self._skipped: Counter[str] = Counter()
        self._usually_skipped: Counter[str] = Counter()  # worth a word only where nothing is found
        self._ignored: list[str] = []

    def run(self, place: Place, tool: Search) -> str:
        lines: list[str] = []
        notices = []
        room = self._limits.read_bytes
        try:
            for line in self._results(place, tool):
                room -= len(line.encode()) + 1
                if room < 0 or len(lines) == self._limits.search_results:
                    notices.append(f"Stopped at {len(lines)} results. Narrow the pattern, path or glob.")
                    break
                lines.append(line)
        except TimeoutError:
            notices.append("Ran out of time, so there may be more. Simplify the pattern, or narrow the path.")
        except MemoryError:
            notices.append("Ran out of memory, so there may be more. Simplify the pattern.")
        if not lines and not notices:
            notices.append("No matches.")
            self._skipped += self._usually_skipped
            if self._ignored:
                outermost = sorted(self._ignored, key=lambda path: (path.rstrip("/").count("/"), path))
                names = ", ".join(shown(self._paths.relative(path)) for path in outermost[:LISTED_IGNORED])
                more = " and more" * (len(outermost) > LISTED_IGNORED)
                notices.append(f"Ignored, and searched only if given as the path: {names}{more}.")
        if self._skipped:
            counts = (f"{n} {kind} file{'s' * (n > 1)}" for kind, n in sorted(self._skipped.items()))
            notices.append(f"Not searched: {', '.join(counts)}.")
        return "\n".join(lines + [f"[{notice}]" for notice in notices])

    def _results(self, place: Place, tool: Search) -> Iterator[str]:
        pattern = _compile(unicodedata.normalize("NFC", clean(tool.pattern))) if tool.pattern else None
        is_folder = place.entry is not None and place.entry.kind == "folder"
        folder = (place.absolute if is_folder else os.path.dirname(place.absolute)).rstrip("/") + "/"
        root = self._paths.root.rstrip("/") + "/"
        glob = Glob((folder, root), tool.glob.removeprefix(root)) if tool.glob else None
        for path, is_regular in self._walk(root, folder, glob) if is_folder else [(place.absolute, True)]:
            if glob and not glob.selects(path):
                continue
            name = shown(self._paths.relative(path))
            if pattern is None:
                yield name
            elif not is_regular:
                self._usually_skipped["linked or special"] += 1
            elif text := self._text(path):
                for number, line in self._matches(pattern, text):
                    yield f"{name}:{number}:{line}"

    def _walk(self, root: str, start: str, glob: Glob | None) -> Iterator[tuple[str, bool]]:
        """Files and links in order of name, and whether each is a regular file. No link is followed."""
        if not start.startswith(root):
            root = start
        ignores = Ignores(root, existing=True)
        asked = start[len(root) :]
        whole = asked and (git_folder(asked) or ignores.matches(asked))  # ignored, but asked for by name
        ahead = [(start, False)]
        while ahead:
            path, is_regular = ahead.pop()
            self._time_left()
            if not path.endswith("/"):
                yield path, is_regular
                continue
            try:
                entries = self._disk.entries(path[:-1] or "/")
            except OSError:
                self._skipped["unreadable"] += 1
                continue
            inside = {
                path[len(root) :] + name + "/" * (kind == "folder"): kind == "file"
                for name, kind in sorted(entries.items(), reverse=True)
                if name != ".git" and not self._paths.is_hidden(path + name)
            }
            ignored = set() if whole else ignores.among(inside)
            self._ignored += [
                root + each for each in ignored if each[-1] == "/" or not glob or glob.selects(root + each)
            ]
            ahead += [(root + each, is_file) for each, is_file in inside.items() if each not in ignored]

    def _text(self, path: str) -> str | None:
        try:
            entry = self._disk.stat(path)
            if entry is not None and entry.size > self._limits.file_bytes:
                self._skipped["oversized"] += 1
                return None
            data = self._disk.read(path, self._limits.file_bytes)
        except OSError:
            self._skipped["unreadable"] += 1
            return None
        if is_secret(path, data):  # counted whether it matches or not, so that the count tells nothing
            self._skipped["credential"] += 1
            return None
        encoding = sniff(data)
        if encoding is None:
            self._usually_skipped["binary"] += 1
            return None
        return unicodedata.normalize("NFC", with_lf(encoding.show(data)))

    def _matches(self, pattern: regex.Pattern[str], text: str) -> Iterator[tuple[int, str]]:
        at, number = 0, 1
        width = min(MATCH_CHARS, self._limits.line_chars)
        while at < len(text):
            found = pattern.search(text, at, timeout=self._time_left(), concurrent=True)
            if found is None:
                return
            start = text.rfind("\n", at, found.start()) + 1 or at
            if start == len(text):
                return
            end = text.find("\n", found.start())
            end = len(text) if end < 0 else end
            # `\s` and `[^x]` can run over a line's end. Such a match counts only if the pattern asks for it.
            crosses = found.end() > end and "\\n" not in pattern.pattern and "\n" not in pattern.pattern
            if crosses:
                found = pattern.search(text, start, end, timeout=self._time_left(), concurrent=True)
            number += text.count("\n", at, start)
            if found is not None:
                left = start if end - start <= width else max(start, found.start() - width // 4)
                right = min(end, left + width)
                yield number, "…" * (left > start) + text[left:right] + "…" * (right < end)
            at, number = end + 1, number + 1

    def _time_left(self) -> float:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        return left
