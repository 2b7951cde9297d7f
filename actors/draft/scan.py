"""Sorting a draft's own files into what is reviewed and what git ignores."""

import os
import stat
from collections.abc import Container, Iterator

from msgspec import Struct

from stagedoor.actors.draft.picture import Picture
from stagedoor.actors.draft.tree import TEMPORARY, Status, is_folder
from stagedoor.actors.workspace.ignores import Ignores
from stagedoor.protocol.text import clean
from stagedoor.runtime.paths import join


class Scan(Struct):
    files: dict[str, Status] = {}
    deleted: set[str] = set()  # real files with a whiteout or a folder in their place
    covers: set[str] = set()  # real folders that are hidden as a whole
    ignored: set[str] = set()  # outermost; none is entered
    unfit: dict[str, str] = {}  # what no change can hold, and why
    litter: list[str] = []  # what an idle draft has no use for
    has_empty_folder: bool = False


class Scanner:
    def __init__(self, picture: Picture) -> None:
        self._picture = picture
        self._reviewed_folders: set[str] = set()

    def scan(self, entries: Container[str], outputs: Container[str]) -> Scan:
        """Known `entries` and `outputs` keep their kind, so only new paths are held against the rules."""
        picture, scan, ignores = self._picture, Scan(), Ignores(self._picture.real.top)
        waiting, folders, opaque = [("", False)], set[str](), set[str]()
        while waiting:
            folder, is_covered = waiting.pop()  # depth first, as suits a tour
            inside = picture.own.entries(folder)
            scan.has_empty_folder |= bool(folder and not inside)
            for name, status in picture.respelled(folder, () if is_covered else inside).items():
                if not self._is_ignored(join(folder, name), ignores):
                    (scan.covers if is_folder(status) else scan.deleted).add(join(folder, name))
            for name, own in inside.items():
                path = f"{folder}/{name}" if folder else name
                if stat.S_ISREG(own.st_mode) and path in entries and path not in picture.covers:
                    scan.files[path] = own
                    continue
                is_whiteout = picture.is_whiteout(path, own)
                real = None if is_covered else picture.real.status(path)
                is_file = not is_whiteout and (stat.S_ISREG(own.st_mode) or stat.S_ISLNK(own.st_mode))
                if TEMPORARY.match(name) or (is_whiteout and not real):
                    scan.litter.append(path)
                    continue
                if clean(name) != name:
                    scan.unfit[path] = "Its name is not UTF-8."
                    continue
                if real and not is_folder(real) and not is_file and not self._is_ignored(path, ignores):
                    scan.deleted.add(path)
                if path not in entries or is_folder(own):
                    spelled = f"{path}/" if is_folder(real if is_whiteout else own) else path
                    if path in outputs or self._is_ignored(spelled, ignores):
                        scan.ignored.add(path)
                        continue
                if not (is_file or is_whiteout or is_folder(own)):
                    scan.unfit[path] = "It is a pipe, a socket or a device."
                    scan.deleted.discard(path)
                    continue
                hides = not is_folder(own) or picture.is_opaque(path)
                if hides and is_folder(real):
                    scan.covers.add(path)
                if is_file:
                    scan.files[path] = own
                elif is_folder(own):
                    folders.add(path)
                    opaque.update([path] * (hides and not is_covered))
                    waiting.append((path, is_covered or hides))
        picture.folders, picture.opaque = folders, opaque
        return scan

    def real_files(self, cover: str) -> Iterator[tuple[str, Status]]:
        """Those below a cover that git does not ignore."""
        picture, ignores = self._picture, Ignores(self._picture.real.top)
        waiting = [cover]
        for folder in waiting:
            for name, status in picture.real.entries(folder).items():
                path = join(folder, name)
                if path in picture.hidden or clean(name) != name:
                    continue
                if not is_folder(status):
                    yield path, status
                elif not self._is_ignored(f"{path}/", ignores):
                    waiting.append(path)

    def _own_folders(self, ignored: Container[str]) -> list[str]:
        """Each before those in it."""
        own, folders, waiting = self._picture.own, [], [""]
        with own.tour():
            while waiting:
                folders.append(folder := waiting.pop())
                inside = (join(folder, name) for name in own.subfolders(folder))
                waiting += [path for path in inside if path not in ignored]
        return folders[1:]

    def drop_needless_folders(self, ignored: Container[str]) -> None:
        """An empty own folder would outlive the real one that it was made for."""
        picture, merging = self._picture, {"": None}
        for path in self._own_folders(ignored):
            merges = os.path.dirname(path) in merging and not picture.is_opaque(path)
            if merges and os.path.isdir(os.path.join(picture.real.top, path)):
                merging[path] = None
        for folder in filter(None, reversed(merging)):
            picture.own.remove_if_empty(folder)

    def _is_ignored(self, path: str, ignores: Ignores) -> bool:
        if path in self._reviewed_folders:
            return False
        if ignores.among([path]):
            return True
        if path.endswith("/"):
            self._reviewed_folders.add(path)
        return False
