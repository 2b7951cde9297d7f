"""What git says about the real folder. Nothing that a command wrote in its view is ever asked."""

import bisect
import functools
import hashlib
import os
import stat
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Sequence

from stagedoor.actors.draft.tree import Stamp, Tree, is_folder, stamp
from stagedoor.runtime.paths import join, parents

GIT_SECONDS = 60
# Tools fill these unasked. Most bring a `.gitignore` of their own, which does not count: it is in the view.
TOOL_FOLDERS = frozenset(
    (
        "__pycache__",
        ".pytest_cache",
        ".mypy_cache",
        ".ruff_cache",
        ".hypothesis",
        ".tox",
        ".venv",
        "node_modules",
    )
)


def git_folder(path: str) -> str | None:
    """The `.git` that a path is, or lies in."""
    parts = path.split("/")
    index = next((index for index, part in enumerate(parts) if part.lower() == ".git"), None)
    return None if index is None else "/".join(parts[: index + 1])


def make_blank_repository(path: str) -> None:
    """With this, git reads the `.gitignore` files of a folder that is no repository."""
    for name in ("objects", "refs"):
        os.makedirs(f"{path}/{name}")
    with open(f"{path}/HEAD", "w") as head:
        head.write("ref: refs/heads/main\n")


def _git(folder: str, *args: str, paths: Sequence[str] = ()) -> bytes | None:
    """None where git is missing or refuses."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith("GIT_CONFIG")
    }
    try:
        done = subprocess.run(
            ["git", "-C", folder, "-c", "core.fsmonitor=false", *args],
            input=os.fsencode("".join(f"./{path}\0" for path in paths)),
            capture_output=True,
            env=environment,
            timeout=GIT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout if done.returncode in (0, 1) else None


def _names(output: bytes | None) -> list[str]:
    return os.fsdecode(output or b"").split("\0")[:-1]


@functools.lru_cache(maxsize=4)
def _tracked(folder: str, index: Stamp) -> list[str] | None:
    listing = _git(folder, "ls-files", "-z")
    return None if listing is None else sorted(_names(listing))


class Ignores:
    """The ignore rules as they stand now. In doubt a path is not ignored, and so is reviewed."""

    def __init__(self, real: Tree, blank_repository: str) -> None:
        self._real = real
        self._blank = blank_repository
        self._owners: dict[str, str | None] = {"": ""}
        self._indexes: dict[str, list[str] | None] = {}

    def among(self, paths: Iterable[str]) -> set[str]:
        """Those that are ignored or belong to a `.git`. A folder is given with a final slash."""
        ignored = set()
        questions = defaultdict(list)
        for path in paths:
            if git_folder(path):
                ignored.add(path)
            elif (owner := self._owner(path.rpartition("/")[0])) is not None:
                questions[owner].append(path.removeprefix(f"{owner}/") if owner else path)
        for owner, asked in questions.items():
            ignored.update(join(owner, path) for path in self._ask(owner, asked) if path)
        return ignored

    def tracks(self, path: str) -> bool:
        owner = self._owner(path.rpartition("/")[0])
        return owner is not None and self._tracks(owner, path.removeprefix(f"{owner}/") if owner else path)

    def _owner(self, folder: str) -> str | None:
        """The nearest repository at or above a folder. None beyond a symlink, where git will not look."""
        if folder not in self._owners:
            owner: str | None = ""
            for each in [*parents(folder), folder]:
                if each not in self._owners:
                    status = self._real.status(each)
                    if status and stat.S_ISLNK(status.st_mode):
                        owner = None
                    elif is_folder(status) and self._real.status(f"{each}/.git"):
                        owner = each
                    self._owners[each] = owner
                owner = self._owners[each]
        return self._owners[folder]

    def _ask(self, owner: str, paths: list[str]) -> list[str]:
        folder = os.path.join(self._real.top, owner)
        check = ("check-ignore", "--no-index", "--stdin", "-z")
        # A repository further up counts only if it tracks something here: it may ignore the whole workspace.
        if self._real.status(join(owner, ".git")) or self._index(owner):
            answer = _git(folder, *check, paths=paths)
            matches = self._matches(owner, paths, answer)
            if answer is not None and (not matches or self._index(owner) is not None):
                return [path for path in matches if not self._tracks(owner, path.rstrip("/"))]
        answer = _git(folder, f"--git-dir={self._blank}", "--work-tree=.", *check, paths=paths)
        # With no index to say what is source, all that is on the disk may be.
        matches = self._matches(owner, paths, answer)
        return [path for path in matches if not self._real.status(join(owner, path.rstrip("/")))]

    def _matches(self, owner: str, paths: list[str], answer: bytes | None) -> list[str]:
        """What git named, and what lies in a tool's folder of which nothing is tracked."""
        matches = [name.removeprefix("./") for name in _names(answer)]
        for path in paths if answer is not None else ():
            parts = path.split("/")[:-1]
            depth = next((depth for depth, part in enumerate(parts, 1) if part in TOOL_FOLDERS), 0)
            if depth and not self._tracks(owner, "/".join(parts[:depth])):
                matches.append(path)
        return matches

    def _index(self, owner: str) -> list[str] | None:
        if owner not in self._indexes:
            index = self._real.status(join(owner, ".git/index"))
            tracked = _tracked if index else _tracked.__wrapped__
            self._indexes[owner] = tracked(os.path.join(self._real.top, owner), stamp(index))
        return self._indexes[owner]

    def _tracks(self, owner: str, path: str) -> bool:
        """Whether the index has this path, or any below it."""
        index = self._index(owner) or []
        exact, below = bisect.bisect_left(index, path), bisect.bisect_left(index, f"{path}/")
        return path in index[exact : exact + 1] or "".join(index[below : below + 1]).startswith(f"{path}/")


def repository_state(real: Tree, git: str) -> object:
    """Changes when the user commits, stages or switches, but not when `git status` rewrites the index."""
    heads = [stamp(real.status(f"{git}/{name}")) for name in ("HEAD", "logs/HEAD", "packed-refs")]
    index = stamp(real.status(f"{git}/index"))
    return heads, index and _staged(os.path.join(real.top, os.path.dirname(git)), index)


@functools.lru_cache(maxsize=64)
def _staged(folder: str, index: Stamp) -> object:
    listing = _git(folder, "ls-files", "--stage", "-z")
    return index if listing is None else hashlib.sha256(listing).digest()


def is_index(path: str) -> bool:
    return _within_git(path) == "index"


def is_object(path: str) -> bool:
    """Objects are named by their content, so they never go stale."""
    return _within_git(path).partition("/")[0] == "objects"


def _within_git(path: str) -> str:
    git = git_folder(path)
    return path[len(git) + 1 :] if git else ""
