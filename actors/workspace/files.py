"""The interface of a project folder, as the workspace actor uses it.

Every method blocks and runs in a worker thread, several at once, but never two writes to one path. A
failure that a user or a model can meet is a `Refusal`.
"""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar, cast

from msgspec import Struct

from stagedoor.actors.change import Change, ChangeSet, Transfer
from stagedoor.actors.workspace.changes import (
    Detail,
    Latch,
    Plan,
    Proposal,
    Reading,
    Rebased,
    Refusal,
    SetPlan,
    Wish,
)
from stagedoor.actors.workspace.disk import Disk
from stagedoor.protocol.shapes import Standing
from stagedoor.protocol.tools import (
    DeleteFile,
    EditFile,
    ListDirectory,
    OutlineFile,
    ReadFile,
    Search,
    WriteFile,
)

R = TypeVar("R")

ReadingTool = ReadFile | ListDirectory | OutlineFile | Search
WritingTool = WriteFile | EditFile | DeleteFile


class Write(Struct, frozen=True):
    change: Change
    ticket: str  # unique, safe in a file name, and journalled: names the temp file, for recovery to find
    latch: Latch


class Propose(Struct, frozen=True):
    """A look that is plain data, so that another process can take it."""

    tool: WritingTool

    def __call__(self, files: "Files") -> Proposal:
        return files.propose(self.tool)


class Heavy(Exception):
    """Raised by a method that changes nothing, if it would take long. `finish` gives that method's result."""

    def __init__(self, finish: Callable[[], object]) -> None:
        self.finish = finish


class Files(Protocol):
    def over(self, disk: Disk) -> "Files":
        """The same folder, limits and guard, seen through another disk, which must pickle. Does not block.

        Ignore rules still come from the real folder.
        """

    def read(self, tool: ReadingTool) -> Reading: ...

    def read_whole(self, path: str) -> Reading:
        """A text file's whole text, with no notices: for an ACP agent."""

    def read_start(self, path: str, max_bytes: int) -> tuple[str, bytes]:
        """The file's path in the workspace, and its first bytes: for an image or a PDF."""

    def propose(self, tool: WritingTool) -> Proposal:
        """Work out a tool's change, touching nothing. `before` equals `after` where it changes nothing."""

    def describe(self, change: Change) -> Proposal:
        """Describe a change that a command made in its view."""

    def standing(
        self, change: Change, hunks: Sequence[int] | None = None, text: str | None = None
    ) -> Standing:
        """How `plan` would fare."""

    def rebased(self, change: Change) -> Rebased: ...

    def detail(self, change: Change) -> Detail: ...

    def plan(self, change: Change, hunks: Sequence[int] | None = None, text: str | None = None) -> Plan:
        """Keep `hunks` of the change or put `text` in its place, and merge that with the file as it is now.

        Touches nothing. An undo is the plan of a reversed change.
        """

    def write(self, writes: Sequence[Write]) -> list[bool | Refusal]:
        """Apply changes to distinct paths, each atomically, and sync them.

        True: it landed. False: the file is no longer `before`, and nothing was written. A write whose latch
        is shut leaves nothing behind, and is refused with `timed_out`.
        """

    def recover(self, change: Change, ticket: str) -> bool:
        """After a crash: remove what an unfinished write left behind, and say whether it landed."""

    def plan_set(self, wishes: Sequence[Wish], transfers: Sequence[Transfer]) -> SetPlan:
        """Plan each on what those before it leave, so a delete that makes way for another comes first."""

    def swap_set(self, change_set: ChangeSet, ticket: str, keep: str) -> list[Transfer] | None:
        """Put a planned set in place, with the old versions beside it until `conclude_set`.

        Gives the transfers that would take it back, from the folder `keep`. None: the disk is no longer as
        planned. With that or a refusal nothing is changed, unless its code is `lost`.
        """

    def conclude_set(self, change_set: ChangeSet, ticket: str, keep: str, *, stands: bool) -> None:
        """Let a swap stand, or roll back whatever was done of it. Also after a crash, and more than once."""


def finished(work: Callable[[], R]) -> R:
    """For a caller that may take long anyway."""
    try:
        return work()
    except Heavy as heavy:
        return cast(R, heavy.finish())
