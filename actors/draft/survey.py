"""Finding what has changed in a tree, for one `lstat` an entry. Only a folder that changed is listed."""

import os
from collections.abc import Container
from operator import attrgetter

from stagedoor.actors.draft.tree import UNSURE, Status, Tree, is_folder, is_recent
from stagedoor.runtime.paths import join

_mark = attrgetter("st_ctime_ns", "st_ino", "st_size")


class Survey:
    def __init__(self, tree: Tree, skipped: Container[str] = ()) -> None:
        self._tree = tree
        self._skipped = skipped
        self._marks: dict[str, tuple[int, ...] | None] = {}
        self._names: dict[str, set[str]] = {"": set()}  # in each folder

    def changes(self) -> dict[str, Status | None]:
        """Since the last call: entries that came, went or were written. At first that is all of them."""
        found: dict[str, Status | None] = {}
        waiting = [""]
        for path, status in self._suspects().items():
            if path in self._marks:  # or else it went with its folder
                self._note(path, status, found, waiting)
        for folder in waiting:
            if (known := self._names.get(folder)) is None:
                continue
            entries = self._tree.entries(folder)
            for name in known - entries.keys():
                self._note(join(folder, name), None, found, waiting)
            for name, status in entries.items():
                if (path := join(folder, name)) not in self._marks and path not in self._skipped:
                    self._note(path, status, found, waiting)
            self._names[folder] = set(entries)
        return found

    def _suspects(self) -> dict[str, Status | None]:
        """This loop is most of what a copy adds to a command."""
        paths, lstat = [], os.lstat
        with self._tree.folder("") as top:
            for path, mark in self._marks.items():
                try:
                    if _mark(lstat(path, dir_fd=top)) != mark:
                        paths.append(path)
                except OSError:
                    paths.append(path)
        statuses = self._tree.statuses(paths)
        return {path: statuses.get(path) for path in paths}

    def _note(
        self, path: str, status: Status | None, found: dict[str, Status | None], waiting: list[str]
    ) -> None:
        if not (is_folder(status) and path in self._names):
            found[path] = status
        if is_folder(status):
            self._names.setdefault(path, set())
            waiting.append(path)
        else:
            self._forget_below(path, found)
        if status:
            self._marks[path] = UNSURE if is_recent(status) else _mark(status)
        else:
            self._marks.pop(path, None)

    def _forget_below(self, top: str, found: dict[str, Status | None]) -> None:
        folders = [top]
        for folder in folders:
            for name in self._names.pop(folder, ()):
                if self._marks.pop(path := join(folder, name), None):
                    found[path] = None
                    folders.append(path)
