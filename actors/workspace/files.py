"""The interface of a project folder, as the workspace actor uses it.

Every method blocks and runs in a worker thread, several at once, but never two writes to one path. A
failure that a user or a model can meet is a `Refusal`.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

from msgspec import Struct

from stagedoor.actors.change import Change
from stagedoor.actors.workspace.changes import Detail, Gate, Plan, Proposal, Reading, Refusal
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

ReadingTool = ReadFile | ListDirectory | OutlineFile | Search
WritingTool = WriteFile | EditFile | DeleteFile


class Write(Struct, frozen=True):
    change: Change
    ticket: str  # unique, safe in a file name, and journalled: names the temp file, for recovery to find
    gate: Gate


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

    def standing(self, change: Change) -> Standing: ...

    def detail(self, change: Change) -> Detail: ...

    def plan(self, change: Change, hunks: Sequence[int] | None = None, text: str | None = None) -> Plan:
        """Keep `hunks` of the change or put `text` in its place, and merge that with the file as it is now.

        Touches nothing. An undo is the plan of a reversed change.
        """

    def write(self, writes: Sequence[Write]) -> list[bool | Refusal]:
        """Apply changes to distinct paths, each atomically, and sync them.

        True: it landed. False: the file is no longer `before`, and nothing was written. A write whose gate
        is shut leaves nothing behind, and is refused with `timed_out`.
        """

    def recover(self, change: Change, ticket: str) -> bool:
        """After a crash: remove what an unfinished write left behind, and say whether it landed."""
