"""Writing a set wholly or not at all.

First all that needs space is written beside the targets: each new version, and a copy of each file that is
edited. Then a mark is made, and from there on names are only exchanged. The old versions stay until the
journal has said which way it goes, so a set can be rolled back on a full disk, and after any crash.
"""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from typing import NamedTuple

from stagedoor.actors.change import Change, ChangeSet, Content, Transfer
from stagedoor.actors.workspace import refusals
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.actors.workspace.disk import Disk, sync_path
from stagedoor.actors.workspace.leftovers import holds_only_leftovers
from stagedoor.actors.workspace.paths import Paths, Place, fold
from stagedoor.actors.workspace.set_planning import seen_at
from stagedoor.actors.workspace.text.merge import merge, same_data
from stagedoor.actors.workspace.writing import content_at, holds, is_locked, is_torn, prune, sync_folders
from stagedoor.runtime.paths import parents

_SYNCED_TOGETHER = 32  # files, each with a descriptor open
_SYNCED_SINGLY = 64  # copied files; past this, one sync of the whole machine is quicker


class _Stale(Exception):
    """The disk is no longer as planned."""


class _Part(NamedTuple):
    item: Change | Transfer
    stem: str  # of its files, in the nearest folder that the set neither makes nor replaces

    @property
    def new(self) -> str:
        return f"{self.stem}.tmp"

    @property
    def old(self) -> str:
        return f"{self.stem}.old"

    @property
    def backup(self) -> str:
        """In place of `old`, for a file whose links, owner or attributes make it be written in place."""
        return f"{self.stem}.was"

    @property
    def brings(self) -> bool:
        return (self.item.after if isinstance(self.item, Change) else self.item.source) is not None

    @property
    def is_edit(self) -> bool:
        return isinstance(self.item, Change) and self.item.kind == "edit"


class SetWriter:
    """For one planned set. `keep` is the folder that gets what its transfers replace."""

    def __init__(self, paths: Paths, disk: Disk, change_set: ChangeSet, ticket: str, keep: str) -> None:
        self._paths = paths
        self._disk = disk
        self._keep = keep
        items: list[Change | Transfer] = [*change_set.transfers, *change_set.changes]
        assert items
        unsteady = {path for item in items for path in (item.path, *item.folders)}
        self._parts = []
        for index, item in enumerate(items):
            top = next(each for each in (*parents(item.path), item.path) if each in unsteady)
            home = paths.absolute(top).rpartition("/")[0]
            self._parts.append(_Part(item, f"{home}/.stagedoor-{ticket}-{index}"))
        self._mark = f"{self._parts[0].stem}.set"
        self._parts.sort(key=lambda part: part.item.path.count("/"))  # outermost first
        self._removed = {fold(part.item.path) for part in self._parts if not part.brings}
        self._transfers = change_set.transfers
        self._at = items[0].path  # what an error is about

    def swap(self) -> list[Transfer] | None:
        """Put the set in place, and give the transfers that would take it back. None: plan it again."""
        refusal = None
        try:
            self._prepare()
            self._exchange()
            return [
                Transfer(
                    it.path,
                    f"{self._keep}/{n}" if it.seen else None,
                    seen_at(self._paths, it.path),
                    it.folders,
                )
                for n, it in enumerate(self._transfers)
            ]
        except (_Stale, FileNotFoundError, FileExistsError):
            pass
        except OSError as error:
            refusal = refusals.from_os_error(error, self._at, writing=True)
        except Refusal as error:
            refusal = None if error.code == "conflict" else error
        self.roll_back()
        if refusal:
            raise refusal
        return None

    def finish(self) -> None:
        """After a swap that counts. It may be called again."""
        numbers = {transfer.path: number for number, transfer in enumerate(self._transfers)}
        for part in self._parts:
            if isinstance(part.item, Transfer):
                self._put_away(part, numbers[part.item.path])
        self._clear()
        emptied = {folder for part in self._parts if not part.brings for folder in part.item.folders}
        self._respell(emptied)
        sync_folders(self._disk, self._folders() | prune(self._paths, self._disk, emptied))

    def roll_back(self) -> None:
        """From any point of a swap, or of itself. Edits made since are kept, or else it is refused."""
        stuck: dict[str, _Part] = {}
        made = {folder for part in self._parts if part.brings for folder in part.item.folders}
        if self._disk.stat(self._mark):
            for step, parts in ((self._take_out, self._parts[::-1]), (self._put_back, self._parts)):
                for part in parts:
                    try:
                        if part.stem not in stuck:
                            step(part)
                    except (OSError, Refusal, _Stale):
                        stuck[part.stem] = part
                prune(self._paths, self._disk, made)
                made = set()
            sync_folders(self._disk, self._folders())
        for part in stuck.values():
            for name in (part.old, part.backup):
                if self._disk.stat(name):
                    self._disk.rename(name, f"{part.stem}.earlier", replace=True)
        self._clear()
        if stuck:
            names = ", ".join(refusals.shown(part.item.path) for part in list(stuck.values())[:20])
            where = "Any earlier version lies near it, as .stagedoor-*.earlier."
            raise Refusal("lost", f"The changes were taken back, but for {names}: look at each. {where}")

    def _respell(self, emptied: set[str]) -> None:
        """On a disk that ignores letter case, files moved from `Src` to `src` have stayed in one folder."""
        made = {fold(folder): folder for part in self._parts if part.brings for folder in part.item.folders}
        for old in sorted(emptied):
            if (new := made.get(fold(old), old)) != old:
                parent, _, name = (target := self._paths.absolute(new)).rpartition("/")
                with suppress(OSError):
                    if name not in self._disk.names(parent):
                        self._disk.rename(self._paths.absolute(old), target, replace=True)

    def _prepare(self) -> None:
        copied = []
        for start in range(0, len(self._parts), _SYNCED_TOGETHER):
            with ExitStack() as syncs:
                for part in self._parts[start : start + _SYNCED_TOGETHER]:
                    item, self._at = part.item, part.item.path
                    self._paths.revisit(self._paths.relative(part.new))
                    if isinstance(item, Transfer):
                        copied += _copy(item.source, part.new) if item.source else []
                    elif item.before and item.after:
                        self._prepare_edit(part, item.before, item.after, syncs)
                    elif item.after:
                        syncs.enter_context(self._disk.create(part.new, item.after))
        _sync_copies(copied)
        if any(seen_at(self._paths, each.path) != each.seen for each in self._transfers):
            raise _Stale
        homes = {os.path.dirname(part.stem) for part in self._parts}
        sync_folders(self._disk, homes)
        with self._disk.create(self._mark, Content(b"")):
            pass
        self._disk.sync_folder(os.path.dirname(self._mark))

    def _prepare_edit(self, part: _Part, before: Content, after: Content, syncs: ExitStack) -> None:
        place = self._expect(part.item.path, before)
        if after.mode in (None, before.mode) and is_locked(self._disk, place):
            raise refusals.read_only(place.path)
        like = None if before.link else place.absolute
        faithful = syncs.enter_context(self._disk.create(part.new, after, None if after.link else like))
        has_twins = place.entry is not None and place.entry.links > 1
        if like and not after.link and (has_twins or not faithful):
            syncs.enter_context(self._disk.create(part.backup, Content(before.data, 0o600)))
        else:
            syncs.enter_context(self._disk.create(part.old, before, like))

    def _exchange(self) -> None:
        for part in reversed(self._parts):
            item, self._at = part.item, part.item.path
            if isinstance(item, Transfer):
                if item.seen:
                    self._disk.rename(self._paths.revisit(item.path).absolute, part.old, replace=True)
            elif item.after is None:
                self._disk.rename(self._expect(item.path, item.before).absolute, part.old, replace=True)
        # Edits come last, since a new name or folder is the likeliest to fail.
        for part in sorted(self._parts, key=lambda part: part.is_edit):
            item, self._at = part.item, part.item.path
            if isinstance(item, Change) and item.before and item.after:
                target = self._expect(item.path, item.before).absolute
                if self._disk.stat(part.backup):
                    self._disk.remove(part.new)
                    self._disk.overwrite(target, item.after)
                else:
                    self._disk.rename(part.new, target, replace=True)
            elif part.brings:
                self._bring(part)
        sync_folders(self._disk, self._folders())

    def _bring(self, part: _Part) -> None:
        place = self._paths.revisit(part.item.path)
        if place.entry and fold(place.path) in self._removed:
            # A disk that ignores letter case may still answer for the spelling that has just been moved away.
            folder, _, name = place.absolute.rpartition("/")
            if fold(name) not in map(fold, self._disk.names(folder)):
                return self._disk.rename(part.new, place.absolute, replace=True)
        if place.entry:
            if place.entry.kind != "folder" or not holds_only_leftovers(self._disk, place.absolute):
                raise _Stale
            self._disk.rename(place.absolute, part.old, replace=True)
        for folder in place.missing:
            self._disk.make_folder(self._paths.absolute(folder))
        self._disk.rename(part.new, place.absolute, replace=False)

    def _expect(self, path: str, content: Content | None) -> Place:
        place = self._paths.revisit(path)
        if not holds(self._disk, place, content):
            raise _Stale
        return place

    def _take_out(self, part: _Part) -> None:
        if part.is_edit or not part.brings:
            return
        item, waiting = part.item, self._disk.stat(part.new)
        if waiting and waiting.links == 1:
            return
        try:
            place = self._paths.revisit(item.path)
        except Refusal:
            return  # a file stands where its folder would be
        if waiting:
            if place.entry == waiting and waiting.kind != "folder":  # the moment at which it has both names
                self._disk.remove(place.absolute)
        elif place.entry:
            if isinstance(item, Change):
                self._expect(item.path, item.after and Content(item.after.data, link=item.after.link))
            elif _is_written_since(place.absolute, self._mark):
                raise _Stale
            self._disk.rename(place.absolute, part.new, replace=True)

    def _put_back(self, part: _Part) -> None:
        item, old = part.item, self._disk.stat(part.old)
        if isinstance(item, Change) and part.is_edit:
            if not self._disk.stat(part.new) and (old or self._disk.stat(part.backup)):
                self._revert_edit(part, item, in_place=old is None)
        elif old:
            place = self._paths.revisit(item.path)
            for folder in place.missing:
                self._disk.make_folder(self._paths.absolute(folder))
            if place.entry != old:
                self._disk.rename(part.old, place.absolute, replace=False)

    def _revert_edit(self, part: _Part, change: Change, *, in_place: bool) -> None:
        assert change.before
        place = self._paths.revisit(change.path)
        if holds(self._disk, place, change.before):
            return
        found = content_at(self._disk, place, place.entry.size + 1 if place.entry else 0)
        if in_place and found and (same_data(found, change.after) or is_torn(change, found)):
            self._disk.overwrite(place.absolute, change.before)
        elif same_data(found, change.after):
            self._disk.rename(part.old, place.absolute, replace=True)
        elif merged := merge(change.path, change.after, change.before, found):
            self._disk.overwrite(place.absolute, merged)
            self._discard(part.backup if in_place else part.old)

    def _put_away(self, part: _Part, number: int) -> None:
        """Where the state folder has no room for it, an undo will say that it is not kept."""
        kept = f"{self._keep}/{number}"
        if not os.path.lexists(part.old) or os.path.lexists(kept):
            return
        try:
            os.makedirs(self._keep, 0o700, exist_ok=True)
            try:
                os.rename(part.old, kept)
            except OSError:  # another file system
                remove_tree(f"{kept}.tmp")
                _sync_copies(_copy(part.old, f"{kept}.tmp"))
                os.rename(f"{kept}.tmp", kept)
        except OSError:
            remove_tree(f"{kept}.tmp")

    def _clear(self) -> None:
        # The mark goes first: while it stands, a missing new version means one that was put in place.
        if self._disk.stat(self._mark):
            self._disk.remove(self._mark)
            sync_folders(self._disk, {os.path.dirname(self._mark)})
        for part in self._parts:
            for name in (part.new, part.old, part.backup):
                self._discard(name)

    def _discard(self, absolute: str) -> None:
        with suppress(OSError):
            if entry := self._disk.stat(absolute):
                remove_tree(absolute) if entry.kind == "folder" else self._disk.remove(absolute)

    def _folders(self) -> set[str]:
        """Those whose entries a swap changes."""
        paths = {
            self._paths.absolute(path) for it in self._parts for path in (it.item.path, *it.item.folders)
        }
        return {os.path.dirname(path) for path in paths}


def remove_tree(top: str) -> None:
    """A file or a folder, if it is there. Some package managers make their folders read-only."""
    with suppress(OSError):
        if os.path.islink(top) or not os.path.isdir(top):
            return os.unlink(top)
        below = (f"{folder}/{name}" for folder, inside, _ in os.walk(top) for name in inside)
        for path in chain([top], below):  # each is opened up before the walk enters it
            if not (os.path.islink(path) or os.access(path, os.R_OK | os.W_OK | os.X_OK)):
                os.chmod(path, 0o700)
    shutil.rmtree(top, ignore_errors=True)


def _copy(source: str, target: str) -> list[str]:
    """With links, modes and times. Gives all that it made. Unlike `copytree`, it stops at the first error."""
    made = []
    for path in _walk(source):
        made.append(copy := target + path[len(source) :])
        if os.path.isdir(path) and not os.path.islink(path):
            os.mkdir(copy, 0o700)
        elif os.path.islink(path) or os.path.isfile(path):
            shutil.copyfile(path, copy, follow_symlinks=False)
        else:
            made.pop()
    for copy in reversed(made):
        shutil.copystat(source + copy[len(target) :], copy, follow_symlinks=False)
    return made


def _sync_copies(paths: list[str]) -> None:
    if len(paths) > _SYNCED_SINGLY:
        return os.sync()
    for path in paths:
        if not os.path.islink(path):
            sync_path(path)


def _is_written_since(top: str, mark: str) -> bool:
    """A copy has the times of its source, which are older than the mark, or else lie in the future."""
    since, now = os.lstat(mark).st_mtime_ns, time.time_ns()
    files = (path for path in _walk(top) if os.path.islink(path) or not os.path.isdir(path))
    return any(since < os.lstat(path).st_mtime_ns <= now for path in files)


def _walk(top: str) -> Iterator[str]:
    """Each folder before what is in it. No link is followed."""
    waiting = [top]
    for path in waiting:
        yield path
        if os.path.isdir(path) and not os.path.islink(path):
            waiting += [f"{path}/{name}" for name in os.listdir(path)]
