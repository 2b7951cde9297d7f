"""Lines for a terminal. All text passes through `render`, so none can move the cursor or hide."""

import json
import os
import re
import shutil
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

import msgspec

from stagedoor.protocol.text import visible

Span = tuple[str, str]  # style names with spaces between them, and text
Line = list[Span]

_CODES = {"bold": 1, "dim": 2, "reverse": 7, "red": 31, "green": 32, "yellow": 33, "magenta": 35, "cyan": 36}
_NARROWEST_CELL_CHARS = 20
SHORT_ID_CHARS = 8
# Chinese and Japanese have no spaces, and may break after any character.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = f" *[{_UNSPACED}][\u3001\u3002\uff01\uff0c\uff1f]*| *[^ {_UNSPACED}]+| +"


def plain(text: str, style: str = "") -> Line:
    return [(style, text)]


def block(text: str, style: str = "", *, first: str = "", rest: str | None = None) -> list[Line]:
    """A text of many lines, each behind a margin, so that none can pass for a line of ours."""
    rows = text.removesuffix("\n").split("\n")
    rest = " " * len(first) if rest is None else rest
    return [[(style, rest if number else first), (style, row)] for number, row in enumerate(rows)]


def render(line: Line, *, colour: bool) -> str:
    parts = []
    for style, text in line:
        shown = visible(text).replace("\n", "<U+000A>")
        if colour and style and shown:
            shown = f"\x1b[{';'.join(str(_CODES[name]) for name in style.split())}m{shown}\x1b[0m"
        parts.append(shown)
    return "".join(parts)


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def width(text: str) -> int:
    """The columns that `render` makes a text take."""
    shown = visible(text)
    if shown.isascii():
        return len(shown)
    import wcwidth  # slow to import

    return wcwidth.width(shown)


def fit(text: str, columns: int) -> str:
    """Cut to at most this many columns."""
    shown = visible(text)
    if width(shown) <= columns:
        return shown
    import wcwidth

    return wcwidth.clip(shown, 0, max(0, columns - 1), fillchar="") + "…"


def terminal_width(stream: TextIO) -> int | None:
    """None for a pipe, where nothing is cut or wrapped."""
    return shutil.get_terminal_size().columns if stream.isatty() else None


def say(lines: Iterable[Line], stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    colour = wants_colour(stream)
    stream.writelines(f"{render(line, colour=colour)}\n" for line in lines)
    stream.flush()


def remark(text: str, style: str = "") -> None:
    """A line for the person, kept out of what a pipe gets."""
    say([plain(text, style)], sys.stderr)


def say_json(value: Any) -> None:
    """In ASCII: JSON's escapes keep every control character harmless, and lose nothing."""
    print(json.dumps(msgspec.to_builtins(value)), flush=True)


def say_table(header: Sequence[str], rows: Sequence[Sequence[Span]]) -> None:
    """The last column takes the room that is left."""
    cells = [[("dim", name) for name in header]]
    cells += [[(style, render(plain(text), colour=False)) for style, text in row] for row in rows]
    for column, name in enumerate(header):
        if name in ("ID", "CHAT") and sys.stdout.isatty():
            _abbreviate(cells[1:], column)
    widths = [max(width(row[column][1]) for row in cells) + 2 for column in range(len(header) - 1)]
    columns = terminal_width(sys.stdout)
    for row in cells:
        row[:-1] = [
            (style, text + " " * (room - width(text)))
            for (style, text), room in zip(row, widths, strict=False)
        ]
        if columns:
            row[-1] = row[-1][0], fit(row[-1][1], max(_NARROWEST_CELL_CHARS, columns - sum(widths)))
    say(cells)


def _abbreviate(rows: list[Line], column: int) -> None:
    """Cut a column of ids short, if that still tells them apart. Every command takes a prefix."""
    ids = {row[column][1] for row in rows}
    if len({id[:SHORT_ID_CHARS] for id in ids}) == len(ids):
        for row in rows:
            row[column] = row[column][0], row[column][1][:SHORT_ID_CHARS]


def wrap(line: Line, columns: int | None, indent: str = "") -> list[Line]:
    """Break prose between words."""
    if columns is None:
        return [line]
    lines: list[Line] = [[]]
    used = 0
    for style, text in line:
        for word in re.findall(_WORD, text):
            if used + width(word) > columns and used > len(indent) and word.strip():
                lines.append(plain(indent))
                used, word = len(indent), word.lstrip(" ")
            if lines[-1] and lines[-1][-1][0] == style:
                lines[-1][-1] = style, lines[-1][-1][1] + word
            else:
                lines[-1].append((style, word))
            used += width(word)
    return lines


def duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= size:
            return f"{int(seconds // size)}{unit}"
    return f"{max(0, int(seconds))}s"


def age(moment: float) -> str:
    return duration(time.time() - moment)
