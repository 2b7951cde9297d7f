"""A draft's changes to files: noting what was written, and merging in what the real folder has become."""

import errno
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from stagedoor.actors.change import Change, Content
from stagedoor.actors.draft import clashes
from stagedoor.actors.draft.contents import Contents, Version, are_alike, examine, has_content, version_of
from stagedoor.actors.draft.manifest import Entry, Manifest
from stagedoor.actors.draft.moves import find_moves
from stagedoor.actors.draft.picture import Picture
from stagedoor.actors.draft.scan import Scan, Scanner
from stagedoor.actors.draft.tree import UNSURE, Status, is_folder, stamp, sure_stamp
from stagedoor.actors.workspace.ignores import Ignores
from stagedoor.actors.workspace.text.merge import combine
from stagedoor.protocol.shapes import Hunk
from stagedoor.runtime.paths import lies_in, parents


class Writers(NamedTuple):
    """The processes whose writes are noted."""

    since: int  # nanoseconds: they may have read any file as it was then
    is_overtaken: Callable[[str, Status | None], bool]  # whether the real file has become another since


class Edits:
    def __init__(self, picture: Picture, manifest: Manifest, contents: Contents, file_bytes: int) -> None:
        self.picture = picture
        self.manifest = manifest
        self.entries = manifest.entries
        self.contents = contents
        self.scanner = Scanner(picture)
        self.file_bytes = file_bytes
        self.new_clashes: list[str] = []
        self.rebased_at: dict[str, int] = {}  # when a real edit came into a file, while processes run
        self._moves: tuple[int, dict[str, str]] = -1, {}

    def changes(self) -> dict[str, Entry]:
        return {path: entry for path, entry in self.entries.items() if entry.base != entry.draft}

    def moves(self) -> dict[str, str]:
        if self._moves[0] != self.manifest.clock:
            self._moves = self.manifest.clock, self.moves_among(self.changes())
        return self._moves[1]

    def moves_among(self, changes: dict[str, Entry]) -> dict[str, str]:
        deleted = {path: each.base for path, each in changes.items() if each.base and not each.draft}
        created = {path: each.draft for path, each in changes.items() if each.draft and not each.base}
        if not (deleted and created):
            return {}
        return find_moves(
            deleted, created, lambda path: self.contents.load(deleted.get(path) or created[path])
        )

    def base(self, path: str) -> Content | None:
        return self.contents.load(self.entries[path].base)

    def draft(self, path: str) -> Content | None:
        return self.contents.load(self.entries[path].draft)

    def real_version(self, path: str) -> Version | None:
        return examine(self.picture.real, path, self.picture.real.status(path), self.file_bytes)[0]

    def change(self, path: str, before: Content | None, after: Content | None) -> Change:
        """With the folders that come or go with the file."""
        exists = self.picture.status if after is None else self.picture.real.status
        folders = () if before and after else tuple(f for f in parents(path) if not is_folder(exists(f)))
        return Change(path, before, after, folders)

    # What the draft's authors do.

    def note(self, scan: Scan, writers: Writers) -> list[str]:
        """Take in what processes have written, and name the files that they changed."""
        picture, entries = self.picture, self.entries
        found: dict[str, Status | None] = dict.fromkeys(scan.deleted - entries.keys())
        for cover in scan.covers:
            if not any(lies_in(cover, known) for known in picture.covers):
                for path, real in self._hidden_by(cover):
                    # What came into a folder meanwhile was not meant by its removal, and `follow` shows it.
                    if not writers.is_overtaken(path, real):
                        found[path] = None
        picture.covers = scan.covers
        elsewhere = [path for path in entries.keys() - scan.files.keys() if entries[path].draft]
        found |= dict.fromkeys(elsewhere) | picture.own.statuses(elsewhere) | scan.files
        return [
            path
            for path, own in found.items()
            if (path not in entries or entries[path].own_stamp != stamp(own))
            and self.note_file(path, own, writers)
        ]

    def note_file(self, path: str, own: Status | None, writers: Writers | None) -> bool:
        picture, entry = self.picture, self.entries.get(path)
        if own and picture.is_whiteout(path, own):
            own = None
        version = self.contents.keep(*examine(picture.own, path, own, self.file_bytes))
        real = picture.real.status(path) if entry is None or not has_content(version) else None
        if entry is None:
            base = self.contents.keep(*examine(picture.real, path, real, self.file_bytes))
            entry = self.entries[path] = Entry(base, base, real_stamp=sure_stamp(real))
            entry.contested = bool(writers and writers.is_overtaken(path, real))
        elif writers and version != entry.draft:
            entry.contested |= self.rebased_at.get(path, 0) > writers.since
        if version and real and not version.has_content and are_alike(picture.own, picture.real, path):
            version = entry.base
        entry.own_stamp = sure_stamp(own)
        if version == entry.draft:
            entry.contested &= entry.is_change
            return False
        entry.draft, entry.caution = version, None
        entry.revision = self.manifest.revision = self.manifest.tick()
        if entry.clashes:
            entry.clashes = clashes.still_there(entry.clashes, self.hunks(path))
        entry.contested &= entry.is_change
        return True

    def mark_contested(self, paths: Iterable[str]) -> None:
        """With no known base, all of such a file's hunks clash."""
        for path in paths:
            if (entry := self.entries[path]).contested:
                entry.contested, entry.agreed = False, ()
                entry.clashes = clashes.clashes_at(self.hunks(path), None)
                self.new_clashes.append(path)

    def write(self, path: str, content: Content | None) -> None:
        """As its author."""
        if content is None:
            self.picture.delete(path)
        else:
            self.contents.keep(version_of(content), content)  # first, so that a full disk leaves the old file
            self.picture.write(path, content)
        self.note_file(path, self.picture.own.status(path), None)

    def revert(self, paths: Collection[str]) -> None:
        """Show the real files again."""
        picture, entries, chosen = self.picture, self.entries, set(paths)
        staying = self.changes().keys() - chosen
        for path in chosen if staying else ():
            blocking = (each for each in parents(path) if each in staying and entries[each].draft)
            if other := entries[path].base and next(blocking, None):
                raise OSError(errno.ENOTDIR, f"the draft's {other} is in the way", path)
        needed = {folder for path in staying for folder in (*parents(path), path)}
        for path in chosen:
            if entries[path].base and path in needed:
                raise OSError(errno.EISDIR, "the draft's folder of that name is in the way", path)
        # A folder comes back whole, with the ignored files and the empty folders that it had.
        touched = {folder for path in chosen for folder in (*parents(path), path)}
        whole = sorted((picture.covers & touched) - needed)
        for cover in whole:
            picture.reset(cover)
        for path in sorted(chosen, key=lambda path: entries[path].base is not None):
            if whole and any(lies_in(path, cover) for cover in whole):
                self._note_reverted(path)
            else:
                self._show_real(path)
        for path in entries.keys() - chosen if whole and picture.mount else ():
            if any(lies_in(path, cover) for cover in whole):
                self._note_reverted(path)
        if chosen:
            self.manifest.tick()

    # What the real folder does.

    def follow(self, *, merging: bool, skipping: Collection[str], is_away: bool) -> None:
        """Without `merging`, changes keep their base, since their landing will merge.

        The real folder `is_away` while it is on another branch than the draft began on.
        """
        picture, entries = self.picture, self.entries
        real = picture.real.statuses(entries)
        stale = [path for path, entry in entries.items() if entry.real_stamp != stamp(real.get(path))]
        moves = {old: new for new, old in self.moves().items()} if stale and merging else {}
        for path in sorted(stale, key=real.__contains__):
            if path in entries and path not in skipping and (merging or not entries[path].is_change):
                change = Entry(entries[path].base, entries[path].draft)
                # What is in the way belongs to another change. The next time tries again.
                with suppress(NotADirectoryError, IsADirectoryError):
                    self._follow_file(path, real.get(path), moves.get(path))
                if is_away and change.is_change and not entries[path].is_change:
                    self.manifest.set_aside.setdefault(path, change)
        if not is_away:
            self._take_back()
        if picture.mount is None:  # else the scan that came before has seen to these
            self._follow_swaps(merging, real)
        for cover in list(picture.covers):
            for path, _ in list(self._hidden_by(cover)):
                try:
                    self.adopt(path, partial(picture.reset, path))
                except NotADirectoryError:
                    self._note_hidden(path) if merging else None

    def _take_back(self) -> None:
        while self.manifest.set_aside:
            path, change = self.manifest.set_aside.popitem()
            is_changed = path in self.entries and self.entries[path].is_change
            if not is_changed and has_content(change.draft) and self.real_version(path) == change.base:
                with suppress(NotADirectoryError, IsADirectoryError):
                    self.write(path, self.contents.load(change.draft))

    def _follow_swaps(self, merging: bool, real_files: Iterable[str]) -> None:
        """A real file or folder has come where the draft has a folder, or has removed one."""
        picture = self.picture
        for path, real in picture.real.statuses(picture.opaque - picture.covers).items():
            if is_folder(real) and picture.is_opaque(path):
                picture.covers.add(path)
        real_folders = {path.rpartition("/")[0] for path in real_files}
        folders = (picture.covers | picture.folders) - real_folders - self.entries.keys()
        for path, real in sorted(picture.real.statuses(folders).items()):
            if is_folder(real) or not (own := picture.own.status(path)):
                continue
            is_ignored = not self.manifest.outputs.keys().isdisjoint((*parents(path), path))
            if path in picture.covers or (is_folder(own) and not is_ignored):
                if merging and any(not is_folder(status) for *_, status in picture.walk(path)):
                    self._note_hidden(path)
                else:
                    picture.reset(path)

    def _note_hidden(self, path: str) -> None:
        """The draft's work stands in the way of a new real file, so it could land only by deleting that."""
        real = self.picture.real
        base = self.contents.keep(*examine(real, path, real.status(path), self.file_bytes))
        self.entries[path] = entry = Entry(base, None, contested=True)
        entry.revision = self.manifest.revision = self.manifest.tick()
        self.mark_contested([path])

    def adopt(self, path: str, show: Callable[[], None]) -> None:
        """Have `show` bring the real file into the picture, and keep track of any copy that it makes."""
        show()
        self.rebased_at[path] = time.time_ns()
        self._note_reverted(path)

    def forget_reverted(self) -> None:
        """After a crash: a file that was accepted or discarded just before is gone, but no deletion."""
        picture = self.picture
        for path in self.entries.keys() - picture.own.statuses(self.entries).keys():
            if (shown := picture.status(path)) and not is_folder(shown):
                del self.entries[path]
                self.manifest.tick()

    def forget_copies(self) -> None:
        """With no mount, a file that equals its base need not be the draft's own."""
        assert self.picture.mount is None
        for path in [path for path, entry in self.entries.items() if not entry.is_change]:
            own, real = self.picture.own.status(path), self.picture.real.status(path)
            if own and not is_folder(own) and not is_folder(real):
                self.picture.reset(path)
            elif own and is_folder(real):
                self._show_real(path)
            self.entries.pop(path, None)

    def _follow_file(self, path: str, real: Status | None, moved_to: str | None) -> None:
        picture, entry = self.picture, self.entries[path]
        theirs = self.contents.keep(*examine(picture.real, path, real, self.file_bytes))
        if is_folder(real) and entry.draft:
            picture.covers.add(path)
        if theirs == entry.base:
            entry.real_stamp = sure_stamp(real)
            return
        if self._was_just_written(path, entry):
            return
        if theirs == entry.draft:
            entry.base, entry.clashes, entry.contested = theirs, [], False
        elif not entry.is_change:
            self.rebased_at[path] = time.time_ns()
            return self._show_real(path)
        elif moved_to and theirs and self._merge(moved_to, entry.base, theirs, old_path=path):
            entry.base = theirs
        else:
            self._merge(path, entry.base, theirs, old_path=path)
        entry.real_stamp = sure_stamp(real)
        entry.rebased = self.manifest.tick()

    def _merge(self, path: str, base: Version | None, theirs: Version | None, *, old_path: str) -> bool:
        """Bring the real file's edits into the draft's, which wins where they clash, and mark those.

        Into a file that was moved, only a clean merge is made.
        """
        entry, load = self.entries[path], self.contents.load
        mergeable = has_content(base, entry.draft, theirs)
        merged = combine(load(base), load(entry.draft), load(theirs)) if mergeable else None
        if path != old_path and (merged is None or merged[1]):
            return False
        count = len(self.hunks(path))
        if merged and (version := version_of(merged[0]) if merged[0] else None) != entry.draft:
            self.picture.write(path, merged[0]) if merged[0] else self.picture.delete(path)
            entry.draft, entry.own_stamp = self.contents.keep(version, merged[0]), UNSURE
            self.rebased_at[path] = time.time_ns()
        if path != old_path:
            entry.rebased = entry.reshaped = self.manifest.tick()
            return True
        entry.base = theirs
        hunks = self.hunks(path)
        if entry.clashes and entry.agreed == (theirs,):  # as when the person is back from another branch
            entry.clashes, entry.reshaped = [], self.manifest.tick()
            return True
        entry.agreed = entry.agreed if entry.clashes else (base,)
        new = clashes.clashes_at(hunks, merged[1] if merged else None)
        entry.clashes = list(dict.fromkeys(clashes.still_there(entry.clashes, hunks) + new))
        if new or len(hunks) != count:
            entry.reshaped = self.manifest.tick()
        if new:
            self.new_clashes.append(path)
        return True

    def hunks(self, path: str) -> list[Hunk]:
        entry = self.entries[path]
        if not has_content(entry.base, entry.draft):
            return []
        return clashes.hunks_of(self.base(path), self.draft(path))

    def _was_just_written(self, path: str, entry: Entry) -> bool:
        """By a process, since it was last noted. That must be noted first."""
        if self.picture.mount is None:
            return False
        own = self.picture.own.status(path)
        if stamp(own) == entry.own_stamp or not has_content(entry.draft):
            return False
        return examine(self.picture.own, path, own, self.file_bytes)[0] != entry.draft

    def _show_real(self, path: str) -> None:
        picture = self.picture
        real, shown = picture.real.status(path), picture.status(path)
        if not is_folder(real):
            if real or not is_folder(shown):
                picture.reset(path)
            picture.remove_empty_folders(path)
        elif not is_folder(shown):
            below = any(each.startswith(f"{path}/") and e.is_change for each, e in self.entries.items())
            picture.delete(path) if below else picture.reset(path)
            if picture.mount or below:
                picture.covers.add(path)
        self._note_reverted(path)

    def _note_reverted(self, path: str) -> None:
        picture = self.picture
        if picture.mount is None:
            self.entries.pop(path, None)
            return
        # The copy is read back, since the real file may have changed again since it was made.
        own = picture.own.status(path)
        own = None if own and picture.is_whiteout(path, own) else own
        version = self.contents.keep(*examine(picture.own, path, own, self.file_bytes))
        self.entries[path] = Entry(version, version, sure_stamp(own))

    def _hidden_by(self, cover: str) -> Iterable[tuple[str, Status]]:
        """The real files below a cover that the draft does not know of, and does not show."""
        unknown = {path: real for path, real in self.scanner.real_files(cover) if path not in self.entries}
        ignored = Ignores(self.picture.real.top).among(unknown) if unknown else set()
        return [
            (path, real)
            for path, real in unknown.items()
            if path not in ignored and ((shown := self.picture.status(path)) is None or is_folder(shown))
        ]
