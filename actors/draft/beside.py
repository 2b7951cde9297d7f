"""Where the workspace is a subfolder of a repository, git must find the other tracked files too."""

import os
from contextlib import suppress

from stagedoor.actors.draft.git import GitFailed, run_git
from stagedoor.actors.draft.mirror import FOLDER_FAULTS
from stagedoor.actors.draft.tree import UNSURE, Stamp, Status, Tree, is_folder, stamp
from stagedoor.runtime.paths import lies_in


class Beside:
    """Copies of them. Nothing that is written there is gathered."""

    def __init__(self, real: Tree, copy: Tree, *, workspace: str, index: str) -> None:
        self._real = real
        self._copy = copy
        self._workspace = workspace
        self._index = index
        self._listed: Stamp = UNSURE
        self._copied: dict[str, object] = {}  # each tracked path, and the looks of its copy

    def show(self) -> None:
        folder, name = os.path.split(self._index)
        if (index := stamp(Tree(folder).status(name))) != self._listed:
            self._list()
            self._listed = index
        statuses = self._real.statuses(self._copied)
        for path, looks in self._copied.items():
            if _looks(status := statuses.get(path)) != looks:
                with suppress(*FOLDER_FAULTS):
                    self._copy.remove(path)
                    if status and is_folder(status):  # a submodule
                        self._copy.make_folder(path)
                    elif status:
                        self._copy.copy(self._real, path, status)
                    self._copied[path] = _looks(status)

    def _list(self) -> None:
        with suppress(GitFailed):  # then git is of no use in the copy either
            tracked = set(run_git(self._real.top, "ls-files", "-z").split("\0")) - {""}
            paths = [path for path in tracked if not lies_in(path, self._workspace)]
            paths += [".git"] * os.path.isfile(f"{self._real.top}/.git")
            for path in self._copied.keys() - paths:
                self._copy.remove(path)
            statuses = self._copy.statuses(paths)
            self._copied = {path: _looks(statuses.get(path)) for path in paths}


def _looks(status: Status | None) -> object:
    """What a copy has in common with its original."""
    return status and (is_folder(status) or (status.st_mode, status.st_size, status.st_mtime_ns))
