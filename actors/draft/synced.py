"""A view by a copy of the folder, which the chat's next view reuses and brings up to date."""

import os
import stat
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec import Struct

from stagedoor.actors.draft.git import Ignores
from stagedoor.actors.draft.layer import Layer
from stagedoor.actors.draft.surface import Scan
from stagedoor.actors.draft.tree import Stamp, Status, Tree, is_folder, is_recent, stamp
from stagedoor.runtime.paths import join, lies_in, parents
from stagedoor.runtime.sandbox.processes import Launch


class Copied(Struct, frozen=True, gc=False):
    source: Stamp
    copy: Stamp
    real: bool  # from the real folder, not the layer
    recent: bool


class CopyTree(Tree):
    """An absolute symlink into the real folder leads into the copy, and reads back as it was."""

    def __init__(self, top: str, real_top: str) -> None:
        super().__init__(top, ours=True)
        self._real_top = real_top

    def moved(self, path: str) -> str:
        """An absolute path into the real folder, as a path into the copy."""
        return path if lies_in(path, self.top) else _rebase(path, self._real_top, self.top)

    def make_link(self, path: str, target: str) -> None:
        super().make_link(path, self.moved(target))

    def target(self, path: str) -> str:
        return _rebase(super().target(path), self.top, self._real_top)


def _rebase(path: str, old: str, new: str) -> str:
    if not lies_in(path, old):
        return path
    return new.rstrip("/") + path.removeprefix(old.rstrip("/")) or "/"


class SyncedCopy:
    def __init__(
        self,
        folder: str,
        layer: Layer,
        temp: str,
        hidden: Sequence[str],
        on_release: Callable[["SyncedCopy"], None],
    ) -> None:
        self._real = layer.real
        # Tools name a project after its folder.
        self.root = os.path.join(folder, os.path.basename(self._real.top) or "root")
        self.written = CopyTree(self.root, self._real.top)
        self._layer = layer
        self._temp = temp
        self._hidden = {os.path.relpath(p, self._real.top) for p in hidden if lies_in(p, self._real.top)}
        self._on_release = on_release
        self._files: dict[str, Copied] = {}
        self._folders: set[str] = set()

    def reset(self) -> None:
        """Make the copy what a fresh view shows, whatever was done to it."""
        if not os.path.isdir(self.root) or os.path.islink(self.root):
            with suppress(FileNotFoundError):
                os.unlink(self.root)
            os.makedirs(self.root)
        self._sync(None)

    def launch(self, launch: Launch) -> Launch:
        cwd = self.written.moved(launch.cwd)
        # Git must not find a repository above the copy, which would be a real one.
        ceiling = os.path.dirname(self.root)
        env = {**launch.env, "PWD": cwd, "TMPDIR": self._temp, "GIT_CEILING_DIRECTORIES": ceiling}
        return Launch(launch.argv, cwd, env)

    def scan(self) -> Scan:
        found = dict(self.written.walk(""))
        scan = Scan()
        folders = set()
        for path, status in found.items():
            if is_folder(status):
                folders.add(path)
            elif (copied := self._files.get(path)) is None or copied.copy != stamp(status):
                scan.files[path] = status
        scan.files.update(dict.fromkeys((self._files.keys() - found.keys()) | (self._files.keys() & folders)))
        scan.removed_folders = self._folders - folders
        if new := folders - self._folders:
            scan.empty_folders = new - {path.rpartition("/")[0] for path in found}
        return scan

    def is_contested(self, path: str, real: Status | None, ignores: Ignores) -> bool:
        copied = self._files.get(path)
        if copied and not copied.real:
            return False
        return (None if is_folder(real) else stamp(real)) != (copied.source if copied else None)

    @contextmanager
    def refreshing(self, own: Collection[str]) -> Iterator[tuple[Tree, set[str]]]:
        for path in own:
            self._files.pop(path, None)
        self._sync(own)
        yield self.written, set()

    def release(self) -> None:
        self._on_release(self)

    def _sync(self, own: Collection[str] | None) -> None:
        """With `own`, a process is at work: those paths stay, and so does all else that it has written."""
        live = own is not None
        own = own or ()
        earlier_folders, self._folders = self._folders, set()
        earlier, self._files = self._files, {}
        waiting, extra_folders = [""], []
        while waiting:
            folder = waiting.pop()
            wanted, present = self._layer.shown(folder), self.written.entries(folder)
            for name in wanted.keys() | present.keys():
                path = join(folder, name)
                if path in self._hidden:
                    if not live:  # or what one command wrote there would pass for each later one's work
                        self.written.remove(path)
                    continue
                source, status = wanted.get(name, (self._real, None))
                found, copied = present.get(name), earlier.get(path)
                untouched = copied.copy == stamp(found) if copied else found is None or is_folder(found)
                if live and (path in own or not untouched) and not (is_folder(found) and is_folder(status)):
                    if copied:
                        self._files[path] = copied
                    if is_folder(status) and path in earlier_folders:
                        self._folders.add(path)
                elif is_folder(status):
                    self._folders.add(path)
                    waiting.append(path)
                    if not is_folder(found) and not (live and path in earlier_folders):
                        self.written.remove(path)
                        self.written.make_folder(path)
                elif untouched and copied and copied.source == stamp(status) and not copied.recent:
                    self._files[path] = copied
                elif live and is_folder(found) and status is None:
                    waiting.append(path)
                    if path in earlier_folders:
                        extra_folders.append(path)
                elif not (live and is_folder(found) and any(path in parents(each) for each in own)):
                    if found and (is_folder(found) or status is None or not live):
                        self.written.remove(path)
                    if status:
                        self._copy(source, path, status)
        for path in reversed(extra_folders):
            self.written.remove_if_empty(path)

    def _copy(self, source: Tree, path: str, status: Status) -> None:
        # What is unreadable, or has just gone, is left out, as are pipes and sockets.
        with suppress(FileNotFoundError, PermissionError, NotADirectoryError):
            recent = is_recent(status)
            if stat.S_ISLNK(status.st_mode):
                self.written.make_link(path, source.target(path))
            elif stat.S_ISREG(status.st_mode):
                self.written.copy_file(source, path)
            else:
                return
            self._files[path] = Copied(
                stamp(status), stamp(self.written.status(path)), source is self._real, recent
            )
