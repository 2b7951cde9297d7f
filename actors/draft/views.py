"""The views of all chats: their folders, their lifetimes, and the threads that do their disk work."""

import itertools
import logging
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

import trio

from stagedoor.actors.change import Change
from stagedoor.actors.draft.git import repository_state
from stagedoor.actors.draft.interface import Collected, View
from stagedoor.actors.draft.layer import Layer
from stagedoor.actors.draft.ledger import Ledger, printable
from stagedoor.actors.draft.overlay import Overlay
from stagedoor.actors.draft.spool import Spool
from stagedoor.actors.draft.surface import Surface
from stagedoor.actors.draft.synced import SyncedCopy
from stagedoor.actors.draft.tree import Tree, remove_folder
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.shapes import Protection
from stagedoor.runtime.offload import Offload
from stagedoor.runtime.sandbox.mounts import mounts_below
from stagedoor.runtime.sandbox.processes import Launch

log = logging.getLogger(__name__)

R = TypeVar("R")


class ChatStore:
    """A chat's folder. Its views share the layer, so their disk work takes turns."""

    def __init__(self, folder: str, offload: Offload) -> None:
        self.folder = folder
        self.temp = f"{folder}/temp"
        self.layers: dict[str, Layer] = {}
        self.spare_copies: dict[str, list[SyncedCopy]] = {}
        self.forgotten = False
        self._offload = offload
        self._turn = trio.Lock()
        self._numbers = itertools.count(1)

    def new_folder(self, kind: str) -> str:
        return f"{self.folder}/{kind}-{next(self._numbers)}"

    async def work(self, job: Callable[[], R]) -> R:
        async with self._turn:
            try:
                return await self._offload(job)
            except OSError as error:
                raise Refusal(
                    "no_view", printable(f"The chat's view of the workspace failed: {error}")
                ) from error

    async def clear_up(self, job: Callable[[], None]) -> None:
        """Work that no cancellation stops and no caller can mend. The next start removes what it leaves."""
        with trio.CancelScope(shield=True):
            try:
                await self.work(job)
            except Refusal as refusal:
                log.warning("clearing up a view failed: %s", refusal.text)


class ChatView:
    def __init__(self, store: ChatStore, surface: Surface, ledger: Ledger, cleanup: ExitStack) -> None:
        self._store = store
        self._surface = surface
        self._ledger = ledger
        self._cleanup = cleanup
        self._closed = False

    @property
    def root(self) -> str:
        return self._surface.root

    def launch(self, launch: Launch) -> Launch:
        return self._surface.launch(launch)

    async def collect(self) -> Collected:
        return await self._while_open(self._ledger.collect)

    async def change(self, path: str) -> Change | None:
        return await self._while_open(lambda: self._ledger.change(path))

    async def own_version(self, path: str) -> bytes | None:
        return await self._while_open(lambda: self._ledger.own_version(path))

    async def refresh(self, decided: Sequence[str] = ()) -> None:
        await self._while_open(lambda: self._ledger.refresh(decided))

    async def close(self, *, keep: bool) -> None:
        def close() -> None:
            was_open, self._closed = not self._closed, True
            with self._cleanup:
                if keep and was_open and not self._store.forgotten:
                    self._ledger.keep()

        await self._store.clear_up(close)

    async def _while_open(self, job: Callable[[], R]) -> R:
        def checked() -> R:
            if self._closed or self._store.forgotten:
                raise Refusal("no_view", "The view is gone.")
            return job()

        return await self._store.work(checked)


class FolderViews:
    def __init__(
        self,
        protection: Protection,
        folder: str,
        blank_repository: str,
        *,
        hidden: Sequence[str],
        writable: Sequence[str],
        limits: Limits,
        offload: Offload,
    ) -> None:
        self.protection = protection
        self._folder = folder
        self._blank_repository = blank_repository
        self._hidden = hidden
        self._writable = writable
        self._limits = limits
        self._offload = offload
        self._stores: dict[str, ChatStore] = {}
        self._numbers = itertools.count(1)
        self._proven: set[str] = set()  # workspaces on which an overlay has worked

    async def open(
        self,
        chat: str,
        root: str,
        *,
        network: bool,
        writable: Sequence[str] = (),
        readable: Sequence[str] = (),
    ) -> View:
        if chat not in self._stores:
            self._stores[chat] = ChatStore(f"{self._folder}/chat-{next(self._numbers)}", self._offload)
        store = self._stores[chat]
        return await store.work(
            lambda: self._open(store, os.path.realpath(root), network, writable, readable)
        )

    async def forget(self, chat: str) -> None:
        if store := self._stores.pop(chat, None):
            store.forgotten = True
            await store.clear_up(lambda: remove_folder(store.folder))

    def _open(
        self, store: ChatStore, root: str, network: bool, writable: Sequence[str], readable: Sequence[str]
    ) -> ChatView:
        if store.forgotten:
            raise Refusal("no_view", "The chat is gone.")
        if not os.path.isdir(root):
            raise Refusal("no_view", f"The workspace {printable(root)} is not a folder any more.")
        os.makedirs(store.temp, exist_ok=True)
        overlay = self.protection.kind == "overlay"
        if root not in store.layers:
            store.layers[root] = Layer(store.new_folder("layer"), Tree(root), whiteouts=overlay)
        layer = store.layers[root]
        layer.prune()
        with ExitStack() as cleanup:
            surface: Surface = (
                self._overlay(store, layer, network, writable, readable)
                if overlay
                else self._copy(store, layer)
            )
            cleanup.callback(surface.release)
            spool = Spool(store.folder, self._limits.file_bytes)
            cleanup.callback(spool.close)
            ledger = Ledger(surface, layer, spool, self._blank_repository)
            return ChatView(store, surface, ledger, cleanup.pop_all())

    def _overlay(
        self, store: ChatStore, layer: Layer, network: bool, writable: Sequence[str], readable: Sequence[str]
    ) -> Overlay:
        def make() -> Overlay:
            folder, paths = store.new_folder("view"), [*self._writable, *writable]
            return Overlay(
                folder,
                layer,
                store.temp,
                hidden=self._hidden,
                writable=paths,
                network=network,
                readable=readable,
            )

        root = layer.real.top
        if root not in self._proven:
            with ThreadPoolExecutor(1) as meanwhile:
                # The ledger asks next, and git's answer is cached. In a large repository it is slow.
                meanwhile.submit(repository_state, layer.real, ".git")
                trial = make()
                reason = trial.probe()
                trial.release()
            if reason:
                if mounted := mounts_below(root):
                    reason = f"another file system is mounted in it, at {mounted[0]}"
                text = f"No overlay can be put on {root}: {reason}. "
                raise Refusal("no_view", printable(text + 'The user can set kind = "copy" under [view].'))
            self._proven.add(root)
        return make()

    def _copy(self, store: ChatStore, layer: Layer) -> SyncedCopy:
        spare = store.spare_copies.setdefault(layer.real.top, [])
        # The same one where possible, since build output often has its own path in it.
        spare.sort(key=lambda copy: (len(copy.root), copy.root))
        if spare:
            copy = spare.pop(0)
        else:
            copy = SyncedCopy(store.new_folder("copy"), layer, store.temp, self._hidden, spare.append)
        try:
            copy.reset()
        except OSError:
            copy.release()
            raise
        return copy
