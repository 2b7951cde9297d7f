"""How processes get to see a draft: by an overlay, or by a copy."""

from collections.abc import Collection, Sequence
from typing import Protocol

from msgspec import Struct

from stagedoor.actors.draft.baseline import Baseline
from stagedoor.actors.draft.tree import Status
from stagedoor.protocol.commands.drafts import Entrance
from stagedoor.runtime.sandbox.processes import Launch


class Access(Struct, frozen=True, kw_only=True):
    """What one process may reach, besides the draft."""

    network: bool
    writable: Sequence[str] = ()
    readable: Sequence[str] = ()  # paths that must stay in sight even if they lie in the temp folder


class Surface(Protocol):
    """Every method blocks. A failure is an `OSError`."""

    root: str  # where processes find the workspace

    def open(self) -> None:
        """Before the first process."""

    def close(self) -> None:
        """After the last one."""

    def leave_memory(self) -> None:
        """Store what makes the next `open` quick."""

    def baseline(self) -> Baseline:
        """Taken just before a process is shown the real folder as it is now."""

    def show(self, paths: Collection[str] | None) -> None:
        """While open: let processes see what has changed in the picture, at these paths or anywhere."""

    def gather(self) -> None:
        """While open: bring what processes have written among the picture's own files."""

    def announce(self, path: str, real: Status | None) -> None:
        """While open: let the file watchers of its processes hear that the real file has changed."""

    def is_overtaken(self, path: str, real: Status | None, baseline: Baseline) -> bool:
        """Whether a process that began at `baseline` may have been shown another real file than this."""

    def launch(self, launch: Launch, access: Access, report: str) -> Launch:
        """If the process cannot be set up, the file `report` will say why."""

    def entrance(self, visit: str) -> Entrance: ...
