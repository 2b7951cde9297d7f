"""A draft as a copy of its picture. The copy is only a cache: what is written there is gathered back."""

import os
import stat
import time
from collections.abc import Collection
from contextlib import suppress

from msgspec import Struct

from stagedoor.actors.draft import manifest
from stagedoor.actors.draft.baseline import Baseline
from stagedoor.actors.draft.picture import Picture
from stagedoor.actors.draft.surface import Access
from stagedoor.actors.draft.tree import Stamp, Status, Tree, is_folder, remove_folder, stamp, sure_stamp
from stagedoor.protocol.commands.drafts import Entrance
from stagedoor.runtime.paths import lies_in, parents
from stagedoor.runtime.sandbox.processes import Launch

_FOLDER_FAULTS = (FileNotFoundError, PermissionError, NotADirectoryError, IsADirectoryError)


class Copied(Struct, frozen=True, array_like=True, gc=False):
    """One path of the copy. A folder has the stamp `FOLDER`."""

    source: Stamp
    copy: Stamp
    real: Stamp  # of the real file that it was a copy of, before any process wrote it
    time: int  # when that was copied, if processes were running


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


class Copy:
    def __init__(self, folder: str, picture: Picture, *, temp: str) -> None:
        # Tools name a project after its folder.
        self.root = os.path.join(folder, os.path.basename(picture.real.top) or "root")
        self._tree = CopyTree(self.root, picture.real.top)
        self._picture = picture
        self._temp = temp
        self._index = f"{folder}.index"
        self._copied: dict[str, Copied] | None = None
        self._deleted: dict[str, Copied] = {}  # by processes, at the last `gather`
        self._is_open = False
        self._shown_from: int | None = None  # the baseline that the next `show` belongs to

    def open(self) -> None:
        if self._copied is None:
            stored: list[tuple[bytes, Copied]] = manifest.load(self._index, list[tuple[bytes, Copied]]) or []
            with suppress(FileNotFoundError):  # after a crash, it would not tell what the copy holds
                os.unlink(self._index)
            self._copied = {os.fsdecode(path): copied for path, copied in stored}
        if not self._copied or not os.path.isdir(self.root) or os.path.islink(self.root):
            remove_folder(self.root)
            os.makedirs(self.root)
            self._copied = {}
        try:
            self.show(None)
        except BaseException:
            self._copied = None
            remove_folder(self.root)
            raise
        self._is_open = True

    def close(self) -> None:
        self._is_open = False

    def leave_memory(self) -> None:
        if self._copied:
            manifest.store(self._index, [(os.fsencode(path), each) for path, each in self._copied.items()])

    def baseline(self) -> Baseline:
        self._shown_from = time.time_ns()
        return Baseline(self._picture, self._shown_from)

    def show(self, paths: Collection[str] | None) -> None:
        picture, copied = self._picture, self._known
        if paths is None:
            wanted = {path: (tree, status) for path, tree, status in picture.walk()}
            gone = copied.keys() - wanted.keys()
        else:
            wanted, gone = self._differences({*paths, *picture.edited})
        picture.edited.clear()
        now, self._shown_from = self._shown_from or time.time_ns(), None
        for path in sorted(gone, reverse=True):
            self._remove(path)
        for path, (tree, status) in wanted.items():
            if (known := copied.get(path)) is None or known.source != stamp(status):
                with suppress(*_FOLDER_FAULTS):  # what is unreadable, or has just gone, is left out
                    self._copy(tree, path, status, now)

    def gather(self) -> None:
        picture, copied = self._picture, self._known
        found, covers = dict(self._tree.walk("")), set(picture.covers)
        swapped = {
            path
            for path, status in found.items()
            if (known := copied.get(path)) and known.copy != stamp(status)
            if is_folder(status) or known.copy == ()
        }
        self._deleted = {path: copied.pop(path) for path in sorted((copied.keys() - found.keys()) | swapped)}
        for path in self._deleted:
            if path.rpartition("/")[0] not in self._deleted:
                picture.delete(path)
        for path, status in found.items():
            if (known := copied.get(path)) and known.copy == stamp(status):
                continue
            if any(lies_in(path, hidden) for hidden in picture.hidden):
                self._tree.remove(path)
                continue
            with suppress(*_FOLDER_FAULTS):
                if is_folder(status):
                    picture.make_folder(path)
                elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                    picture.copy(self._tree, path, status)
                else:  # only so that it can be told of
                    picture.make_folder(os.path.dirname(path))
                    picture.own.make_pipe(path)
                real, since = (known.real, known.time) if known else (None, 0)
                copied[path] = Copied(stamp(picture.own.status(path)), stamp(status), real, since)
        picture.edited.clear()
        # A folder that a process has removed is news, as it would be in an overlay.
        picture.covers = {new for new in picture.covers if any(lies_in(new, old) for old in covers)}

    def announce(self, path: str, real: Status | None) -> None:
        self._picture.edited.add(path)

    def is_overtaken(self, path: str, real: Status | None, baseline: Baseline) -> bool:
        if self._copied is None:
            return baseline.is_overtaken(path, real)
        known = self._deleted.get(path) or self._copied.get(path)
        if known and known.time > baseline.since:
            return True
        return (None if is_folder(real) else stamp(real)) != (known.real if known else None)

    def launch(self, launch: Launch, access: Access, report: str) -> Launch:
        cwd = self._tree.moved(launch.cwd)
        return Launch(launch.argv, cwd, {**launch.env, **self._environment(cwd), "TMPDIR": self._temp})

    def entrance(self, visit: str) -> Entrance:
        return Entrance(visit=visit, argv=[], cwd=self.root, env=self._environment(self.root))

    @property
    def _known(self) -> dict[str, Copied]:
        assert self._copied is not None, "the copy is not open"
        return self._copied

    def _environment(self, cwd: str) -> dict[str, str]:
        # Git must not find a repository above the copy, which would be a real one.
        return {"PWD": cwd, "GIT_CEILING_DIRECTORIES": os.path.dirname(self.root)}

    def _differences(self, tops: Collection[str]) -> tuple[dict[str, tuple[Tree, Status]], set[str]]:
        """What the picture has at, above and below these paths, and what only the copy has there."""
        picture, copied = self._picture, self._known
        wanted, named = {}, {each for top in tops for each in (*parents(top), top)}
        for path in sorted(named):
            if not any(lies_in(path, hidden) for hidden in picture.hidden) and (found := picture.find(path)):
                wanted[path] = found
                if path in tops and is_folder(found[1]):
                    wanted |= {below: (tree, status) for below, tree, status in picture.walk(path)}
        if folders := tuple(f"{top}/" for top in tops if top in copied and copied[top].copy == ()):
            named |= {path for path in copied if path.startswith(folders)}
        return wanted, (named & copied.keys()) - wanted.keys()

    def _is_untouched(self, path: str) -> bool:
        """What a process has written since the last `gather` is not replaced."""
        known = self._known.get(path)
        return not self._is_open or stamp(self._tree.status(path)) == (known.copy if known else None)

    def _remove(self, path: str) -> None:
        if not self._is_untouched(path):
            return
        if self._known.pop(path).copy == () and self._is_open:
            self._tree.remove_if_empty(path)
        else:
            self._tree.remove(path)

    def _copy(self, source: Tree, path: str, status: Status, now: int) -> None:
        known = self._known.get(path)
        if not self._is_untouched(path):
            return
        if known and is_folder(status) != (known.copy == ()):
            self._tree.remove(path)
        if is_folder(status):
            self._tree.make_folder(path)
        else:
            self._tree.copy(source, path, status)
        if made := self._tree.status(path):
            real = stamp(status) if source is self._picture.real and not is_folder(status) else None
            since = now if self._is_open and not (known and known.real == real) else 0
            self._known[path] = Copied(sure_stamp(status), stamp(made), real, since)
