"""Applying changes to the disk, and clearing up after a crash.

A file is written beside its target, synced and renamed over it. One whose hard links, owner or attributes
would not survive that is written in place, with a backup beside it that tells recovery to look for a tear.
"""

import contextlib
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from stagedoor.actors.change import Change, Content
from stagedoor.actors.workspace import refusals
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.actors.workspace.disk import Disk
from stagedoor.actors.workspace.files import Write
from stagedoor.actors.workspace.paths import Paths, Place
from stagedoor.actors.workspace.refusals import shown
from stagedoor.actors.workspace.text.merge import same_data
from stagedoor.actors.workspace.text.spans import changed_spans, common_ends

CREATE_ATTEMPTS = 3

# A write pauses before and after the sync of its new file. So a batch writes all, syncs all and renames all,
# and the syncs share their work.
Steps = Generator[None, None, bool]


@dataclass(slots=True)
class _Folders:
    """What is left to do when a batch ends."""

    to_prune: set[str] = field(default_factory=set)
    to_sync: set[str] = field(default_factory=set)


def content_at(disk: Disk, place: Place, max_bytes: int) -> Content | None:
    """The file, with its mode, or the link that is at `place`."""
    if place.entry is None:
        return None
    try:
        if place.entry.kind == "link":
            return Content(disk.read_link(place.absolute), link=True)
        return Content(disk.read(place.absolute, max_bytes), place.entry.mode)
    except FileNotFoundError:
        return None


def holds(disk: Disk, place: Place, content: Content | None) -> bool:
    """Whether just that is at `place`, with its mode if it names one."""
    if place.entry and place.entry.kind not in ("file", "link"):
        return False
    found = content_at(disk, place, len(content.data) + 1 if content else 0)
    if not same_data(found, content):
        return False
    return not (content and found) or content.link or content.mode in (None, found.mode)


def is_locked(disk: Disk, place: Place) -> bool:
    """Whether a file is read-only. The mode counts by itself, since root may write anything."""
    if place.entry is None or place.entry.kind != "file":
        return False
    return not place.entry.mode & 0o222 or not disk.writable(place.absolute)


class Writer:
    def __init__(self, paths: Paths, disk: Disk, file_bytes: int) -> None:
        self._paths = paths
        self._disk = disk
        self._file_bytes = file_bytes

    def write(self, writes: Sequence[Write]) -> list[bool | Refusal]:
        folders = _Folders()
        results: list[bool | Refusal] = [False] * len(writes)
        unfinished = {index: self._apply(write, folders) for index, write in enumerate(writes)}
        while unfinished:
            for index, steps in list(unfinished.items()):
                try:
                    next(steps)
                    continue
                except StopIteration as end:
                    results[index] = end.value
                except Refusal as refusal:
                    results[index] = refusal
                except OSError as error:
                    results[index] = refusals.from_os_error(error, writes[index].change.path, writing=True)
                del unfinished[index]
        sync_folders(self._disk, folders.to_sync | prune(self._paths, self._disk, folders.to_prune))
        return results

    def recover(self, change: Change, ticket: str) -> bool:
        try:
            place = self._paths.revisit(change.path)
        except Refusal:
            return False
        temp, backup = _beside(place, ticket, "tmp"), _beside(place, ticket, "old")
        unfinished = self._disk.stat(temp)
        in_place = self._disk.stat(backup) is not None
        found = None
        if place.entry and place.entry.kind in ("file", "link"):
            found = content_at(self._disk, place, self._file_bytes + change.size)
        if unfinished:
            landed = unfinished.links > 1  # the moment in a create at which the file has both names
        elif in_place and change.after and found and is_torn(change, found):
            self._disk.overwrite(place.absolute, change.after)
            landed = True
        else:
            landed = _shows(change, found)
        self._discard(temp)
        self._discard(backup)
        touched = {_parent(place.absolute)}
        if found is None:
            touched |= prune(self._paths, self._disk, change.folders)
        sync_folders(self._disk, touched)
        return landed

    def _apply(self, write: Write, folders: _Folders) -> Steps:
        change = write.change
        place = self._paths.revisit(change.path)
        if (place.entry is None) != (change.before is None):
            return False
        if change.before == change.after:
            return self._commit(write, place)
        if change.after is None:
            landed = self._delete(write, place, folders)
        elif change.before is None:
            landed = yield from self._create(write, place, change.after, folders)
        else:
            landed = yield from self._replace(write, place, change.before, change.after)
        if landed:
            folders.to_sync.add(_parent(place.absolute))
        return landed

    def _commit(self, write: Write, earlier: Place) -> bool:
        """The last look before the step that cannot be taken back: guard, content, then the latch."""
        place = self._paths.revisit(earlier.path)
        if place.entry != earlier.entry or not holds(self._disk, place, write.change.before):
            return False
        if not write.latch.enter():
            raise Refusal("timed_out", f"Writing {shown(place.path)} took too long. Nothing was changed.")
        return True

    def _delete(self, write: Write, place: Place, folders: _Folders) -> bool:
        if not self._commit(write, place):
            return False
        try:
            self._disk.remove(place.absolute)
        except FileNotFoundError:
            return False
        folders.to_prune.update(write.change.folders)
        return True

    def _create(self, write: Write, place: Place, after: Content, folders: _Folders) -> Steps:
        temp = _beside(place, write.ticket, "tmp")
        made: list[str] = []
        landed = False
        try:
            yield from self._draft_with_folders(place, temp, after, made)
            if self._commit(write, place):
                with contextlib.suppress(FileExistsError):
                    self._disk.rename(temp, place.absolute, replace=False)
                    landed = True
        except (OSError, Refusal):
            self._discard(temp)
            raise
        else:
            if not landed:
                self._discard(temp)
        finally:
            # Also if it did not land: another write may have, in these folders.
            folders.to_sync.update(_parent(self._paths.absolute(folder)) for folder in made)
            folders.to_prune.update(() if landed else made)
        return landed

    def _draft_with_folders(self, place: Place, temp: str, content: Content, made: list[str]) -> Steps:
        attempts_left = CREATE_ATTEMPTS
        while True:
            try:
                for folder in place.missing:
                    with contextlib.suppress(FileExistsError):
                        self._disk.make_folder(self._paths.absolute(folder))
                        made.append(folder)
                return (yield from self._draft(temp, content))
            except FileNotFoundError:  # another write has just removed the folder, finding it empty
                if not (attempts_left := attempts_left - 1):
                    raise
                place = self._paths.revisit(place.path)

    def _draft(self, temp: str, content: Content, like: str | None = None) -> Steps:
        with self._disk.create(temp, content, like) as faithful:
            yield
        yield
        return faithful

    def _replace(self, write: Write, place: Place, before: Content, after: Content) -> Steps:
        if place.entry is None or place.entry.kind != ("link" if before.link else "file"):
            return False
        if after.mode in (None, before.mode) and is_locked(self._disk, place):
            raise refusals.read_only(place.path)
        both_files = not before.link and not after.link
        if not (both_files and place.entry.links > 1):
            temp = _beside(place, write.ticket, "tmp")
            try:
                faithful = yield from self._draft(temp, after, place.absolute if both_files else None)
                if faithful and self._commit(write, place):
                    self._disk.rename(temp, place.absolute, replace=True)
                    return True
            except (OSError, Refusal):
                self._discard(temp)
                raise
            if faithful:
                self._discard(temp)
                return False
            self._disk.remove(temp)  # recovery would take it as a sign that nothing was written
        return self._overwrite(write, place, before, after)

    def _overwrite(self, write: Write, place: Place, before: Content, after: Content) -> bool:
        backup = _beside(place, write.ticket, "old")
        try:
            with self._disk.create(backup, Content(before.data, 0o600)):
                pass
            self._disk.sync_folder(_parent(backup))
            going = self._commit(write, place)
        except (OSError, Refusal):
            self._discard(backup)
            raise
        if going:
            try:
                self._disk.overwrite(place.absolute, after)
            except OSError:
                self._restore(place, before, backup)
                raise
        self._discard(backup)
        return going

    def _restore(self, place: Place, before: Content, backup: str) -> None:
        try:
            if self._disk.read(place.absolute, len(before.data) + 1) != before.data:
                self._disk.overwrite(place.absolute, before)
        except OSError:
            raise Refusal(
                "io_error",
                f"The disk failed while {shown(place.path)} was being written, and the file may be damaged. "
                f"Tell the user that its old content is in {shown(self._paths.relative(backup))}.",
            ) from None
        self._discard(backup)

    def _discard(self, absolute: str) -> None:
        with contextlib.suppress(OSError):
            self._disk.remove(absolute)


def prune(paths: Paths, disk: Disk, folders: Iterable[str]) -> set[str]:
    """Remove those folders that are empty, and return the ones that lost an entry."""
    touched = set()
    for folder in sorted(folders, key=len, reverse=True):
        with contextlib.suppress(OSError, Refusal):
            absolute = paths.revisit(folder).absolute
            disk.remove_folder(absolute)
            touched.add(_parent(absolute))
    return touched


def sync_folders(disk: Disk, folders: set[str]) -> None:
    for folder in sorted(folders):
        with contextlib.suppress(OSError):  # the change is there to be seen, so it counts as landed
            disk.sync_folder(folder)


def _parent(absolute: str) -> str:
    return absolute.rpartition("/")[0] or "/"


def _beside(place: Place, ticket: str, ending: str) -> str:
    return f"{place.absolute.rpartition('/')[0]}/.stagedoor-{ticket}.{ending}"


def is_torn(change: Change, found: Content) -> bool:
    """Whether a write in place stopped half way: each byte is the old one or the new one at its offset."""
    if change.before is None or change.after is None or found.link or same_data(found, change.before):
        return False
    old, new, data = change.before.data, change.after.data, found.data
    if not min(len(old), len(new)) <= len(data) <= max(len(old), len(new)):
        return False
    # After a power cut, blocks that were added may read as zeros.
    return all(byte in pair for byte, pair in zip(data, zip_longest(old, new, fillvalue=0), strict=False))


def _shows(change: Change, found: Content | None) -> bool:
    """Whether `found` is the change's result, or an edit of that and not of its base."""
    before, after = change.before, change.after
    if found is None or after is None:
        return found is after
    if same_data(found, after):
        return not same_data(before, after) or after.link or after.mode in (None, found.mode)
    if same_data(found, before):
        return False
    return _distance(after.data, found.data) < _distance(before.data if before else b"", found.data)


def _distance(one: bytes, other: bytes) -> int:
    """About how many bytes must be removed and added to turn one into the other."""
    old, new = one.decode("latin-1"), other.decode("latin-1")
    total = 0
    for a, b, c, d in changed_spans(old, new):
        total += b - a + d - c - 2 * sum(common_ends(old[a:b], new[c:d]))
    return total
