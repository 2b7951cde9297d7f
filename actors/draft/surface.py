"""What an overlay and a copy each provide, for the rest to be the same for both."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Protocol

from msgspec import Struct

from stagedoor.actors.draft.git import Ignores
from stagedoor.actors.draft.tree import Status, Tree
from stagedoor.runtime.sandbox.processes import Launch


class Scan(Struct):
    """How a view differs from a fresh one."""

    files: dict[str, Status | None] = {}  # all but folders; None if deleted
    empty_folders: set[str] = set()  # new ones
    removed_folders: set[str] = set()
    unseen: set[str] = set()  # real files that are missing only because they came after a deletion


class Surface(Protocol):
    """Every method but `launch` blocks."""

    root: str

    @property
    def written(self) -> Tree:
        """Holds the files of a scan."""

    def launch(self, launch: Launch) -> Launch: ...

    def scan(self) -> Scan: ...

    def is_contested(self, path: str, real: Status | None, ignores: Ignores) -> bool:
        """Whether the real file may no longer be the one that the view showed."""

    def refreshing(self, own: Collection[str]) -> AbstractContextManager[tuple[Tree, set[str]] | None]:
        """Show the real folder's later edits, but for the paths in `own`.

        Gives the view to write through and the paths that may still be stale, or None if nothing runs in it.
        """

    def release(self) -> None: ...
