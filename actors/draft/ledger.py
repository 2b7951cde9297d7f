"""Turns what was written in a view into changes to review, and into output for the chat's layer.

Once a view has its own version of a path it keeps one: overlayfs cannot be made to forget it while a
process has it open. So a decided path becomes a mirror, rewritten whenever the real file changes.
"""

import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec import Struct

from stagedoor.actors.change import Change
from stagedoor.actors.draft.git import Ignores, git_folder, is_index, is_object, repository_state
from stagedoor.actors.draft.interface import Collected
from stagedoor.actors.draft.layer import Layer
from stagedoor.actors.draft.spool import Saved, Side, Spool, Unfit, are_alike
from stagedoor.actors.draft.surface import Scan, Surface
from stagedoor.actors.draft.tree import Stamp, Status, Tree, is_folder, is_recent, stamp
from stagedoor.actors.workspace import refusals
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.runtime.paths import parents

OVERTAKEN: Stamp = (-1,)  # equals no real file's stamp


class Offer(Struct):
    before: Side
    after: Side
    folders: tuple[str, ...]
    contested: bool
    collected: bool = False


class Entry(Struct):
    """A path of which the view has its own version."""

    stamp: Stamp = None  # of that version
    recent: bool = False
    shown: Side = None  # its content, unless it is ignored
    real: Stamp = OVERTAKEN  # of the real file that it stands for
    ignored: bool = False
    output: bool = False  # ignored, and written in the view
    waiting: Offer | None = None  # not yet handed out
    held: Offer | None = None  # handed out, and not yet decided
    folders: tuple[str, ...] = ()


def printable(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


class Ledger:
    def __init__(self, surface: Surface, layer: Layer, spool: Spool, blank_repository: str) -> None:
        self._surface = surface
        self._layer = layer
        self._real = layer.real
        self._spool = spool
        self._blank_repository = blank_repository
        self._entries: dict[str, Entry] = {}
        self._scan = Scan()
        self._unnamed: set[str] = set()  # kept since the last `collect`; a folder ends in a slash
        self._odd_names: dict[str, str] = {}
        self._repositories = {".git": repository_state(self._real, ".git")}

    def collect(self) -> Collected:
        ignores = self._absorb()
        offers = {
            path: e.waiting for path, e in self._entries.items() if e.waiting and not e.waiting.collected
        }
        for path, offer in offers.items():
            offer.collected = True
            if printable(path) != path:
                self._odd_names[printable(path)] = path
        # Deletions go first, to make way for a file that replaces a folder, or the reverse.
        paths = sorted(offers, key=lambda path: (offers[path].after is not None, path))
        return Collected([printable(path) for path in paths], self._name_kept(ignores))

    def change(self, name: str) -> Change | None:
        path = self._odd_names.get(name, name)
        entry = self._entries.get(path)
        if entry is None or (offer := entry.waiting or entry.held) is None:
            return None
        entry.waiting, entry.held = None, offer
        if path != name:
            raise Refusal("unsupported", "Its name is not UTF-8.")
        contents = []
        for side in (offer.before, offer.after):
            if isinstance(side, Unfit):
                code = "too_large" if side.version else "unsupported"
                raise Refusal(code, f"It {side.reason}.")
            contents.append(None if side is None else self._spool.load(side))
        return Change(path, contents[0], contents[1], offer.folders, offer.contested)

    def own_version(self, path: str) -> bytes | None:
        if path.startswith("/") or ".." in path.split("/"):
            return None
        self._absorb()
        entry = self._entries.get(path)
        if entry and (entry.waiting or entry.held or (entry.output and not self._is_overtaken(path, entry))):
            tree, status = self._surface.written, self._scan.files.get(path)
        elif entry is None and (status := self._layer.files.status(path)):
            tree, status = self._layer.files, self._layer.shown_status(path)
        else:
            return None
        if status is None:
            raise refusals.not_found(path)
        if not stat.S_ISREG(status.st_mode):
            return None
        if status.st_size > self._spool.file_bytes:
            raise refusals.too_large(path, status.st_size, self._spool.file_bytes)
        with tree.open(path) as file:
            return file.read(self._spool.file_bytes)

    def refresh(self, decided: Sequence[str]) -> None:
        self._absorb()
        for name in decided:
            path = self._odd_names.get(name, name)
            if entry := self._entries.get(path):
                self._settle(path, entry)
        self._yield_repositories()
        self._layer.prune()
        with self._surface.refreshing(self._entries) as live:
            if live:
                view, doubtful = live
                self._adopt(path for path in doubtful if _differ(view.status(path), self._real.status(path)))
                self._mirror(view)

    def keep(self) -> None:
        """Move the output to the layer. Nothing runs in the view any more."""
        ignores = self._absorb()
        self._yield_repositories()
        self._layer.prune()
        stale = {path for path, entry in self._entries.items() if self._is_overtaken(path, entry)}
        output = {path: entry for path, entry in self._entries.items() if entry.output and path not in stale}
        needed = {folder for path in self._entries.keys() - output.keys() for folder in parents(path)}
        removed = self._scan.removed_folders - needed
        ignored = ignores.among(f"{folder}/" for folder in removed)
        for folder in sorted(removed):
            if f"{folder}/" in ignored or not self._real.status(folder):
                self._layer.delete(folder)
        for path in sorted(output, key=lambda path: output[path].stamp is not None):
            if output[path].stamp is None:
                self._layer.delete(path)
            else:
                self._layer.add_file(self._surface.written, path)
        for path, entry in self._entries.items():
            if not entry.ignored and not is_folder(self._layer.files.status(path)):
                self._layer.drop(path)
        for folder in self._scan.empty_folders:
            self._layer.add_folder(folder)

    def _absorb(self) -> Ignores:
        """Note what was written since the last time, with its base as it is now."""
        earlier, scan = self._scan, self._surface.scan()
        self._scan = scan
        ignores = Ignores(self._real, self._blank_repository)
        written = {}
        for path, status in (dict.fromkeys(self._entries) | scan.files).items():
            entry = self._entries.get(path)
            if entry is None or entry.stamp != stamp(status) or (entry.recent and not entry.ignored):
                written[path] = status
        ignored = ignores.among(written.keys() - self._entries.keys())
        for path, status in written.items():
            entry = self._entries.get(path) or Entry(ignored=path in ignored)
            entry.recent = is_recent(status)
            if entry.ignored:
                self._note_output(path, entry, status, ignores)
            else:
                self._note_change(path, entry, status, ignores)
            entry.stamp = stamp(status)
            self._entries[path] = entry
        self._adopt(scan.unseen)
        self._unnamed.update(f"{folder}/" for folder in scan.empty_folders - earlier.empty_folders)
        return ignores

    def _note_output(self, path: str, entry: Entry, status: Status | None, ignores: Ignores) -> None:
        real = self._real.status(path)
        later = real is not None and (status is None or real.st_ctime_ns >= status.st_ctime_ns)
        overtaken = later and not is_index(path) and self._surface.is_contested(path, real, ignores)
        entry.real = OVERTAKEN if overtaken else stamp(real)
        entry.output = True
        self._unnamed.add(path)
        if (git := git_folder(path)) and git not in self._repositories:
            self._repositories[git] = repository_state(self._real, git)

    def _note_change(self, path: str, entry: Entry, status: Status | None, ignores: Ignores) -> None:
        after = self._spool.save(self._surface.written, path, status)
        known = path in self._entries
        if known and after == entry.shown:
            return
        real = self._real.status(path)
        on_disk = self._spool.save(self._real, path, real)
        if entry.waiting:
            before, contested = entry.waiting.before, entry.waiting.contested
        elif known:
            before, contested = entry.shown, False
        else:
            before, contested = on_disk, self._surface.is_contested(path, real, ignores)
        entry.shown, entry.waiting, entry.real = after, None, OVERTAKEN
        alike = after == on_disk
        if isinstance(after, Unfit):
            alike = isinstance(on_disk, Unfit) and are_alike(self._surface.written, self._real, path)
        if (alike and not entry.held) or (after == before and not isinstance(after, Unfit)):
            return
        if after is None:
            folders = [each for each in parents(path) if each in self._scan.removed_folders]
        else:
            folders = [each for each in parents(path) if not is_folder(self._real.status(each))]
        entry.folders = tuple(folders) or entry.folders
        entry.waiting = Offer(before, after, tuple(folders), contested)

    def _adopt(self, paths: Iterable[str]) -> None:
        """Begin to mirror real files that the view fails to show."""
        new = [path for path in paths if path not in self._entries]
        ignored = Ignores(self._real, self._blank_repository).among(new)
        for path in new:
            self._entries[path] = Entry(ignored=path in ignored)

    def _settle(self, path: str, entry: Entry) -> None:
        held, waiting = entry.held, entry.waiting
        entry.held, entry.real = None, entry.real if entry.ignored else OVERTAKEN
        if waiting and not held and waiting.collected:
            entry.waiting = None
        elif waiting and held and self._spool.save(self._real, path, self._real.status(path)) == held.before:
            # Written again on top of a change that was then rejected: offer all that differs from the disk.
            waiting.before, waiting.contested = held.before, held.contested
            if waiting.before == waiting.after:
                entry.waiting = None

    def _yield_repositories(self) -> None:
        """Where the user has committed, staged or switched, all of the view's `.git` changes give way."""
        states = {git: repository_state(self._real, git) for git in self._repositories}
        moved = {git for git, state in states.items() if state != self._repositories[git]}
        self._repositories = states
        for path, entry in self._entries.items() if moved else ():
            if git_folder(path) in moved and not is_object(path):
                entry.real = OVERTAKEN

    def _is_overtaken(self, path: str, entry: Entry) -> bool:
        if entry.output and is_index(path):
            return entry.real == OVERTAKEN
        return entry.real != stamp(self._real.status(path))

    def _mirror(self, view: Tree) -> None:
        settled = [(path, e) for path, e in self._entries.items() if not e.waiting and not e.held]
        stale = [(path, e, self._real.status(path)) for path, e in settled if self._is_overtaken(path, e)]
        stale.sort(key=lambda item: item[2] is not None and not is_folder(item[2]))
        for path, entry, real in stale:
            # What is in the way belongs to an undecided change; the next refresh tries again.
            with suppress(NotADirectoryError, IsADirectoryError, FileNotFoundError, PermissionError):
                self._mirror_file(view, path, entry, real)

    def _mirror_file(self, view: Tree, path: str, entry: Entry, real: Status | None) -> None:
        written = self._surface.written
        content = None if entry.ignored else self._spool.save(self._real, path, real)
        own = written.status(path)
        if entry.stamp is not None and stamp(own) != entry.stamp:
            return  # written again just now
        if entry.stamp is None and own and stat.S_IFMT(own.st_mode) in (stat.S_IFREG, stat.S_IFLNK):
            return
        if real is None or is_folder(real):
            if entry.stamp is not None or (real is None and not is_folder(view.status(path))):
                view.remove(path)
            for folder in reversed(entry.folders):
                if not is_folder(self._real.status(folder)):
                    view.remove_if_empty(folder)
            if real:
                view.make_folder(path)
            del self._entries[path]
            return
        if not isinstance(content, Saved) or content != entry.shown:
            view.remove_if_empty(path)
            if stat.S_ISLNK(real.st_mode):
                view.make_link(path, self._real.target(path))
            elif stat.S_ISREG(real.st_mode):
                view.copy_file(self._real, path)
            else:
                return
            entry.stamp, entry.recent = stamp(written.status(path)), False
            if content and stamp(self._real.status(path)) != stamp(real):
                content = self._spool.save(written, path, written.status(path))
        entry.shown, entry.real, entry.output = content, stamp(real), False

    def _name_kept(self, ignores: Ignores) -> list[str]:
        kept, self._unnamed = self._unnamed, set()
        reviewed = {folder for path, e in self._entries.items() if not e.ignored for folder in parents(path)}
        folders = {folder for path in kept for folder in parents(path)} - reviewed
        ignored = ignores.among(f"{folder}/" for folder in folders)
        names = {next((f for f in parents(path) if f"{f}/" in ignored), path.rstrip("/")) for path in kept}
        return sorted(map(printable, names))


def _differ(shown: Status | None, real: Status | None) -> bool:
    """For a file that the view has not written: overlayfs reports the times of the one that it shows."""
    if shown is None or is_folder(shown):
        return False
    return real is None or (shown.st_size, shown.st_ctime_ns) != (real.st_size, real.st_ctime_ns)
