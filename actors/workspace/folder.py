"""A project folder: the `Files` that the workspace actor works on."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from stagedoor.actors.change import Change
from stagedoor.actors.workspace.changes import Detail, Plan, Proposal, Reading, Refusal
from stagedoor.actors.workspace.disk import Disk, RealDisk
from stagedoor.actors.workspace.files import ReadingTool, Write, WritingTool
from stagedoor.actors.workspace.paths import Paths
from stagedoor.actors.workspace.planning import Planner
from stagedoor.actors.workspace.reading.reader import Reader
from stagedoor.actors.workspace.refusals import from_os_error, shown
from stagedoor.actors.workspace.writing import Writer
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.shapes import Standing
from stagedoor.protocol.tools import ListDirectory, OutlineFile, ReadFile


class Folder:
    """Holds no changing state, so any number of threads may call it. `Files` documents the methods.

    No tool touches the `hidden` paths, whether `path_guard` is on or not.
    """

    def __init__(
        self,
        root: str,
        limits: Limits,
        *,
        path_guard: bool = True,
        hidden: Sequence[str] = (),
        disk: Disk | None = None,
    ) -> None:
        self._limits = limits
        disk = RealDisk() if disk is None else disk
        self._paths = Paths(root, disk, guard=path_guard, hidden=hidden)
        self._use(disk)

    def over(self, disk: Disk) -> Self:
        other = copy.copy(self)
        other._use(disk)
        return other

    def _use(self, disk: Disk) -> None:
        self._disk = disk
        self._paths = self._paths.over(disk)
        self._reader = Reader(self._paths, disk, self._limits)
        self._review = Planner(self._paths, disk, self._limits)
        self._writer = Writer(self._paths, disk, self._limits.file_bytes)

    def read(self, tool: ReadingTool) -> Reading:
        with self._explaining(tool.path or "."):
            if isinstance(tool, ReadFile):
                return self._reader.read_file(tool)
            if isinstance(tool, OutlineFile):
                return self._reader.outline_file(tool)
            if isinstance(tool, ListDirectory):
                return self._reader.list_directory(tool)
            from stagedoor.actors.workspace.reading.search import search  # its libraries are slow to import

            return search(tool, self._paths, self._disk, self._limits)

    def read_whole(self, path: str) -> Reading:
        with self._explaining(path):
            return self._reader.read_whole(path)

    def read_start(self, path: str, max_bytes: int) -> tuple[str, bytes]:
        try:
            return self._reader.read_start(path, max_bytes)
        except OSError as error:
            raise from_os_error(error, path) from None

    def propose(self, tool: WritingTool) -> Proposal:
        with self._explaining(tool.path):
            return self._review.propose(tool)

    def describe(self, change: Change) -> Proposal:
        return self._review.describe(change)

    def standing(self, change: Change) -> Standing:
        return self._review.standing(change)

    def detail(self, change: Change) -> Detail:
        return self._review.detail(change)

    def plan(self, change: Change, hunks: Sequence[int] | None = None, text: str | None = None) -> Plan:
        try:
            return self._review.plan(change, hunks, text)
        except OSError as error:
            raise from_os_error(error, change.path) from None

    def write(self, writes: Sequence[Write]) -> list[bool | Refusal]:
        return self._writer.write(writes)

    def recover(self, change: Change, ticket: str) -> bool:
        try:
            return self._writer.recover(change, ticket)
        except OSError as error:
            raise from_os_error(error, change.path) from None

    @contextmanager
    def _explaining(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise from_os_error(error, path) from None
        except Refusal as refusal:
            if refusal.code == "not_found" and (near := self._paths.nearest(path)):
                raise Refusal("not_found", f"{refusal.text} Did you mean {shown(near)}?") from None
            raise
