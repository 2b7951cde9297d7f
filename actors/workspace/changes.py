"""What the workspace and the chats say to each other about files."""

import threading
from typing import Literal

from msgspec import Struct

from stagedoor.actors.change import Change, ChangeSet
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.shapes import DiskState, Hunk


class Refusal(Exception):
    """A job that did nothing, and why. `text` is for a model to read, and says what to do.

    `code` is `conflict` where the file changed in a way that cannot be merged. A refusal of a write to a
    file that exists has its real `path` and `digest`, so that the chat can say `not_read` first.
    """

    def __init__(
        self,
        code: str,
        text: str,
        *,
        cause: str | None = None,
        path: str | None = None,
        digest: str | None = None,
    ) -> None:
        super().__init__(text)
        self.code = code
        self.text = text
        self.cause = cause or text  # for a person: without the advice
        self.path = path
        self.digest = digest

    def __reduce__(self) -> tuple[object, ...]:
        return Refusal, (self.code, self.text), self.__dict__


class Reading(Struct, frozen=True):
    """The result of a tool that only reads. A `digest` says that the file at `path` now counts as read."""

    text: str
    path: str | None = None
    digest: str | None = None
    # The first and last line that were shown whole, and the file's count. (1, 0, 0) for an empty file.
    shown: tuple[int, int, int] | None = None


class Proposal(Struct, frozen=True, kw_only=True):
    """A change, described for review."""

    change: Change
    before_digest: str | None
    after_digest: str | None
    hunks: list[Hunk]  # as many whole hunks from the first as `event_hunk_bytes` holds
    hunk_count: int
    truncated: bool
    added: int
    removed: int
    diff: str  # unified, within `result_diff_bytes`
    encoding: str | None  # the codec that a replacement text must fit; None for binary files and links
    remarks: list[str] = []
    protected: bool = False  # under .git, or a secret: held in every mode


class Plan(Struct, frozen=True, kw_only=True):
    """What to write, given the file as it is now: `change.before` is what was just found there."""

    change: Change
    after_digest: str | None
    diff: str  # from what was found to what lands
    difference: str = ""  # how what lands differs from the proposal, with a diff; empty where it does not
    rebased: bool = False  # it holds edits that were made on disk since the proposal


class Wish(Struct, frozen=True):
    """A change as it was accepted: whole, some of its `hunks`, or with a `text` in its place."""

    change: Change
    hunks: list[int] | None = None
    text: str | None = None


class SetPlan(Struct, frozen=True):
    """It can be written only if it has no `obstacles`, which are by path."""

    set: ChangeSet  # with one change to a path at most, and none that changes nothing
    plans: list[Plan]  # one for each wish
    obstacles: dict[str, Refusal]


class Rebased(Struct, frozen=True):
    """A change made anew on the file as it is now, which `base` names. Where the two clash, it wins."""

    change: Change
    base: str
    clashes: list[int]  # its hunks that replace an edit on disk


class Detail(Struct, frozen=True, kw_only=True):
    """A change whole, and how it stands to the file now. Binary sides have empty texts."""

    hunks: list[Hunk]
    old_text: str
    new_text: str
    binary: bool
    disk: DiskState
    conflict: str | None = None
    clashes: list[int] = []


class Latch:
    """Settles the race between a write and its timeout: either the write passes, or it never will."""

    __slots__ = ("_lock", "_state")

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._state: Literal["open", "passed", "shut"] = "open"

    def enter(self) -> bool:
        """Called by the writer just before its first step that cannot be taken back."""
        return self._settle("passed")

    def shut(self) -> bool:
        """True if the write can no longer land."""
        return self._settle("shut")

    def _settle(self, state: Literal["passed", "shut"]) -> bool:
        with self._lock:
            if self._state == "open":
                self._state = state
            return self._state == state


def check_hunks_or_text(hunks: list[int] | None, text: str | None) -> None:
    if hunks is not None and text is not None:
        raise RpcError("invalid_params", "give `hunks` or `text`, not both")
