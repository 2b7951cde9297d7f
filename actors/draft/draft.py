"""One chat's draft: its stored parts, the processes in it, and keeping it in step with both sides.

Every method blocks, and one thread at a time calls them.
"""

import os
import stat
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Literal

from msgspec import Struct

from stagedoor.actors.change import Change, Content
from stagedoor.actors.draft import manifest as stored
from stagedoor.actors.draft import space
from stagedoor.actors.draft.baseline import Baseline
from stagedoor.actors.draft.clashes import WHOLE
from stagedoor.actors.draft.contents import Contents, examine, has_content
from stagedoor.actors.draft.copy import Copy
from stagedoor.actors.draft.edits import Edits, Writers
from stagedoor.actors.draft.git import Repository, Standing, locate
from stagedoor.actors.draft.outputs import Outputs
from stagedoor.actors.draft.overlay import Overlay
from stagedoor.actors.draft.picture import Picture
from stagedoor.actors.draft.scan import Scan
from stagedoor.actors.draft.settings import OWN_FILES, DraftKey, Settings
from stagedoor.actors.draft.surface import Access, Surface
from stagedoor.actors.draft.tree import Status, guarded, is_folder, printable, remove_folder
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.actors.workspace.ignores import Ignores
from stagedoor.actors.workspace.secrets import is_secret
from stagedoor.actors.workspace.text.merge import same_data
from stagedoor.protocol.text import clean, shorten
from stagedoor.runtime.paths import lies_in

_UNSTORED_TICKS = 1_000_000
_ANNOUNCED_FILES = 500  # at once; after a larger change, such as a checkout, a watcher has heard enough
_CLASH_CHARS = 16_000  # of the real files' lines, in one piece of news

# A command ends soon, and a job may not. A session, of an agent or a person, reads files again as it goes.
Role = Literal["command", "session", "job"]


class Process(Struct):
    """What one view's processes have done since that was last collected."""

    role: Role
    access: Access
    baseline: Baseline
    git: Standing
    outputs: set[str] | None  # that were there before it; None once its own are to stay
    is_running: bool = True
    written: set[str] = set()
    kept: set[str] = set()
    unfit: dict[str, str] = {}


class Draft:
    def __init__(self, key: DraftKey, settings: Settings) -> None:
        self.key = key
        self._check_root()
        self.settings = settings
        self.folder = folder = f"{settings.folder}/{key.chat}"
        os.makedirs(f"{folder}/{OWN_FILES}", exist_ok=True)
        self.contents = Contents(f"{folder}/contents")
        self.manifest = manifest = stored.load_manifest(f"{folder}/manifest", self.contents)
        hidden = {os.path.relpath(path, key.root) for path in settings.hidden if lies_in(path, key.root)}
        self.picture = picture = Picture(key.root, f"{folder}/{OWN_FILES}", hidden, exact=True)
        picture.covers = manifest.covers
        self.edits = Edits(picture, manifest, self.contents, settings.limits.file_bytes)
        self.outputs = Outputs(picture, manifest)
        self.repository: Repository | None = None
        self.processes: dict[int, Process] = {}
        self.held: set[str] = set()  # paths that are being decided, and do not follow meanwhile
        self.news: list[str] = []  # for its agent
        self._unfit: dict[str, str] = {}
        self._saved = b""
        self._find_repository()
        self.surface = self._make_surface()
        self._recover()

    @property
    def running(self) -> list[Process]:
        return [process for process in self.processes.values() if process.is_running]

    def refresh(self, touched: Collection[str] = (), *, everything: bool = False) -> None:
        """Note what was written, and follow the real folder.

        Processes are shown the `touched` real paths, and with `everything` the rest too.
        """
        self._check_root()
        self.absorb()
        self._follow(touched)
        if not self.running:
            return
        self._announce(touched)
        if touched or everything:
            baseline = self.surface.baseline()
            for process in self.running:
                process.baseline = baseline if process.role == "session" else process.baseline
        self.surface.show(None if everything else touched)

    def enter(self, id: int, role: Role, access: Access, is_cancelled: Callable[[], bool] = bool) -> str:
        """Make ready for a process, and say where it will find the workspace."""
        self._check_root()
        is_first = not self.running
        self.absorb()
        if is_first and self.repository is None and self._find_repository():
            self.surface.leave_memory()
            self.surface = self._make_surface()
        self._follow(())
        baseline = self.surface.baseline()
        if is_first:
            self.manifest.live_since = baseline.since
            self.save()
            self._open_surface(is_cancelled)
        else:
            self.surface.show(None)
        outputs = None if role == "session" else set(self.outputs.known)
        self.processes[id] = Process(role, access, baseline, self.git_standing(), outputs)
        return self.surface.root

    def process(self, id: int) -> Process:
        if id not in self.processes:
            raise Refusal("no_view", "The view is gone.")
        return self.processes[id]

    def exited(self, id: int) -> None:
        """A view's processes are gone. With the last, so is the mount."""
        process = self.process(id)
        if not process.is_running:
            return
        if self.running != [process]:
            try:
                return self.absorb()
            finally:
                process.is_running = False
        try:
            self.surface.gather()
        finally:
            self.surface.close()
            process.is_running = False
        scan = self._note([process])
        self.manifest.live_since = None
        self.edits.rebased_at.clear()
        self._tidy(scan)

    def left(self) -> None:
        """A view is closed. In a draft that is idle now, the next step merges the real folder's edits in."""
        if self.key.is_on and not self.running:
            self._check_root()
            self._follow_outputs_and_git(())
        else:
            self.refresh()

    def absorb(self) -> None:
        if running := self.running:
            self.surface.gather()
            self._note(running)

    def write(self, change: Change) -> bool:
        """A file tool's change, unless the draft's file is no longer its `before`."""
        self.refresh()
        path, edits = change.path, self.edits
        if not same_data(self.content(path), change.before):
            return False
        if change.after:
            sizes, chat = self.settings.sizes, self.key.chat
            space.check_write(self.settings, sizes.get(chat, 0), size := 2 * len(change.after.data))
            sizes[chat] = sizes.get(chat, 0) + size  # the file, and its version
        if path not in edits.entries and (own := self.picture.own.status(path)):
            edits.note_file(path, own, None)  # ignored output, which is reviewed from now on
        edits.write(path, change.after)
        self.outputs.rewritten(path)
        self.show_edits()
        return True

    def against_real(self, change: Change) -> Change | None:
        """A change to the draft's own version of a file, as one to the real file. None if it has none."""
        path, real = change.path, self.picture.real
        version, content = examine(real, path, real.status(path), self.edits.file_bytes)
        if not has_content(version):
            raise Refusal("too_large", f"The real {printable(path)} is too large to be replaced.")
        if same_data(content, change.before) and not self.picture.own.status(path):
            return None
        return Change(path, content, change.after)

    def show_real(self, path: str) -> None:
        """A change has landed that began from the draft's own version of the file."""
        self.absorb()
        if path in self.edits.entries:
            self.edits.revert([path])
        else:
            self.picture.reset(path)
            self.outputs.rewritten(path)
        self.show_edits()

    def content(self, path: str) -> Content | None:
        found = self.picture.find(path)
        return examine(found[0], path, found[1], self.edits.file_bytes)[1] if found else None

    def show_edits(self) -> None:
        """After a change to the picture."""
        if self.running:
            self.surface.show(())
        else:
            self.edits.forget_copies()

    def shed(self, place: space.Place, since: int) -> None:
        """Make room again after processes took too much, before any of that is noted."""
        listed = {path for path, entry in self.edits.entries.items() if has_content(entry.draft)}
        space.remove_recent(place, since, listed)
        if self.picture.mount:  # which would hold on to the removed files
            self.surface.show(None)

    def drop_unfit(self, paths: Collection[str]) -> None:
        for path in paths:
            self.picture.reset(path)
            self._unfit.pop(path, None)

    def other_branch(self) -> str | None:
        """The real folder's, if that is not the one on which the draft began."""
        began = self.manifest.branch
        now = self.repository.real_branch() if began and self.repository else None
        return None if now == began else now

    def git_standing(self) -> Standing:
        return self.repository.standing() if self.repository else Standing()

    def save(self) -> None:
        manifest = self.manifest
        manifest.covers = self.picture.covers
        is_empty = not (manifest.set_aside or any(entry.is_change for entry in manifest.entries.values()))
        if is_empty or manifest.branch is None:
            manifest.branch = None if is_empty or not self.repository else self.repository.real_branch()
        self._saved = stored.store(f"{self.folder}/manifest", manifest, unless=self._saved)
        if not (manifest.entries or manifest.set_aside or manifest.turns or self.processes):
            self.contents.clear()

    def close(self) -> None:
        """Leave memory. Processes that still run lose their view."""
        try:
            for id in self.processes:
                self.exited(id)
            self.save()
            self.surface.leave_memory()
        finally:
            self.surface.close()

    def _open_surface(self, is_cancelled: Callable[[], bool]) -> None:
        try:
            with guarded(space.copy_guard(self.settings, is_cancelled)):
                self.surface.open()
        except Refusal:
            remove_folder(f"{self.settings.copies}/{self.key.chat}/w")
            self.surface = self._make_surface()
            self.manifest.live_since = None
            raise

    def _check_root(self) -> None:
        """A folder that is unmounted or moved for a while must not pass for one whose files were deleted."""
        if not os.path.isdir(self.key.root):
            raise Refusal("no_view", f"The workspace {printable(self.key.root)} is not a folder any more.")

    def _find_repository(self) -> bool:
        if location := locate(self.key.root):
            picture = self.picture
            if not lies_in(location.shared, self.key.root):
                os.makedirs(f"{self.folder}/git", exist_ok=True)
                picture = Picture(location.shared, f"{self.folder}/git")
            self.repository = Repository(location, picture, self.manifest)
        return location is not None

    def _make_surface(self) -> Surface:
        repository, kind = self.repository, Copy if self.settings.kind == "copy" else Overlay
        pictures = list(dict.fromkeys([self.picture, repository.picture if repository else self.picture]))
        return kind(self.key.chat, pictures, repository.location if repository else None, self.settings)

    def _recover(self) -> None:
        """A crash may have come between a write and the manifest that tells of it."""
        manifest = self.manifest
        remove_folder(f"{self.folder}/export")
        self.edits.forget_reverted()
        baseline = Baseline(self.picture, manifest.live_since or 0)

        def is_overtaken(path: str, real: Status | None) -> bool:
            if manifest.live_since:
                return baseline.is_overtaken(path, real)
            # With no process, only the server wrote, and it knew the real file of that time.
            return bool(real) and not is_folder(real) and self.picture.is_older_than_real(path)

        # A reviewer may hold a version that was never stored. What is found now must be newer than that.
        clock, manifest.clock = manifest.clock, manifest.clock + _UNSTORED_TICKS
        scan = self._note([], Writers(baseline.since, is_overtaken))
        if manifest.clock == clock + _UNSTORED_TICKS:
            manifest.clock = clock
        manifest.live_since = None
        if not self.key.is_on:  # what waited has expired, and the journal has its text
            changes = self.edits.changes()
            self.edits.revert([path for path, each in changes.items() if not each.caution or each.base])
            self.drop_unfit(scan.unfit)
        self._tidy(scan)

    def _note(self, running: list[Process], writers: Writers | None = None) -> Scan:
        if writers is None:
            # Writes cannot be told apart, and are most likely those of what runs for the shortest time.
            roles = ("command", "session", "job")
            baseline = min(running, key=lambda it: (roles.index(it.role), it.baseline.since)).baseline
            writers = Writers(baseline.since, partial(self.surface.is_overtaken, baseline=baseline))
        edits = self.edits
        with self.picture.own.tour(), self.picture.real.tour():
            scan = edits.scanner.scan(edits.entries, self.outputs.known)
            written = edits.note(scan, writers)
        kept = self.outputs.note(scan.ignored, written)
        if self.repository:
            self.repository.note()
        if self.key.is_on:
            edits.mark_contested(written)
        unfit = {path: why for path, why in scan.unfit.items() if path not in self._unfit}
        self._unfit = scan.unfit
        for process in running:
            process.written.update(written)
            process.kept.update(kept)
            process.unfit |= unfit
        return scan

    def _follow(self, touched: Collection[str]) -> None:
        skipping = self.held | self.manifest.landing
        self.edits.follow(merging=self.key.is_on, skipping=skipping, is_away=bool(self.other_branch()))
        self._follow_outputs_and_git(touched)

    def _follow_outputs_and_git(self, touched: Collection[str]) -> None:
        edits = self.edits
        if overtaken := self.outputs.follow(touched):
            self.news.append(f"The real folder's newer version has replaced yours of {named(overtaken)}.")
        if self.repository:
            self.repository.follow()
        if clashes := [path for path in edits.new_clashes if path in edits.changes()]:
            self.news.append(
                f"Your draft clashes with edits that were made in the real folder to {named(clashes)}. The "
                "draft still has your version of those lines. The user chooses, or asks you to combine them."
                + shorten("".join(map(self._their_lines, clashes)), _CLASH_CHARS)
            )
        edits.new_clashes.clear()
        if not self.running:
            edits.forget_copies()

    def _their_lines(self, path: str) -> str:
        """For the agent, which has no other way to see them."""
        sides = [clash.theirs for clash in self.edits.entries[path].clashes if clash != WHOLE]
        if is_secret(f"{self.key.root}/{path}", "".join(sides).encode()):
            return ""
        start = f"\nAt a clash in {printable(path)}, the real file"
        return "".join(
            f"{start} has:\n{lines}" if lines else f"{start} has no such lines." for lines in sides
        )

    def _announce(self, touched: Collection[str]) -> None:
        picture, edits = self.picture, self.edits
        paths = sorted(path for path in touched if clean(path) == path and path not in edits.entries)
        ignored = Ignores(self.key.root).among(paths)
        for path in [path for path in paths if path not in ignored][:_ANNOUNCED_FILES]:
            real = picture.real.status(path)
            if real and (is_folder(real) or (stat.S_ISREG(real.st_mode) and real.st_size > edits.file_bytes)):
                continue
            if not picture.own.status(path) and not any(lies_in(path, each) for each in picture.hidden):
                with suppress(NotADirectoryError, IsADirectoryError, FileNotFoundError, PermissionError):
                    edits.adopt(path, partial(self.surface.announce, path, real))

    def _tidy(self, scan: Scan) -> None:
        known = len(self.edits.entries), len(self.outputs.known)
        for path in scan.litter:
            self.picture.own.remove(path)
        self.edits.forget_copies()
        self.outputs.forget_spent()
        if (
            scan.has_empty_folder
            or scan.litter
            or known != (len(self.edits.entries), len(self.outputs.known))
        ):
            self.edits.scanner.drop_needless_folders(self.outputs.known)


def named(paths: Collection[str], most: int = 20) -> str:
    names = ", ".join(printable(path) for path in sorted(set(paths))[:most])
    return f"{names} and {len(paths) - most:,} more" if len(paths) > most else names
