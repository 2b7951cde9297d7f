"""From a path as someone spelled it to the real one, and the guard on where that may lie."""

import copy
import difflib
import errno
import os
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from stagedoor.actors.workspace import refusals
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.actors.workspace.disk import Disk, Entry
from stagedoor.actors.workspace.refusals import shown
from stagedoor.protocol.text import clean, plain

PATH_BYTES = 4096
NAME_CHARS = 255
LINK_HOPS = 40
HINT_NAMES = 2000  # how many names of a folder are compared with a missing one


class Place(NamedTuple):
    path: str  # relative to the root, unless it lies outside
    absolute: str
    entry: Entry | None
    missing: tuple[str, ...] = ()  # the parents that do not exist, outermost first, spelled like `path`

    def file(self) -> Entry:
        """The regular file that is here, or else a refusal that says what is."""
        if self.entry is None:
            raise refusals.not_found(self.path)
        if self.entry.kind == "folder":
            raise Refusal(
                "is_directory", f"{shown(self.path)} is a folder. Name a file; list_directory helps."
            )
        if self.entry.kind != "file":
            raise Refusal("not_text", f"{shown(self.path)} is a pipe, a socket or a device, not a text file.")
        return self.entry


class Paths:
    """Inside this class the top of the file system is the empty string, so that joining is uniform."""

    def __init__(self, root: str, disk: Disk, *, guard: bool, hidden: Sequence[str]) -> None:
        self._disk = disk
        self._guard = guard
        self._root = self._real(root)
        self._inside = self._root + "/"
        # Folded, since one that does not exist yet has no true spelling to compare with.
        self._hidden = tuple({fold(self._real(path)) + "/" for path in hidden})

    def over(self, disk: Disk) -> "Paths":
        other = copy.copy(self)
        other._disk = disk
        return other

    @property
    def root(self) -> str:
        return self._root or "/"

    def relative(self, absolute: str) -> str:
        return "." if absolute == self.root else absolute.removeprefix(self._inside)

    def absolute(self, path: str) -> str:
        return path if path.startswith("/") else self._inside + path

    def is_hidden(self, absolute: str) -> bool:
        return bool(self._hidden) and (fold(absolute) + "/").startswith(self._hidden)

    def resolve(self, spelled: str, *, follow: bool = True) -> Place:
        """Where a tool's path leads. Without `follow`, a symlink at its end is itself the place.

        A missing name stands for the one name in its folder that looks the same, if there is one.
        """
        _check_spelling(spelled)
        try:
            absolute, entry, absent = self._walk(self._root, spelled, follow, forgiving=True)
        except OSError as error:
            # What went wrong in a forbidden place is not for the caller to know.
            self._check(error.filename or self._root, spelled)
            raise refusals.from_os_error(error, spelled) from None
        self._check(absolute, spelled)
        path = self.relative(absolute or "/")
        if clean(path) != path:
            raise Refusal("bad_path", f"{shown(spelled)} leads to a name that is not UTF-8. Rename it first.")
        missing: list[str] = []
        parent = path
        while len(missing) < absent - 1 and (parent := parent.rpartition("/")[0]):
            missing.append(parent)
        return Place(path, absolute or "/", entry, tuple(reversed(missing)))

    def nearest(self, spelled: str) -> str | None:
        """For a path that does not exist: the same, with its first missing name as the likest that does."""
        place = self.resolve(spelled)
        missing = self.absolute(place.missing[0]) if place.missing else place.absolute
        folder, _, name = missing.rpartition("/")
        names = {
            n.lower(): n for n in self._names(folder)[:HINT_NAMES] if not self.is_hidden(f"{folder}/{n}")
        }
        for near in difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.75):
            return self.relative(f"{folder}/{names[near]}{place.absolute[len(missing) :]}")
        return None

    def admit(self, path: str) -> str:
        """Check the path of a change without looking at the disk, and make it absolute."""
        _check_spelling(path)
        absolute = self.absolute(path)
        if not {"", ".", ".."}.isdisjoint(absolute[1:].split("/")):
            self._check(os.path.normpath(absolute), path)
            raise Refusal("bad_path", f"{shown(path)} is not the real path of a file.")
        self._check(absolute, path)
        return absolute

    def revisit(self, path: str) -> Place:
        """What is at a change's path now. Its parents were real folders, and may have become nothing else."""
        absolute = self.admit(path)
        missing: list[str] = []
        end = path.find("/", 1)
        while end >= 0:
            parent = path[:end]
            entry = None if missing else self._disk.stat(self.absolute(parent))
            if entry is None:
                missing.append(parent)
            elif entry.kind == "link":
                self.resolve(path, follow=False)
                raise refusals.conflict(path, f"{shown(parent)} is now a symlink")
            elif entry.kind != "folder":
                raise refusals.conflict(path, f"{shown(parent)} is now a file, not a folder")
            end = path.find("/", end + 1)
        return Place(path, absolute, None if missing else self._disk.stat(absolute), tuple(missing))

    def _is_outside(self, absolute: str) -> bool:
        return self._guard and not (absolute + "/").startswith(self._inside)

    def _check(self, absolute: str, spelled: str) -> None:
        if self._is_outside(absolute):
            text = f"{shown(spelled)} leads outside the workspace. Use a path under {shown(self.root)}."
            raise Refusal("outside_workspace", text)
        if self.is_hidden(absolute):
            text = f"{shown(spelled)} is the server's own state or config, which no tool may touch."
            raise Refusal("outside_workspace", text)

    def _real(self, path: str) -> str:
        path = os.path.abspath(path)
        try:
            return self._walk("", path, True)[0]
        except OSError:
            return path

    def _walk(
        self, start: str, spelled: str, follow: bool, forgiving: bool = False
    ) -> tuple[str, Entry | None, int]:
        """The real path, what is there, and how many of its last components do not exist."""
        here = "" if spelled.startswith("/") else start
        ahead = spelled.split("/")[::-1]
        entry: Entry | None = None
        absent = hops = 0
        while ahead:
            name = ahead.pop()
            if entry is not None and entry.kind != "folder":
                raise OSError(errno.ENOTDIR, "", here)
            entry = None
            if name == "..":
                here, absent = here.rpartition("/")[0], max(absent - 1, 0)
            elif name not in ("", "."):
                entry = None if absent else self._disk.stat(f"{here}/{name}")
                if (
                    entry is None
                    and forgiving
                    and not absent
                    and not hops
                    and (twin := self._lookalike(here, name))
                ):
                    name, entry = twin, self._disk.stat(f"{here}/{twin}")
                if entry is None:
                    here, absent = f"{here}/{name}", absent + 1
                elif entry.kind == "link" and (follow or ahead):
                    if (hops := hops + 1) > LINK_HOPS:
                        raise OSError(errno.ELOOP, "", here)
                    target = os.fsdecode(self._disk.read_link(f"{here}/{name}"))
                    ahead += target.split("/")[::-1]
                    here, entry = "" if target.startswith("/") else here, None
                else:
                    here = f"{here}/{self._true_name(here, name)}"
        if entry is None and not absent:
            entry = self._disk.stat(here or "/")
        return here, entry, absent

    def _names(self, folder: str) -> list[str]:
        try:
            return self._disk.names(folder or "/")
        except OSError:
            return []

    def _lookalike(self, folder: str, name: str) -> str | None:
        if name.isascii() and set(name).isdisjoint(" '\""):  # spares most new files a listing
            return None
        wanted = _appearance(name)
        twins = [each for each in self._names(folder) if _appearance(each) == wanted]
        return twins[0] if len(twins) == 1 else None

    def _true_name(self, folder: str, name: str) -> str:
        """The name as the folder stores it. It is listed only if the disk takes another spelling too."""
        others = {name.swapcase()}
        if not name.isascii():
            others |= {unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)}
        for other in others - {name}:
            try:
                if self._disk.stat(f"{folder}/{other}") is not None:
                    names = self._disk.names(folder or "/")
                    folded = fold(name)
                    return name if name in names else next((n for n in names if fold(n) == folded), name)
            except OSError:
                continue
        return name


def is_under_git(path: str) -> bool:
    # HFS+ ignores some invisible characters in names.
    plain = path if path.isascii() else "".join(c for c in path if unicodedata.category(c) != "Cf")
    return "/.git/" in f"/{plain.lower()}/"


def _appearance(name: str) -> str:
    return name if name.isascii() else unicodedata.normalize("NFC", plain(name))


def fold(path: str) -> str:
    return path.lower() if path.isascii() else unicodedata.normalize("NFD", path.casefold())


def _check_spelling(path: str) -> None:
    if not path.strip():
        raise Refusal("blank_path", "The path is blank. Give one relative to the workspace root.")
    if "\0" in path or clean(path) != path:
        raise Refusal("bad_path", f"The path {shown(path)} holds a NUL or is not valid Unicode.")
    if len(path) > NAME_CHARS and (
        len(path.encode()) >= PATH_BYTES or any(len(name) > NAME_CHARS for name in path.split("/"))
    ):
        raise Refusal("bad_path", f"The path {shown(path)} is too long. Use a shorter name.")
