"""A chat's layer: the ignored output and `.git` changes that its views left, shown over the real folder."""

import os
import stat

from stagedoor.actors.draft.git import git_folder, is_index, repository_state
from stagedoor.actors.draft.tree import FOLDER, Stamp, Status, Tree, is_folder, stamp
from stagedoor.runtime.paths import join, parents


def is_whiteout(status: Status) -> bool:
    return stat.S_ISCHR(status.st_mode) and status.st_rdev == 0


class Layer:
    """Each entry remembers what it covers on the real disk, and goes when that changes.

    A deleted path is a whiteout for overlayfs, and else a placeholder that only this class reads.
    """

    def __init__(self, folder: str, real: Tree, *, whiteouts: bool) -> None:
        os.makedirs(folder)
        self.files = Tree(folder, ours=True)
        self.real = real
        self._whiteouts = whiteouts
        self._covered: dict[str, Stamp] = {}  # no key where the real disk had nothing
        self._deleted: set[str] = set()
        self._repositories: dict[str, object] = {}

    def shown(self, folder: str) -> dict[str, tuple[Tree, Status]]:
        """A folder's entries as a fresh view has them, each with the tree that it comes from."""
        entries = {name: (self.real, status) for name, status in self.real.entries(folder).items()}
        for name, status in self.files.entries(folder).items():
            if join(folder, name) in self._deleted:
                entries.pop(name, None)
            else:
                entries[name] = self.files, status
        return entries

    def shown_status(self, path: str) -> Status | None:
        if self._deleted and not self._deleted.isdisjoint([*parents(path), path]):
            return None
        return self.files.status(path) or self.real.status(path)

    def add_file(self, source: Tree, path: str) -> None:
        self._make_room(path)
        self.files.move_in(source, path)

    def add_folder(self, path: str) -> None:
        for each in [*parents(path), path]:
            status = self.files.status(each)
            if is_folder(status):
                continue
            was_deleted = each in self._deleted
            self.drop(each)
            self.files.make_folder(each)
            real = self.real.status(each)
            if real and is_folder(real):
                os.chmod(os.path.join(self.files.top, each), stat.S_IMODE(real.st_mode) | stat.S_IRWXU)
            # A real file that still awaits review is not covered: if it stays, the folder goes.
            if is_folder(real) or status:
                self._cover(each)
            if was_deleted:
                for name in self.real.entries(each):
                    self._mark_deleted(join(each, name))

    def delete(self, path: str) -> None:
        if self.real.status(path) is None:
            self.drop(path)
        elif self.shown_status(path):
            self._make_room(path)
            self._mark_deleted(path)

    def drop(self, path: str) -> None:
        """Show the real disk at this path again."""
        if status := self.files.status(path):
            below = [each for each, _ in self.files.walk(path)] if is_folder(status) else []
            self.files.remove(path)
            for each in [path, *below]:
                self._covered.pop(each, None)
                self._deleted.discard(each)

    def prune(self) -> None:
        """Drop what the real disk has overtaken. Folders that only the layer has are not entered."""
        for git, state in list(self._repositories.items()):
            if repository_state(self.real, git) != state:
                # HEAD, the index and the refs only make sense together.
                del self._repositories[git]
                for name in self.files.entries(git).keys() - {"objects"}:
                    self.drop(f"{git}/{name}")
        waiting = [""]
        while waiting:
            folder = waiting.pop()
            for name, status in self.files.entries(folder).items():
                path = join(folder, name)
                real = self.real.status(path)
                if is_folder(status) and is_folder(real):
                    self._covered[path] = FOLDER
                    waiting.append(path)
                elif not is_index(path) and self._real_stamp(path, real) != self._covered.get(path):
                    self.drop(path)

    def _make_room(self, path: str) -> None:
        parent = os.path.dirname(path)
        if parent and not is_folder(self.files.status(parent)):
            self.add_folder(parent)
        self.drop(path)
        self._cover(path)

    def _mark_deleted(self, path: str) -> None:
        if self._whiteouts:
            self.files.make_whiteout(path)
        else:
            self.files.make_link(path, "deleted")
        self._deleted.add(path)
        self._cover(path)

    def _cover(self, path: str) -> None:
        real = self.real.status(path)
        if real:
            merged = is_folder(real) and is_folder(self.files.status(path))
            self._covered[path] = FOLDER if merged else self._real_stamp(path, real)
        if (git := git_folder(path)) and git not in self._repositories:
            self._repositories[git] = repository_state(self.real, git)

    def _real_stamp(self, path: str, real: Status | None) -> Stamp:
        if not is_folder(real):
            return stamp(real)
        return (hash(frozenset((each, stamp(status)) for each, status in self.real.walk(path))),)
