"""A draft's git-ignored output. It is kept by the folder, and too large to be looked through each time."""

import hashlib
import os
import stat
from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from stagedoor.actors.draft.manifest import Count, Manifest, Output
from stagedoor.actors.draft.picture import Picture
from stagedoor.actors.draft.tree import Status, Tree, is_folder
from stagedoor.actors.workspace.ignores import git_folder
from stagedoor.actors.workspace.leftovers import CACHES
from stagedoor.runtime.paths import join, lies_in, parents

_MARKED_FILES = 1000  # nearest the folder's top


def mark(tree: Tree, path: str) -> bytes:
    """Differs once a file has changed, or a folder near its top."""
    if (top := tree.status(path)) is None:
        return b""
    found = [(path, top), *islice(tree.walk(path), _MARKED_FILES if is_folder(top) else 0)]
    return _mark_of(found)


def _mark_of(found: Iterable[tuple[str, Status]]) -> bytes:
    facts = sorted((each, status.st_mode, status.st_size, status.st_mtime_ns) for each, status in found)
    return hashlib.sha256(repr(facts).encode()).digest()[:16]


class Outputs:
    def __init__(self, picture: Picture, manifest: Manifest) -> None:
        self._picture = picture
        self._manifest = manifest
        self.known = manifest.outputs

    def note(self, ignored: Collection[str], written: Collection[str]) -> list[str]:
        """Take in what processes have written, and name what they changed. `written` files are reviewed."""
        for path in self.known.keys() - ignored:
            if (count := self.known.pop(path).count) is None or count.files:
                self._manifest.tick()
        changed = []
        for path in ignored:
            output = self.known.setdefault(path, Output())
            if _is_listed(path) and (now := mark(self._picture.own, path)) != output.own_mark:
                revision = self._manifest.tick()
                self.known[path] = Output(now, output.real_mark, revision)
                if not any(lies_in(each, path) for each in written):
                    changed.append(path)
        return changed

    def follow(self, touched: Collection[str]) -> list[str]:
        """A real file that was written later than the draft's takes its place. Names those that did."""
        picture, overtaken = self._picture, []
        for path, output in self.known.items():
            if not _is_listed(path):
                continue
            real_mark = mark(picture.real, path)
            tops = [path] if real_mark != output.real_mark else [it for it in touched if lies_in(it, path)]
            output.real_mark, output.count = real_mark, None if tops else output.count
            if stale := [each for top in tops for each in self._overtaken(top)]:
                for each in stale:
                    picture.reset(each)
                self.rewritten(path)
                overtaken += [] if output.spent else stale
        return overtaken

    def listed(self, afresh: Collection[str] = ()) -> dict[str, Count]:
        """Those that have files to take. To count one `afresh` finds any change, however deep."""
        listed = {}
        for path, output in sorted(self.known.items()):
            if _is_listed(path) and not output.spent:
                if output.count is None or path in afresh:
                    output.count = self._count(path, output)
                if output.count.files:
                    listed[path] = output.count
        return listed

    def _count(self, path: str, output: Output) -> Count:
        files, deleted = list(self._own_files(path)), list(self._deleted_files(path))
        now = _mark_of([*files, *deleted])
        if output.counted_mark not in (b"", now):
            output.revision = self._manifest.tick()
        output.counted_mark = now
        return Count(len(files), sum(status.st_size for _, status in files), len(deleted))

    def export(self, path: str, target: Tree) -> dict[str, bool]:
        """Link what is to be taken into `target`. Gives the paths to replace, and False for any to delete."""
        picture = self._picture
        parts: dict[str, bool] = {}
        waiting = [path]
        for each in waiting:
            own = picture.own.status(each)
            if own is None or git_folder(each) or each in self._manifest.entries:
                continue
            if is_folder(own) and is_folder(picture.real.status(each)) and not picture.is_opaque(each):
                waiting += [join(each, name) for name in picture.own.entries(each)]
            elif picture.is_whiteout(each, own):
                parts |= {each: False} if picture.real.status(each) else {}
            elif is_folder(own) or _is_file(own):
                parts[each] = True
                for below, status in [(each, own), *(picture.own.walk(each) if is_folder(own) else ())]:
                    if git_folder(below) or picture.is_whiteout(below, status):
                        continue
                    if is_folder(status):
                        target.make_folder(below)
                    elif _is_file(status):
                        target.link(picture.own, below)
        return parts

    def spend(self, path: str, *, taken: bool) -> None:
        """After it was taken, or to discard it."""
        if not (taken and self._picture.mount):
            self._reset(path)
        self.rewritten(path)
        self.known[path].spent = True

    def forget_spent(self) -> None:
        assert self._picture.mount is None
        for path in [path for path, output in self.known.items() if output.spent]:
            self._reset(path)
            if not self._picture.own.status(path):
                del self.known[path]

    def _reset(self, path: str) -> None:
        """But for the files in it that are reviewed."""
        if not any(lies_in(each, path) for each in self._manifest.entries):
            self._picture.reset(path)
            self._picture.remove_empty_folders(path)
        elif path not in self._manifest.entries:
            for name in self._picture.own.entries(path):
                self._reset(join(path, name))

    def rewritten(self, path: str) -> None:
        """The server itself has changed this path, which may lie in an output."""
        for top in self.known.keys() & {*parents(path), path}:
            self.known[top].own_mark, self.known[top].count = mark(self._picture.own, top), None
            self._manifest.tick()

    def _overtaken(self, top: str) -> Iterator[str]:
        picture = self._picture
        waiting = [top]
        for path in waiting:
            own, real = picture.own.status(path), picture.real.status(path)
            if own is None or real is None or path in self._manifest.entries:
                continue
            if not is_folder(own):
                below = (status for _, status in picture.real.walk(path)) if is_folder(real) else ()
                if any(status.st_ctime_ns > own.st_ctime_ns for status in (real, *below)):
                    yield path
            elif is_folder(real) and not picture.is_opaque(path):  # one that was made anew stays whole
                both = picture.own.entries(path).keys() & picture.real.entries(path).keys()
                waiting += [join(path, name) for name in both]

    def _own_files(self, top: str) -> Iterator[tuple[str, Status]]:
        """But for mere copies of real files."""
        picture, status = self._picture, self._picture.own.status(top)
        found = dict(picture.own.walk(top)) if is_folder(status) else {top: status} if status else {}
        files = {path: own for path, own in found.items() if _is_file(own) and not git_folder(path)}
        real = picture.real.statuses(files)
        for path, own in files.items():
            twin = real.get(path)
            is_copy = twin and (twin.st_size, twin.st_mtime_ns) == (own.st_size, own.st_mtime_ns)
            if not (is_copy or path in self._manifest.entries or picture.is_whiteout(path, own)):
                yield path, own

    def _deleted_files(self, top: str) -> Iterator[tuple[str, Status]]:
        """The real ones that the draft does not show."""
        picture, waiting = self._picture, [top]
        for path in waiting:
            own, real = picture.own.status(path), picture.real.status(path)
            if own is None or real is None or path in self._manifest.entries:
                continue
            if not is_folder(real):
                yield from [(path, real)] * (is_folder(own) or picture.is_whiteout(path, own))
            elif is_folder(own) and not picture.is_opaque(path):
                waiting += [join(path, name) for name in picture.own.entries(path)]
            else:
                kept = dict(picture.own.walk(path))
                below = picture.real.walk(path)
                yield from ((it, status) for it, status in below if not (it in kept or is_folder(status)))


def _is_listed(path: str) -> bool:
    return os.path.basename(path) not in CACHES and not git_folder(path)


def _is_file(status: Status) -> bool:
    return stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
