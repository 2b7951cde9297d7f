"""Keeping a copy of one picture. The copy is only a cache: what is written there is gathered back."""

import os
import stat
import time
from collections.abc import Collection
from contextlib import suppress

from msgspec import Struct

from stagedoor.actors.draft import manifest
from stagedoor.actors.draft.baseline import Baseline
from stagedoor.actors.draft.picture import Picture
from stagedoor.actors.draft.survey import Survey
from stagedoor.actors.draft.tree import Stamp, Status, Tree, is_folder, remove_folder, stamp, sure_stamp
from stagedoor.runtime.paths import lies_in, parents

FOLDER_FAULTS = (FileNotFoundError, PermissionError, NotADirectoryError, IsADirectoryError)
_MOST_LOOKED_UP = 2000  # for more paths, a walk of the whole picture is quicker


class Copied(Struct, frozen=True, array_like=True, gc=False):
    """One path of the copy. A folder has the stamp `FOLDER`."""

    source: Stamp
    copy: Stamp
    real: Stamp  # of the real file that it was a copy of, before any process wrote it
    time: int  # when that was copied, if processes were running


class Mirror:
    """Its methods are those of a `Surface`. Out of memory, the file `index` says what `tree` holds."""

    def __init__(self, picture: Picture, tree: Tree, index: str) -> None:
        self._picture = picture
        self._tree = tree
        self._index = index
        self._copied: dict[str, Copied] | None = None
        self._deleted: dict[str, Copied] = {}  # by processes, at the last `gather`
        self._shown: set[str] = set()  # since the last `gather`
        self._gathered: set[str] = set()  # since all was last shown
        self._shown_from: int | None = None  # the baseline that the next `show` belongs to
        self._is_open = False

    def open(self) -> None:
        top = self._tree.top
        is_there = os.path.isdir(top) and not os.path.islink(top)
        try:
            if self._copied is None or not is_there:
                self._load(is_there)
                self._show_all()
            else:
                self.show(None)
        except BaseException:
            self._copied = None
            remove_folder(top)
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
        if paths is None:
            paths, self._gathered = self._gathered.union(self._real_survey.changes()), set()
        tops = {*paths, *self._picture.edited}
        self._show_all() if len(tops) > _MOST_LOOKED_UP else self._show(*self._differences(tops))

    def gather(self) -> None:
        picture, copied = self._picture, self._known
        found = self._copy_survey.changes()
        unseen = self._shown - found.keys()  # one may have come and gone between two surveys
        found |= dict.fromkeys(unseen) | self._tree.statuses(unseen)
        edited, covers = set(picture.edited), set(picture.covers)
        written = {
            path: status
            for path, status in sorted(found.items())
            if stamp(status) != (copied[path].copy if path in copied else None)
        }
        self._gathered.update(written)
        self._shown = set(written)  # if the disk fails below, the next time takes them up
        self._deleted = {
            path: copied[path]
            for path, status in written.items()
            if path in copied and (status is None or is_folder(status) or copied[path].copy == ())
        }
        for path in self._deleted:
            if path.rpartition("/")[0] not in self._deleted:
                picture.delete(path)
        for path in self._deleted:
            del copied[path]
        for path, status in written.items():
            if any(lies_in(path, hidden) for hidden in picture.hidden):
                self._tree.remove(path)
            elif status:
                with suppress(*FOLDER_FAULTS):
                    self._take(path, status)
        self._shown, picture.edited = set(), edited
        # A folder that a process has removed is news, as it would be in an overlay.
        picture.covers = {new for new in picture.covers if any(lies_in(new, old) for old in covers)}

    def is_overtaken(self, path: str, real: Status | None, baseline: Baseline) -> bool:
        if self._copied is None:
            return baseline.is_overtaken(path, real)
        known = self._deleted.get(path) or self._copied.get(path)
        if known and known.time > baseline.since:
            return True
        return (None if is_folder(real) else stamp(real)) != (known.real if known else None)

    @property
    def _known(self) -> dict[str, Copied]:
        assert self._copied is not None, "the copy is not open"
        return self._copied

    def _load(self, is_there: bool) -> None:
        stored: list[tuple[bytes, Copied]] = manifest.load(self._index, list[tuple[bytes, Copied]]) or []
        with suppress(FileNotFoundError):  # after a crash, it would not tell what the copy holds
            os.unlink(self._index)
        self._copied = {os.fsdecode(path): copied for path, copied in stored}
        self._copy_survey = Survey(self._tree)
        found = self._copy_survey.changes() if stored and is_there else {}
        # What a cleaner of temp folders has removed meanwhile must not pass for a command's work.
        if not found or {path: each.copy for path, each in self._copied.items()} != {
            path: stamp(status) for path, status in found.items()
        }:
            remove_folder(self._tree.top)
            os.makedirs(self._tree.top)
            self._copied, self._copy_survey = {}, Survey(self._tree)
        self._real_survey = Survey(self._picture.real, self._picture.hidden)
        self._real_survey.changes()

    def _show_all(self) -> None:
        wanted = {path: (tree, status) for path, tree, status in self._picture.walk()}
        self._show(wanted, self._known.keys() - wanted.keys())

    def _show(self, wanted: dict[str, tuple[Tree, Status]], gone: set[str]) -> None:
        self._picture.edited.clear()
        now, self._shown_from = self._shown_from or time.time_ns(), None
        for path in sorted(gone, reverse=True):
            self._remove(path)
        for path, (tree, status) in wanted.items():
            if (known := self._known.get(path)) is None or known.source != stamp(status):
                self._shown.add(path)
                with suppress(*FOLDER_FAULTS):  # what is unreadable, or has just gone, is left out
                    self._copy(tree, path, status, now)

    def _take(self, path: str, status: Status) -> None:
        picture, known = self._picture, self._known.get(path)
        if is_folder(status):
            picture.make_folder(path)
        elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            picture.copy(self._tree, path, status)
        else:  # only so that it can be told of
            picture.make_folder(os.path.dirname(path))
            picture.own.make_pipe(path)
        real, since = (known.real, known.time) if known else (None, 0)
        self._known[path] = Copied(stamp(picture.own.status(path)), stamp(status), real, since)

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
        self._shown.add(path)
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
