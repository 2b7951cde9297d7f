"""The repository as a draft has it.

Git is only ever run on the real repository, with the draft's objects to hand. The draft's refs are read as
plain files, so nothing that its config or its hooks name can run.
"""

import functools
import hashlib
import os
import re
import subprocess
from collections.abc import Mapping
from typing import IO, NamedTuple

from stagedoor.actors.change import Content
from stagedoor.actors.draft.manifest import GitRecord, Manifest
from stagedoor.actors.draft.picture import Picture
from stagedoor.actors.draft.reftable import Reftables
from stagedoor.actors.draft.tree import Stamp, Tree, is_folder, stamp
from stagedoor.actors.workspace.ignores import GIT_SECONDS, Ignores, git_folders
from stagedoor.protocol.commands.drafts import DraftCommit
from stagedoor.protocol.text import clean, shorten
from stagedoor.runtime.paths import join, lies_in

MOST_COMMITS = 1000  # that are listed
_REFS_BYTES = 64 << 20
_SUBJECT_CHARS = 200
_ID = re.compile(r"[0-9a-f]{40}(?:[0-9a-f]{24})?")
_BRANCH = re.compile(r"ref: (refs/heads/(?:[^./\s][^/\s]*/)*[^./\s][^/\s]*)")
_KEPT = ("GIT_CONFIG", "GIT_AUTHOR", "GIT_COMMITTER")
_QUIET = ("core.fsmonitor=false", "core.hooksPath=/dev/null", "core.commitGraph=false", "gc.auto=0")


class GitFailed(OSError):
    pass


class Location(NamedTuple):
    """Real paths. A linked worktree has an `own` folder inside the `shared` one."""

    top: str
    own: str
    shared: str


class Head(NamedTuple):
    branch: str | None  # as a whole ref
    commit: str | None


class History(NamedTuple):
    commits: list[DraftCommit] = []  # that the real repository lacks, oldest first
    origin: str | None = None  # the real commit on which they stand


class Standing(NamedTuple):
    pinned: bool = False
    head: Head | None = None
    origin: str | None = None
    stashes: int = 0
    other_branches: list[str] = []


def locate(root: str) -> Location | None:
    """A repository further up counts only if it tracks something here."""
    top = root
    while not os.path.lexists(f"{top}/.git"):
        if top == (top := os.path.dirname(top)):
            return None
    own, shared = map(os.path.realpath, git_folders(f"{top}/"))
    counts = os.path.isfile(f"{own}/HEAD") and lies_in(own, shared)
    return Location(top, own, shared) if counts and (top == root or Ignores(root).tracks("")) else None


def run_git(
    folder: str,
    *args: str,
    env: Mapping[str, str] | None = None,
    given: bytes | IO[bytes] = b"",
    into: IO[bytes] | None = None,
) -> str:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith(_KEPT)}
    try:
        done = subprocess.run(
            ["git", "-C", folder, *(word for setting in _QUIET for word in ("-c", setting)), *args],
            input=given if isinstance(given, bytes) else None,
            stdin=None if isinstance(given, bytes) else given,
            stdout=into or subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**inherited, "GIT_NO_LAZY_FETCH": "1", **(env or {})},
            timeout=GIT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GitFailed(f"git could not be run: {error}") from error
    if done.returncode:
        raise GitFailed(f"git failed: {shorten(done.stderr.decode(errors='replace').strip(), 500)}")
    return (done.stdout or b"").decode(errors="replace")


class Repository:
    """It follows the person's until the draft commits or switches. From then on it is pinned: its own."""

    def __init__(self, location: Location, picture: Picture, manifest: Manifest) -> None:
        """`picture` is the one that holds the git folder."""
        self.location = location
        self.picture = picture
        self._manifest = manifest
        self.record = manifest.git = manifest.git or GitRecord()
        self._own, self._shared = (path[len(picture.real.top) + 1 :] for path in location[1:])
        self._history: tuple[object, History] = None, History()
        self._others: tuple[object, list[str]] = None, []
        tables = Reftables(
            picture, [self._shared, self._own], lambda *args: run_git(*args, env=self.objects())
        )
        self._tables = tables if picture.real.status(tables.lists[0]) else None

    def head(self, source: Picture | Tree | None = None) -> Head:
        """The draft's, unless the real folder is the `source`."""
        source = source or self.picture
        if self._tables:
            return Head(*self._tables.refs(source)[:2])
        line = source.read(join(self._own, "HEAD"), 1000).decode(errors="replace").strip()
        if not (branch := _BRANCH.fullmatch(line)):
            return Head(None, line if _ID.fullmatch(line) else None)
        line = source.read(join(self._shared, branch[1]), 100).decode(errors="replace").strip()
        if not line:
            packed = source.read(join(self._shared, "packed-refs"), _REFS_BYTES).decode(errors="replace")
            line = packed.partition(f" {branch[1]}\n")[0].rpartition("\n")[2]
        return Head(branch[1], line if _ID.fullmatch(line) else None)

    def standing(self) -> Standing:
        return Standing(
            self.record.pinned, self.head(), self.history().origin, self.stashes(), self.other_branches()
        )

    def real_branch(self) -> str | None:
        branch, commit = self.head(self.picture.real)
        return branch.removeprefix("refs/heads/") if branch else commit and commit[:12]

    def stashes(self) -> int:
        """Those that the draft has made."""
        path, picture = join(self._shared, "logs/refs/stash"), self.picture
        if self._tables:
            return len(self._tables.refs(picture).stashes - self._tables.refs(picture.real).stashes)
        own = picture.own.read(path, _REFS_BYTES).splitlines()
        real = {line.split()[1] for line in picture.real.read(path, _REFS_BYTES).splitlines() if own}
        return sum(not real.intersection(line.split()[1:2]) for line in own)

    def history(self) -> History:
        tip = self.head().commit
        if not (self.record.pinned and tip):
            return History([], tip)
        watched = ("packed-refs", "refs/heads", "logs/HEAD", "reftable")
        statuses = (self.picture.real.status(join(self._shared, name)) for name in watched)
        key = tip, [status and status.st_mtime_ns for status in statuses]
        if self._history[0] != key:
            self._history = key, self._read_history(tip)
        return self._history[1]

    def came_home(self, history: History) -> None:
        """The real repository has these commits now. They are still the draft's work."""
        self.record.origins |= {commit.id: history.origin for commit in history.commits}
        self._history, self._others = (None, History()), (None, [])

    def other_branches(self) -> list[str]:
        """Those besides its current one on which the draft has commits. Packed refs are not looked at."""
        own, heads = self.picture.own, join(self._shared, "refs/heads")
        found = {
            path[len(heads) + 1 :]: own.read(path, 100).decode(errors="replace").strip()
            for path, _ in own.walk(heads)
        }
        tips = {name: id for name, id in found.items() if _ID.fullmatch(id) and clean(name) == name}
        if tips:
            tips.pop((self.head().branch or "").removeprefix("refs/heads/"), None)
        if tips and self._others[0] != (key := (tips, self.head().commit)):
            known = ("--not", "--all", *filter(None, key[1:]))
            try:
                new = run_git(
                    self.location.top,
                    "rev-list",
                    "--ignore-missing",
                    *tips.values(),
                    *known,
                    env=self.objects(),
                ).split()
            except GitFailed:  # its objects are damaged
                new = []
            self._others = key, sorted(name for name, id in tips.items() if id in new)
        return self._others[1] if tips else []

    def objects(self, first: str | None = None) -> dict[str, str]:
        """An environment in which git also finds the draft's objects, after the real ones."""
        own, real = join(self._shared, "objects"), f"{self.location.shared}/objects"
        folders = [real] * bool(first) + [f"{self.picture.own.top}/{own}"] * is_folder(
            self.picture.own.status(own)
        )
        quoted = ":".join('"' + re.sub(r'(["\\])', r"\\\1", folder) + '"' for folder in folders)
        return {"GIT_OBJECT_DIRECTORY": first or real, "GIT_ALTERNATE_OBJECT_DIRECTORIES": quoted}

    def note(self) -> None:
        """Take in what processes have done."""
        record = self.record
        if self._own_mark() == record.own_mark:
            return
        record.revision = self._manifest.tick()
        # Reftables hold all refs together, so to follow the person's would lose any that the draft has made.
        has_tables = bool(self._tables and self.picture.own.statuses(self._tables.lists))
        record.pinned = record.pinned or has_tables or self.head() != self.head(self.picture.real)
        if record.pinned:
            self._pin()
        record.own_mark = self._own_mark()

    def follow(self) -> None:
        """Unless it is pinned: where the person has committed, staged or switched, so has the draft."""
        record, picture = self.record, self.picture
        if record.pinned or not (own := picture.own.statuses(self._state_files())):
            record.real_mark = b""
            return
        index = stamp(picture.real.status(join(self._own, "index")))
        now = _digest((self.head(picture.real), _staged(self.location.top, index)))
        if record.real_mark and record.real_mark != now:
            for path in own:
                picture.reset(path)
            record.own_mark = self._own_mark()
        record.real_mark = now

    def refs(self) -> list[str]:
        """The draft's own files that say where it stands."""
        picture, refs = self.picture, join(self._shared, "refs")
        paths = [*self._state_files(), join(self._shared, "logs/refs/stash")]
        found = picture.own.statuses(paths) | dict(picture.own.walk(refs))
        for folder in self._tables.folders if self._tables else ():
            found |= dict(picture.own.walk(folder))
        return [path for path, status in found.items() if not is_folder(status)]

    def restore(self, files: Mapping[str, Content | None], *, pinned: bool) -> None:
        """Make these its `refs`, where None is a deleted one. Objects stay."""
        for path in set(self.refs()) - files.keys():
            self.picture.reset(path)
        for path, content in files.items():
            self.picture.write(path, content) if content else self.picture.delete(path)
        record = self.record
        record.pinned, record.own_mark, record.revision = pinned, self._own_mark(), self._manifest.tick()

    def discard(self) -> None:
        """Follow the person's again, in submodules too."""
        if self.picture.own.status(modules := join(self._own, "modules")):
            self.picture.reset(modules)
        self.record.origins = {}
        if self.record.pinned or self.refs():
            self.restore({}, pinned=False)

    def _state_files(self) -> list[str]:
        own = [join(self._own, name) for name in ("HEAD", "index", "logs/HEAD")]
        if self._tables:
            return own + self._tables.lists
        branch = self.head().branch
        return own + [join(self._shared, name) for name in ("packed-refs", branch) if name]

    def _own_mark(self) -> bytes:
        own = self.picture.own
        paths = [path for path in self._state_files() if not path.endswith(("index", "logs/HEAD"))]
        found = own.statuses([*paths, join(self._shared, "refs/stash")])
        found |= dict(own.walk(join(self._shared, "refs/heads")))
        return _digest([(path, own.read(path, _REFS_BYTES)) for path in sorted(found)]) if found else b""

    def _pin(self) -> None:
        """HEAD, the branch and the index only make sense together."""
        picture, (branch, commit) = self.picture, self.head()
        tables = self._tables.files(picture) if self._tables else []
        for path in [*(join(self._own, name) for name in ("HEAD", "index")), *tables]:
            if (found := picture.find(path)) and found[0] is picture.real:
                picture.copy(picture.real, path, found[1])
        if branch and commit and not tables and not picture.own.status(join(self._shared, branch)):
            picture.write(join(self._shared, branch), Content(f"{commit}\n".encode()))

    def _read_history(self, tip: str) -> History:
        listing = ("rev-list", "--topo-order", "--format=%P%x00%s", f"--max-count={MOST_COMMITS}")
        try:
            lines = run_git(self.location.top, *listing, tip, "--not", "--all", env=self.objects()).split(
                "\n"
            )
        except GitFailed:  # its objects are damaged, which `draft.branch` will say
            return History([], None)
        commits, origin = [], tip
        for header, line in zip(lines[::2], lines[1::2], strict=False):
            id, (above, _, subject) = header.removeprefix("commit "), line.partition("\0")
            commits.append(DraftCommit(id=id, subject=shorten(subject, _SUBJECT_CHARS)))
            if id == origin:
                origin = above.partition(" ")[0]
        return History(commits[::-1], self.record.origins.get(origin, origin or None))


def _digest(facts: object) -> bytes:
    return hashlib.sha256(repr(facts).encode()).digest()[:16]


@functools.lru_cache(maxsize=64)
def _staged(top: str, index: Stamp) -> object:
    """Unlike the index's stamp, this stays as it is when `git status` rewrites the index."""
    try:
        return _digest(run_git(top, "ls-files", "--stage", "-z"))
    except GitFailed:
        return index
