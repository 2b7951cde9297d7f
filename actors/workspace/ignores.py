"""What git would ignore, by the rules on the real disk. Nothing that a chat wrote in its draft counts."""

import bisect
import functools
import os
import stat
import subprocess
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from stagedoor.actors.workspace.disk import RealDisk
from stagedoor.actors.workspace.leftovers import CACHES

if TYPE_CHECKING:
    from stagedoor.actors.workspace.globs import Rules

GIT_SECONDS = 60
RULES_BYTES = 1024 * 1024
SETTINGS_SECONDS = 60  # how long a change to the system's git config, or to an included one, can go unseen
# Tools fill these unasked. Most bring a `.gitignore` of their own, which does not count: it is in the draft.
TOOL_FOLDERS = CACHES | {".tox", ".venv", "node_modules"}


def git_folder(path: str) -> str | None:
    """The `.git` that a path is, or lies in."""
    if ".git" not in path.lower():
        return None
    parts = path.split("/")
    index = next((index for index, part in enumerate(parts) if part.lower() == ".git"), None)
    return None if index is None else "/".join(parts[: index + 1])


def git_folders(top: str) -> tuple[str, str]:
    """A work tree's own git folder and the shared one, which differ in a linked worktree."""
    own = _pointed_to(top, ".git", "gitdir: ") or os.path.join(top, ".git")
    return own, _pointed_to(own, "commondir", "") or own


class Ignores:
    """The rules as they stand now: make one for each command or search. Its methods block.

    Paths are relative to `root`. In doubt a path is not ignored, and so is reviewed. Where there is no index
    to say what is source, all that is on the disk may be, and only new paths are ignored, unless `existing`.
    """

    def __init__(self, root: str, *, existing: bool = False) -> None:
        self._root = os.path.realpath(root).rstrip("/") + "/"
        self._existing = existing
        self._folders: dict[str, _Folder | None] = {}
        self._too_slow = False

    def among(self, paths: Iterable[str]) -> set[str]:
        """Those that are ignored or belong to a `.git`. A folder is given with a final slash.

        A folder is ignored only if its repository tracks nothing in it. All below it is then ignored too,
        but for a repository nested further down, whose files go by its own rules.
        """
        return {path for path in paths if git_folder(path) or self._is_ignored(path)}

    def tracks(self, path: str) -> bool:
        """Whether the index has this path, or any below it."""
        folder = self._folder(_parent(path))
        return folder is not None and folder.repository.tracks(self._root + path.rstrip("/"))

    def matches(self, path: str) -> bool:
        """Whether the rules name this path or a folder above it, tracked or not."""
        folder = self._folder(_parent(path))
        if folder is None:
            return False
        if folder.excluded or (not path.endswith("/") and self._excludes(folder, self._root + path)):
            return True
        return folder.tool_folder is not None and not folder.repository.tracks(folder.tool_folder)

    def _is_ignored(self, path: str) -> bool:
        folder = self._folder(_parent(path))
        if folder is None or not self.matches(path):
            return False
        absolute = self._root + path.rstrip("/")
        if folder.repository.index is None:
            return self._existing or not os.path.lexists(absolute)
        return not folder.repository.tracks(absolute)

    def _folder(self, path: str) -> "_Folder | None":
        """What holds in a folder, given with its slash. None beyond a symlink, where git will not look."""
        if not self._folders:
            self._folders[""] = self._top()
        unknown = []
        while path not in self._folders:
            unknown.append(path)
            path = _parent(path[:-1])
        folder = self._folders[path]
        for path in reversed(unknown):
            folder = self._folders[path] = folder and self._enter(folder, self._root + path)
        return folder

    def _top(self) -> "_Folder | None":
        above = self._root
        while above and not os.path.lexists(above + ".git"):
            above = _parent(above[:-1])
        if above in ("", self._root):
            return _Repository(self._root, self._root).top()
        # A repository further up counts only if it tracks something here: it may ignore the whole workspace.
        repository = _Repository(above, self._root)
        if not repository.index:
            return _Repository(self._root, self._root).top()
        folder: _Folder | None = repository.top()
        for name in self._root[len(above) : -1].split("/"):
            above += name + "/"
            folder = folder and self._enter(folder, above)
        return folder and folder._replace(tool_folder=None)

    def _enter(self, parent: "_Folder", path: str) -> "_Folder | None":
        mode = _mode(path[:-1]) if parent.exists else 0
        if stat.S_ISLNK(mode):
            return None
        exists = stat.S_ISDIR(mode)
        if exists and os.access(path + ".git", os.F_OK):
            return _Repository(path, path).top()
        excluded = parent.excluded or self._excludes(parent, path)
        rules = parent.rules
        if exists and not excluded:
            rules = parent.repository.rules(path, path + ".gitignore") + rules
        is_tool_folder = path[:-1].rpartition("/")[2] in TOOL_FOLDERS
        tool_folder = parent.tool_folder or (path[:-1] if is_tool_folder else None)
        return _Folder(parent.repository, rules, exists, excluded, tool_folder)

    def _excludes(self, folder: "_Folder", path: str) -> bool:
        try:
            for base, rules in () if self._too_slow else folder.rules:
                if (verdict := rules.verdict(path[len(base) :])) is not None:
                    return verdict
        except TimeoutError:
            self._too_slow = True
        return False


class _Folder(NamedTuple):
    repository: "_Repository"
    rules: "tuple[tuple[str, Rules], ...]"  # each with the folder that it is relative to, strongest first
    exists: bool = True
    excluded: bool = False
    tool_folder: str | None = None  # the outermost one that it is, or lies in


class _Repository:
    """The work tree at `path`, which may have no `.git`. Only its part `within` is of interest."""

    def __init__(self, path: str, within: str) -> None:
        self._path = path
        self._within = within
        self._git, self._shared = git_folders(path)
        home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        personal = os.environ.get("GIT_CONFIG_GLOBAL") or os.path.expanduser("~/.gitconfig")
        configs = (f"{self._shared}/config", f"{self._git}/config.worktree", personal, f"{home}/git/config")
        settings = _settings(path, (*map(_stamp, configs), time.monotonic() // SETTINGS_SECONDS))
        self._excludes_file = os.path.expanduser(settings.get("core.excludesfile", f"{home}/git/ignore"))
        self._fold_case = settings.get("core.ignorecase", "").lower() in ("true", "yes", "on", "1")

    def top(self) -> _Folder:
        files = (f"{self._shared}/info/exclude", os.path.join(self._path, self._excludes_file))
        rules = self.rules(self._path, self._path + ".gitignore")
        for file in files:  # unlike a .gitignore, these may be symlinks
            rules += self.rules(self._path, os.path.realpath(file))
        return _Folder(self, rules)

    def rules(self, base: str, file: str) -> "tuple[tuple[str, Rules], ...]":
        data = _read(file)
        return ((base, _parsed(data, self._fold_case)),) if data else ()

    @functools.cached_property
    def index(self) -> list[str] | None:
        """The tracked paths, sorted. None with no repository, or where git is missing or refuses."""
        with suppress(OSError, subprocess.SubprocessError):
            if os.path.isdir(self._git):
                return _tracked(self._within, _stamp(f"{self._git}/index"))
        return None

    def tracks(self, absolute: str) -> bool:
        index, path = self.index or [], absolute[len(self._within) :]
        if not path:
            return bool(index)
        exact, below = bisect.bisect_left(index, path), bisect.bisect_left(index, f"{path}/")
        return path in index[exact : exact + 1] or "".join(index[below : below + 1]).startswith(f"{path}/")


@functools.lru_cache(maxsize=256)
def _parsed(data: bytes, fold_case: bool) -> "Rules":
    from stagedoor.actors.workspace.globs import Rules  # its libraries are slow to import

    return Rules(data, fold_case=fold_case)


@functools.lru_cache(maxsize=8)
def _tracked(folder: str, index_stamp: object) -> list[str]:
    return sorted(_git(folder, "ls-files", "-z"))


@functools.lru_cache(maxsize=64)
def _settings(folder: str, config_stamps: object) -> dict[str, str]:
    try:
        lines = _git(folder, "config", "-z", "--get-regexp", r"^core\.(excludesfile|ignorecase)$")
    except (OSError, subprocess.SubprocessError):  # also where neither is set
        return {}
    return {
        key: value if equals else "true" for key, equals, value in (line.partition("\n") for line in lines)
    }


def _git(folder: str, *args: str) -> list[str]:
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith("GIT_CONFIG")
    }
    done = subprocess.run(
        ["git", "-C", folder, "-c", "core.fsmonitor=false", *args],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=environment,
        timeout=GIT_SECONDS,
        check=True,
    )
    return os.fsdecode(done.stdout).split("\0")[:-1]


def _parent(path: str) -> str:
    """With its final slash. A folder that is given with one is its own answer."""
    return path[: path.rfind("/") + 1]


def _pointed_to(folder: str, file: str, prefix: str) -> str | None:
    target = os.fsdecode(_read(os.path.join(folder, file))).removeprefix(prefix).rstrip("\r\n")
    return os.path.join(folder, target) if target and "\0" not in target else None


def _read(file: str) -> bytes:
    try:
        return RealDisk().read(file, RULES_BYTES)
    except OSError:
        return b""


def _mode(path: str) -> int:
    try:
        return os.lstat(path).st_mode
    except OSError:
        return 0


def _stamp(file: str) -> object:
    try:
        found = os.stat(file)
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
