"""A project folder: the `Files` that the workspace actor works on."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from stagedoor.actors.change import Change, ChangeSet, Transfer
from stagedoor.actors.workspace.changes import (
    Detail,
    Plan,
    Proposal,
    Reading,
    Rebased,
    Refusal,
    SetPlan,
    Wish,
)
from stagedoor.actors.workspace.disk import Disk, RealDisk
from stagedoor.actors.workspace.files import ReadingTool, Write, WritingTool, finished
from stagedoor.actors.workspace.paths import Paths
from stagedoor.actors.workspace.planning import Planner
from stagedoor.actors.workspace.reading.reader import Reader
from stagedoor.actors.workspace.refusals import from_os_error, shown
from stagedoor.actors.workspace.set_planning import SetPlanner
from stagedoor.actors.workspace.set_writing import SetWriter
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
        self._planner = Planner(self._paths, disk, self._limits)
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
        with _refusing(path):
            return self._reader.read_start(path, max_bytes)

    def propose(self, tool: WritingTool) -> Proposal:
        with self._explaining(tool.path):
            return self._planner.propose(tool)

    def describe(self, change: Change) -> Proposal:
        return self._planner.describe(change)

    def standing(
        self, change: Change, hunks: Sequence[int] | None = None, text: str | None = None
    ) -> Standing:
        return self._planner.standing(change, hunks, text)

    def rebased(self, change: Change) -> Rebased:
        with _refusing(change.path):
            return self._planner.rebased(change)

    def detail(self, change: Change) -> Detail:
        return self._planner.detail(change)

    def plan(self, change: Change, hunks: Sequence[int] | None = None, text: str | None = None) -> Plan:
        with _refusing(change.path):
            return self._planner.plan(change, hunks, text)

    def write(self, writes: Sequence[Write]) -> list[bool | Refusal]:
        return self._writer.write(writes)

    def recover(self, change: Change, ticket: str) -> bool:
        with _refusing(change.path):
            return self._writer.recover(change, ticket)

    def plan_set(self, wishes: Sequence[Wish], transfers: Sequence[Transfer]) -> SetPlan:
        def plan_on(disk: Disk, wish: Wish) -> Plan:
            files = self if disk is self._disk else self.over(disk)
            return finished(lambda: files.plan(wish.change, wish.hunks, wish.text))

        return SetPlanner(self._paths, self._disk, plan_on).plan(wishes, transfers)

    def swap_set(self, change_set: ChangeSet, ticket: str, keep: str) -> list[Transfer] | None:
        with _in_doubt():
            return SetWriter(self._paths, self._disk, change_set, ticket, keep).swap()

    def conclude_set(self, change_set: ChangeSet, ticket: str, keep: str, *, stands: bool) -> None:
        writer = SetWriter(self._paths, self._disk, change_set, ticket, keep)
        with _in_doubt():
            writer.finish() if stands else writer.roll_back()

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


@contextmanager
def _refusing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise from_os_error(error, path) from None


@contextmanager
def _in_doubt() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        text = f"The disk failed while changes were taken back ({error.strerror}). Look at each file."
        raise Refusal("lost", text) from None
