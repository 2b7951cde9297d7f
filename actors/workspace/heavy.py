"""A real folder that hands its work on large files to a worker process."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar, cast

from stagedoor.actors.change import Change
from stagedoor.actors.workspace.changes import Detail, Plan, Proposal, Reading, Rebased, Refusal
from stagedoor.actors.workspace.disk import Disk
from stagedoor.actors.workspace.files import Heavy, ReadingTool, WritingTool
from stagedoor.actors.workspace.folder import Folder
from stagedoor.protocol.limits import KIB, Limits
from stagedoor.protocol.shapes import Standing
from stagedoor.protocol.tools import EditFile, Search, WriteFile
from stagedoor.runtime.workers import MEMORY_BYTES, WorkerFailed, run_in_worker

R = TypeVar("R")

LIGHT_BYTES = 256 * KIB
_MEMORY_PER_FILE_BYTE = 512  # far above what a merge of very short lines takes


class _Large(Exception):
    pass


class _LightDisk:
    """Another disk, but for large files."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk

    def __reduce__(self) -> tuple[object, ...]:
        return _LightDisk, (self._disk,)

    def __getattr__(self, name: str) -> object:
        return getattr(self._disk, name)

    def read(self, path: str, max_bytes: int, offset: int = 0) -> bytes:
        data = self._disk.read(path, min(max_bytes, LIGHT_BYTES), offset)
        if len(data) == LIGHT_BYTES:
            raise _Large
        return data


class SplitFolder(Folder):
    def __init__(self, root: str, limits: Limits, *, path_guard: bool, hidden: Sequence[str]) -> None:
        self._whole = Folder(root, limits, path_guard=path_guard, hidden=hidden)
        super().__init__(root, limits, path_guard=path_guard, hidden=hidden)

    def _use(self, disk: Disk) -> None:
        super()._use(disk)
        self._whole = self._whole.over(disk)
        self._light = self._whole.over(cast(Disk, _LightDisk(disk)))

    def read(self, tool: ReadingTool) -> Reading:
        return super().read(tool) if isinstance(tool, Search) else self._split(0, Folder.read, tool)

    def propose(self, tool: WritingTool) -> Proposal:
        size = len(tool.content) if isinstance(tool, WriteFile) else 0
        if isinstance(tool, EditFile):
            size = sum(len(edit.new_text) for edit in tool.edits)
        return self._split(size, Folder.propose, tool)

    def describe(self, change: Change) -> Proposal:
        return self._split(change.size, Folder.describe, change)

    def standing(
        self, change: Change, hunks: Sequence[int] | None = None, text: str | None = None
    ) -> Standing:
        return self._split(change.size + len(text or ""), Folder.standing, change, hunks, text)

    def rebased(self, change: Change) -> Rebased:
        return self._split(change.size, Folder.rebased, change)

    def detail(self, change: Change) -> Detail:
        return self._split(change.size, Folder.detail, change)

    def plan(self, change: Change, hunks: Sequence[int] | None = None, text: str | None = None) -> Plan:
        return self._split(change.size + len(text or ""), Folder.plan, change, hunks, text)

    def _split(self, size: int, method: Callable[..., R], *arguments: object) -> R:
        if size < LIGHT_BYTES:
            try:
                return method(self._light, *arguments)
            except _Large:
                pass
        raise Heavy(partial(self._in_worker, partial(method, self._whole, *arguments)))

    def _in_worker(self, work: Callable[[], R]) -> R:
        memory_bytes = max(MEMORY_BYTES, _MEMORY_PER_FILE_BYTE * self._limits.file_bytes)
        try:
            return run_in_worker(work, cpu_seconds=self._limits.workspace_seconds, memory_bytes=memory_bytes)
        except WorkerFailed as failure:
            code = "timed_out" if failure.timed_out else "internal"
            raise Refusal(code, f"The file is large, and {failure}. Nothing changed.") from None
