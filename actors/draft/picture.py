"""The picture: a folder of the draft's own files, shown over the real folder, in the format of overlayfs."""

import errno
import os
import stat
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress

from stagedoor.actors.change import Content
from stagedoor.actors.draft.spelling import ExactTree, ignores_case
from stagedoor.actors.draft.tree import Status, Tree, is_folder
from stagedoor.actors.workspace.paths import fold
from stagedoor.runtime.paths import join, parents

_OPAQUE = "user.overlay.opaque"
# Where no whiteout can be made, there is no overlayfs either, and a symlink to this stands for one.
_DELETED = "/.stagedoor-deleted"


class Picture:
    """A deleted path is a whiteout among the `own` files, and an opaque folder hides the real one's content.

    Overlayfs allows no direct edit while it is mounted. Edits then go through `mount`, and a path that is
    reset keeps a copy of the real file.
    """

    def __init__(self, real: str, own: str, hidden: Collection[str] = (), *, exact: bool = False) -> None:
        """With `exact`, another letter case is another path, whatever the disks do."""
        # Such a disk has no room for a file and the whiteout of its other spelling, so the file hides that.
        self._any_case = Tree(own, ours=True) if ignores_case(os.path.dirname(own)) else None
        self.real = (ExactTree if exact and (self._any_case or ignores_case(real)) else Tree)(real)
        self.own = (ExactTree if exact and self._any_case else Tree)(own, ours=True)
        self.hidden = hidden  # the server's state and config, where they lie in the folder
        self.mount: Tree | None = None
        self.covers: set[str] = set()  # own paths that are known to hide a real folder
        self.folders: set[str] = set()  # own ones that the last scan entered, or that were made since
        self.opaque: set[str] = set()  # as last scanned: they would hide a real folder, if one came
        self.edited: set[str] = set()  # by these methods, since a copy last asked

    def is_whiteout(self, path: str, own: Status) -> bool:
        if stat.S_ISLNK(own.st_mode):
            return own.st_size == len(_DELETED) and self.own.target(path) == _DELETED
        return stat.S_ISCHR(own.st_mode) and own.st_rdev == 0

    def is_opaque(self, folder: str) -> bool:
        return bool(folder) and self.own.attribute(folder, _OPAQUE) == b"y"

    def respelled(self, folder: str, own: Collection[str]) -> dict[str, Status]:
        """The real entries of a folder that these own names hide by differing in letter case alone."""
        if not (self._any_case and own):
            return {}
        folded, real = set(map(fold, own)), self.real.entries(folder)
        return {name: status for name, status in real.items() if name not in own and fold(name) in folded}

    def find(self, path: str) -> tuple[Tree, Status] | None:
        """What the picture shows at a path, and the tree that has it."""
        if own := self.own.status(path):
            return None if self.is_whiteout(path, own) else (self.own, own)
        real = None if self._is_covered(path) else self.real.status(path)
        return (self.real, real) if real else None

    def status(self, path: str) -> Status | None:
        found = self.find(path)
        return found[1] if found else None

    def read(self, path: str, max_bytes: int) -> bytes:
        found = self.find(path)
        return found[0].read(path, max_bytes) if found else b""

    def entries(self, folder: str) -> dict[str, tuple[Tree, Status]]:
        real = {} if self._is_covered(join(folder, "*")) else self.real.entries(folder)
        return self._merged(folder, real, self.own.entries(folder))

    def walk(self, top: str = "") -> Iterator[tuple[str, Tree, Status]]:
        """All that shows below a folder, each folder before its content."""
        waiting = [(top, True, not self._is_covered(join(top, "*")))]
        for folder, has_own, shows_real in waiting:
            real = self.real.entries(folder) if shows_real else {}
            own = self.own.entries(folder) if has_own else {}
            for name, (tree, status) in self._merged(folder, real, own).items():
                path = f"{folder}/{name}" if folder else name
                if path not in self.hidden:
                    yield path, tree, status
                    if stat.S_ISDIR(status.st_mode):
                        is_own = tree is self.own
                        waiting.append((path, is_own, shows_real and not (is_own and self.is_opaque(path))))

    def write(self, path: str, content: Content) -> None:
        if content.mode is None and (old := self.status(path)) and stat.S_ISREG(old.st_mode):
            content = Content(content.data, stat.S_IMODE(old.st_mode), content.link)
        self._make_way(path).write(path, content)

    def copy(self, source: Tree, path: str, status: Status) -> None:
        self._make_way(path).copy(source, path, status)

    def make_folder(self, path: str) -> None:
        if self.mount:
            return self.mount.make_folder(path)
        for each in [*parents(path), path] if path else ():
            self._open_up(each)

    def delete(self, path: str) -> None:
        """With all below it."""
        self.edited.add(path)
        if self.mount:
            return self.mount.remove(path)
        if (real := self.real.status(path)) is None or self._is_covered(path):
            return self.own.remove(path)
        self.make_folder(os.path.dirname(path))
        if is_folder(self.own.status(path)):
            self.own.remove(path)
        self.make_whiteout(path, real)  # in one step, so that a failure leaves the draft's file

    def reset(self, path: str) -> None:
        """Show what the real folder has at this path, and below it."""
        self.edited.add(path)
        self.covers -= {each for each in self.covers if each == path or each.startswith(f"{path}/")}
        if self.mount:
            return self._restore(self.mount, path)
        if self.real.status(path) and self._is_covered(path):
            self.make_folder(os.path.dirname(path))
        self.own.remove(path)

    def is_older_than_real(self, path: str) -> bool:
        """Whether what hides a real file was there before that file, or before a folder that brought it."""
        newest = 0
        for each in reversed([*parents(path), path]):
            if real := self.real.status(each):
                newest = max(newest, real.st_ctime_ns)
            if own := self.own.status(each):
                return own.st_ctime_ns < newest
        return False

    def remove_empty_folders(self, path: str) -> None:
        """Those above a path that the real folder lacks."""
        for folder in reversed(parents(path)):
            if is_folder(self.real.status(folder)) or self.entries(folder):
                return
            if is_folder(self.own.status(folder)):
                self.delete(folder)

    def _merged(
        self, folder: str, real: dict[str, Status], own: dict[str, Status]
    ) -> dict[str, tuple[Tree, Status]]:
        respelled = self.respelled(folder, own)
        shown = {name: (self.real, status) for name, status in real.items() if name not in respelled}
        for name, status in own.items():
            if self.is_whiteout(join(folder, name), status):
                shown.pop(name, None)
            else:
                shown[name] = self.own, status
        return shown

    def _is_covered(self, path: str) -> bool:
        for folder in parents(path):
            if (own := self.own.status(folder)) is None:
                return self._has_twin(folder)
            if not is_folder(own) or self.is_opaque(folder):
                return True
        return self._has_twin(path)

    def _has_twin(self, path: str) -> bool:
        return bool(self._any_case and self._any_case.status(path) and not self.own.status(path))

    def _remove_twin(self, path: str) -> None:
        if self._any_case and self._has_twin(path):
            self._any_case.remove(path)

    def _make_way(self, path: str) -> Tree:
        """Ready a path for a file, and give the tree to write it to."""
        self.edited.add(path)
        if self.mount:
            self.mount.remove_if_empty(path)
            return self.mount
        if parent := os.path.dirname(path):
            self.make_folder(parent)
        self._remove_twin(path)
        if is_folder(self.own.status(path)):
            if self.entries(path):
                raise OSError(errno.EISDIR, "a folder with files in it has that name", path)
            self.own.remove(path)
        return self.own

    def _open_up(self, folder: str) -> None:
        """Make it an own folder that hides no real file but by a whiteout of that file's own."""
        self._remove_twin(folder)
        own = self.own.status(folder)
        if is_folder(own) and not self.is_opaque(folder):
            return
        if own and not is_folder(own) and not self.is_whiteout(folder, own):
            raise OSError(errno.ENOTDIR, "a file has the name of this folder", folder)
        real = self.real.status(folder)
        if not is_folder(own):
            self.own.remove(folder)
            self.own.make_folder(folder)
            self.folders.add(folder)
            if real and is_folder(real):
                with self.own.folder(folder) as descriptor:
                    os.fchmod(descriptor, stat.S_IMODE(real.st_mode) | stat.S_IRWXU)
        if own is None:
            return
        inside = self.own.entries(folder)
        for name, status in self.real.entries(folder).items():
            if name not in inside:
                self.make_whiteout(join(folder, name), status)
            elif is_folder(status):
                self.covers.add(join(folder, name))
                if is_folder(inside[name]):
                    self.set_opaque(join(folder, name), True)
        self.covers.discard(folder)
        if is_folder(own):
            self.set_opaque(folder, False)

    def set_opaque(self, folder: str, opaque: bool) -> None:
        if sys.platform == "linux":
            with self.own.folder(folder) as descriptor:
                os.setxattr(descriptor, _OPAQUE, b"y") if opaque else os.removexattr(descriptor, _OPAQUE)

    def make_whiteout(self, path: str, real: Status | None = None) -> None:
        if is_folder(real):
            self.covers.add(path)
        try:
            self.own.make_whiteout(path)
        except (PermissionError, NotImplementedError):
            self.own.make_link(path, _DELETED)

    def _restore(self, mount: Tree, path: str) -> None:
        real, shown = self.real.status(path), mount.status(path)
        if path in self.hidden:
            return
        if real is None or is_folder(real) != is_folder(shown):
            mount.remove(path)
        if is_folder(real):
            mount.make_folder(path)
            missing = self.real.entries(path).keys() - mount.entries(path).keys()
            for name in self.own.entries(path).keys() | missing:
                self._restore(mount, join(path, name))
        elif real:
            with suppress(FileNotFoundError):  # it has just gone
                mount.copy(self.real, path, real)
