"""Which folders are served: those of the command line, and those that were added while a server ran."""

import logging
import os
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import trio

from stagedoor.actors.journal import workspaces as stored
from stagedoor.actors.journal.actor import query
from stagedoor.actors.journal.store import Store
from stagedoor.actors.server.root import Root
from stagedoor.actors.workspace.files import Files
from stagedoor.protocol.commands.base import Done
from stagedoor.protocol.commands.server import WorkspaceAdded, WorkspaceInfo
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.text import clean
from stagedoor.runtime.config import StartError

log = logging.getLogger(__name__)

_PATH_CHARS = 4096


def check_given(folders: Sequence[Path], state: str) -> list[str]:
    """The roots of the command line's folders. Raises `StartError`."""
    roots: list[str] = []
    for root in dict.fromkeys(os.path.realpath(folder) for folder in folders):
        if objection := _objection(root, roots, state):
            raise StartError(objection)
        roots.append(root)
    return roots


def name_served(db: sqlite3.Connection, given: Sequence[str], state: str) -> dict[str, str]:
    """The name of each root to serve. An added one that cannot be served now waits for a later start."""
    roots = list(given)
    try:
        for root in stored.added_roots(db):
            if root in given:
                continue
            if objection := _objection(root, roots, state):
                log.warning("an added workspace is left out: %s", objection)
            else:
                roots.append(root)
        stored.forget_unused(db, roots)
        return stored.name_workspaces(db, roots)
    except sqlite3.Error as error:
        raise StartError(f"cannot store the names of the workspaces: {error}") from error


class Folders:
    """Adds and removes workspaces, one at a time."""

    def __init__(self, root: Root, state: str, open_folder: Callable[[str], Files]) -> None:
        self._root = root
        self._services = root.services
        self._state = state
        self._open_folder = open_folder
        self._turn = trio.Lock()

    def infos(self) -> list[WorkspaceInfo]:
        return [WorkspaceInfo(name=each.name, path=each.root) for each in self._services.workspaces.values()]

    async def add(self, path: str) -> WorkspaceAdded:
        services = self._services
        async with self._turn:
            served = list(services.workspaces)
            root = await services.offload(partial(self._resolve, path, served), abandon=True)

            def keep(store: Store) -> str:
                stored.forget_unused(store.db, served)
                name = stored.name_workspaces(store.db, [root])[root]
                stored.mark_added(store.db, root, True)
                return name

            name = await query(services.journal, keep)
            if root not in served:
                self._root.workspaces.serve(name, root, self._open_folder(root))
                self._root.router.watchers.publish_workspaces(self.infos())
        return WorkspaceAdded(name=name)

    async def remove(self, name: str) -> Done:
        """Nothing is written before its operation is stored, so the journal knows of all that is at stake."""
        served = self._services.workspaces

        def drop(store: Store, roots: list[str]) -> str:
            root = stored.find_root(store.db, name)
            if root is None or root not in (*roots, *stored.added_roots(store.db)):
                raise RpcError.unknown("workspace", name)
            if roots == [root]:
                raise RpcError("bad_workspace", f"{name} is the only workspace; add another first")
            if root in roots and (busy := store.busy_chats(root)):
                chats = f"the chat {busy[0]} is" if len(busy) == 1 else f"{len(busy)} chats are"
                raise RpcError("chat_busy", f"{chats} at work in {name}; answer or cancel that work first")
            stored.mark_added(store.db, root, False)
            return root

        async with self._turn:
            root = await query(self._services.journal, partial(drop, roots=list(served)))
            if root in served:
                self._root.workspaces.withdraw(root)
                self._root.router.watchers.publish_workspaces(self.infos())
        return Done()

    def _resolve(self, path: str, served: list[str]) -> str:
        if len(path) > _PATH_CHARS or "\0" in path or not os.path.isabs(whole := os.path.expanduser(path)):
            raise RpcError("bad_workspace", f"{path[:200]!r} is not a whole path, such as /srv/app or ~/app")
        # A pasted path often ends in white space, and a folder's name hardly ever does.
        root = os.path.realpath(whole if os.path.isdir(whole) else whole.rstrip())
        if root not in served:
            if objection := _objection(root, served, self._state):
                raise RpcError("bad_workspace", objection)
            if len(served) >= (most := self._services.limits.workspaces):
                raise RpcError("too_large", f"the server has {most} workspaces already; remove one")
        return root


def _objection(root: str, others: Iterable[str], state: str) -> str | None:
    if clean(root) != root:
        return f"the path {root!r} is not UTF-8"
    if not os.path.isdir(root):
        return f"{root} is not a folder"
    if Path(root).is_relative_to(state):
        return f"{root} lies in the state folder, which no tool may touch"
    for other in others:
        if Path(root).is_relative_to(other) or Path(other).is_relative_to(root):
            return f"{root} and {other} overlap; serve only the outer one"
    return None
