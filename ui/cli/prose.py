"""An agent's Markdown, styled one line at a time so that it can stream."""

import re

from stagedoor.ui.cli.printing import Line, plain, wrap

_INLINE = re.compile(r"(`[^`]+`)|\*\*([^*]+)\*\*")
_FENCE = re.compile(r" *(```|~~~)")
_HEADING = re.compile(r"#{1,6} ")
_BULLET = re.compile(r" *(?:[-*+] |\d+[.)] )?")


class Prose:
    def __init__(self) -> None:
        self._in_code = False

    def lines(self, text: str, columns: int | None) -> list[Line]:
        """With no `columns` the reader is a pipe, and gets the text as it is."""
        if columns is None:
            return [plain(text)]
        if _FENCE.match(text):
            self._in_code = not self._in_code
            return [plain(text, "dim")]
        if self._in_code:
            return [plain(text, "cyan")]
        if _HEADING.match(text):
            return wrap(plain(text, "bold"), columns)
        line: Line = []
        position = 0
        for match in _INLINE.finditer(text):
            line += [
                ("", text[position : match.start()]),
                ("cyan", match[1]) if match[1] else ("bold", match[2]),
            ]
            position = match.end()
        bullet = _BULLET.match(text)
        return wrap([*line, ("", text[position:])], columns, " " * (bullet.end() if bullet else 0))
