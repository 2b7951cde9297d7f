"""Refs that are stored in reftables. Git reads copies of the tables, in a repository of our own making."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from stagedoor.actors.draft.picture import Picture
from stagedoor.actors.draft.tree import Tree
from stagedoor.runtime.paths import join

_LIST_BYTES = 1 << 20
_TABLE = re.compile(rb"^[\w-]+\.(?:ref|log)$", re.MULTILINE)
_CONFIG = "[core]\nrepositoryformatversion = 1\n[extensions]\nrefStorage = reftable\nobjectFormat = {}\n"


class Refs(NamedTuple):
    branch: str | None
    commit: str | None
    stashes: frozenset[str]


class Reftables:
    """`folders` are those of the repository and, if it is another, of the work tree."""

    def __init__(self, picture: Picture, folders: Sequence[str], git: Callable[..., str]) -> None:
        self.folders = [join(folder, "reftable") for folder in dict.fromkeys(folders)]
        self.lists = [f"{folder}/tables.list" for folder in self.folders]
        self._picture = picture
        self._git = git
        self._known: dict[bool, tuple[list[str], Refs]] = {}  # of the picture, and of the real folder

    def files(self, source: Picture | Tree) -> list[str]:
        """Each list, and the tables that it names."""
        return self.lists + [
            f"{folder}/{name.decode()}"
            for folder, path in zip(self.folders, self.lists, strict=True)
            for name in _TABLE.findall(source.read(path, _LIST_BYTES))
        ]

    def refs(self, source: Picture | Tree) -> Refs:
        """A table never changes, so their names tell whether anything has."""
        files, is_real = self.files(source), source is self._picture.real
        if is_real not in self._known or self._known[is_real][0] != files:
            self._known[is_real] = files, self._read(source, files)
        return self._known[is_real][1]

    def _read(self, source: Picture | Tree, files: list[str]) -> Refs:
        with tempfile.TemporaryDirectory(prefix="stagedoor-") as scratch:
            places = dict(zip(self.folders, (scratch, f"{scratch}/worktrees/own"), strict=False))
            for place in places.values():
                for name in ("reftable", "refs"):
                    os.makedirs(f"{place}/{name}")
                _write(f"{place}/HEAD", "ref: refs/heads/.invalid\n")
            own = places[self.folders[-1]]
            if own != scratch:
                _write(f"{own}/commondir", "../..\n")
            is_long = source.read(files[-1], 28)[24:] == b"s256"
            _write(f"{scratch}/config", _CONFIG.format("sha256" if is_long else "sha1"))
            for path in files:
                folder, name = os.path.split(path)
                found = source.find(path) if isinstance(source, Picture) else (source,)
                with suppress(OSError), open(f"{places[folder]}/reftable/{name}", "wb") as copy:
                    if found:
                        with found[0].open(path) as table:
                            shutil.copyfileobj(table, copy)

            def ask(*args: str) -> list[str]:
                with suppress(OSError):  # there is no such ref
                    return self._git(scratch, f"--git-dir={own}", *args).split()
                return []

            branch, commit = ask("symbolic-ref", "HEAD"), ask("rev-parse", "--verify", "HEAD")
            stashes = ask("rev-list", "--walk-reflogs", "refs/stash", "--")
        return Refs(next(iter(branch), None), next(iter(commit), None), frozenset(stashes))


def _write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)
