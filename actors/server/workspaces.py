"""The workspaces' supervisor: one actor for each folder that is served."""

from collections.abc import Callable
from functools import partial

from stagedoor.actors.workspace.actor import Workspace
from stagedoor.actors.workspace.files import Files
from stagedoor.actors.workspace.jobs import DiskJob, WorkspaceRef
from stagedoor.protocol.limits import Limits
from stagedoor.runtime.dynamic import DynamicSupervisor
from stagedoor.runtime.io_process import IoProcess
from stagedoor.runtime.offload import Offload
from stagedoor.runtime.supervisor import Policy

# More restarts than the back-off leaves time for: chats hold its mailbox, so a workspace is never dropped.
_POLICY = Policy(max_restarts=100)


class Workspaces(DynamicSupervisor[DiskJob]):
    def __init__(
        self, limits: Limits, threads: Callable[[int], Offload], io_process: IoProcess | None
    ) -> None:
        super().__init__("workspaces", _POLICY, capacity=limits.backlog_messages)
        self.served: dict[str, WorkspaceRef] = {}  # by root; the default comes first
        self._limits = limits
        self._threads = threads
        self._io_process = io_process

    def serve(self, name: str, root: str, files: Files) -> None:
        offload = self._threads(self._limits.workspace_threads)
        make = partial(
            Workspace, files=files, offload=offload, limits=self._limits, io_process=self._io_process
        )
        self.served[root] = WorkspaceRef(name, root, self.start(root, f"workspace {name}", make).mailbox)

    def withdraw(self, root: str) -> None:
        del self.served[root]
        self.retire(root)
