"""On a disk that ignores letter case, a draft still tells `Readme` from `README`, or their rename is lost."""

import os
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from stagedoor.actors.draft.tree import Status, Tree
from stagedoor.runtime.paths import parents

_CACHED_FOLDERS = 1000


def ignores_case(folder: str) -> bool:
    """As far as one of its names shows."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in islice(entries, 100):
            if entry.name.isascii() and (other := entry.name.swapcase()) != entry.name:
                return os.path.lexists(f"{folder}/{other}") and other not in os.listdir(folder)
    return False


class ExactTree(Tree):
    """It has a path only in the spelling that its folders list."""

    def __init__(self, top: str, *, ours: bool = False) -> None:
        super().__init__(top, ours=ours)
        self._names: dict[str, tuple[int, set[str]]] = {}  # by folder, with its time

    def status(self, path: str) -> Status | None:
        status = super().status(path)
        return status if status and self._is_spelled(path) else None

    def statuses(self, paths: Iterable[str]) -> dict[str, Status]:
        return {path: status for path, status in super().statuses(paths).items() if self._is_spelled(path)}

    def entries(self, path: str) -> dict[str, Status]:
        return entries if (entries := super().entries(path)) and self._is_spelled(path) else {}

    def _is_spelled(self, path: str) -> bool:
        return not path or all(self._is_listed(*os.path.split(each)) for each in (*parents(path), path))

    def _is_listed(self, folder: str, name: str) -> bool:
        absolute, name = f"{self.top}/{folder}", _composed(name)
        try:
            time, known = os.lstat(absolute).st_mtime_ns, self._names.get(folder)
            if known is None or known[0] != time or name not in known[1]:
                if len(self._names) >= _CACHED_FOLDERS:
                    self._names.clear()
                known = self._names[folder] = time, set(map(_composed, os.listdir(absolute)))
        except OSError:
            return False
        return name in known[1]


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)
