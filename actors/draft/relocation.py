"""A copy lies at another path than its original, so what names that path is rewritten, in both directions."""

import os
import re
import stat
import tempfile
from collections.abc import Mapping
from typing import BinaryIO

from stagedoor.actors.change import Content
from stagedoor.actors.draft.tree import Status, Tree
from stagedoor.runtime.paths import lies_in

# A work tree's pointer to its repository; and a Python environment's scripts and editable installs.
_NAMES_ITS_PLACE = re.compile(
    r"(^|/)(\.git|\.?v?env/bin/[^/]+|site-packages/([^/]+\.pth|__editable__[^/]+\.py))$"
)
_SCRIPT_BYTES = 256 * 1024


class CopyTree(Tree):
    """`places` has the copy of each real folder. What is copied in leads there, and reads back as it was."""

    def __init__(self, top: str, places: Mapping[str, str]) -> None:
        super().__init__(top, ours=True)
        self._inward = places
        self._outward = {copy: real for real, copy in places.items()}

    def moved(self, path: str) -> str:
        """An absolute path into the real folder, as a path into the copy."""
        return path if any(lies_in(path, copy) for copy in self._outward) else _rebase(path, self._inward)

    def make_link(self, path: str, target: str) -> None:
        super().make_link(path, self.moved(target))

    def target(self, path: str) -> str:
        return _rebase(super().target(path), self._outward)

    def copy(self, source: Tree, path: str, status: Status) -> None:
        is_file = stat.S_ISREG(status.st_mode)
        if is_file and _NAMES_ITS_PLACE.search(path):
            with source.open(path) as file:
                if data := _rewritten(file, self._inward):
                    return self.write(path, Content(data, stat.S_IMODE(status.st_mode)))
        super().copy(source, path, status)

    def open(self, path: str) -> BinaryIO:
        file = super().open(path)
        if not (_NAMES_ITS_PLACE.search(path) and (data := _rewritten(file, self._outward))):
            return file
        with file:
            original = tempfile.TemporaryFile()  # noqa: SIM115 - the caller closes it
            original.write(data)
            original.seek(0)
            os.fchmod(original.fileno(), stat.S_IMODE(os.fstat(file.fileno()).st_mode))
        return original


def _rebase(path: str, places: Mapping[str, str]) -> str:
    for old in sorted(places, key=len, reverse=True):
        if lies_in(path, old):
            return places[old].rstrip("/") + path.removeprefix(old.rstrip("/")) or "/"
    return path


def _rewritten(file: BinaryIO, places: Mapping[str, str]) -> bytes | None:
    """None if it is no short text, or names none of them."""
    data = os.pread(file.fileno(), _SCRIPT_BYTES, 0)
    if len(data) == _SCRIPT_BYTES or b"\0" in data:
        return None
    encoded = {os.fsencode(old): os.fsencode(places[old]) for old in sorted(places, key=len, reverse=True)}
    pattern = rb"(?<![\w./-])(%b)(?![\w.-])" % b"|".join(map(re.escape, encoded))
    data, count = re.subn(pattern, lambda match: encoded[match[1]], data)
    return data if count else None
