"""The drafts' supervisor, and the views that it gives to processes."""

import itertools
import logging
import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import trio
from msgspec import structs

from stagedoor.actors.change import Change
from stagedoor.actors.draft.actor import DraftActor, Step, Surroundings
from stagedoor.actors.draft.disk import DraftDisk
from stagedoor.actors.draft.draft import OWN_FILES, Draft, Role
from stagedoor.actors.draft.forks import fork
from stagedoor.actors.draft.interface import Collected, DraftNews, View
from stagedoor.actors.draft.offering import Offering
from stagedoor.actors.draft.overlaps import Overlaps
from stagedoor.actors.draft.settings import DraftKey, Settings
from stagedoor.actors.draft.surface import Access, Outlets
from stagedoor.actors.draft.tree import remove_folder
from stagedoor.actors.draft.watching import Watchers
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.actors.workspace.disk import Disk
from stagedoor.protocol.commands.drafts import Entrance
from stagedoor.protocol.shapes import DraftInfo, Protection
from stagedoor.runtime.actor import ActorDied
from stagedoor.runtime.dynamic import DynamicSupervisor
from stagedoor.runtime.offload import Offload
from stagedoor.runtime.reply import Future
from stagedoor.runtime.sandbox.processes import Launch
from stagedoor.runtime.supervisor import Policy

log = logging.getLogger(__name__)

R = TypeVar("R")

_POLICY = Policy(max_restarts=5, within_seconds=10, max_backoff_seconds=0.5, stop_seconds=10)
_DOOMED = "deleted-"


class StoredDrafts(DynamicSupervisor[Step[Any]]):
    """A draft comes into memory for its first step, and leaves it when it has been idle for a while."""

    def __init__(self, protection: Protection, settings: Settings, offload: Offload) -> None:
        limits = settings.limits
        sweep_seconds = limits.chat_idle_seconds / 4
        super().__init__("drafts", _POLICY, capacity=limits.mailbox_messages, sweep_seconds=sweep_seconds)
        self.protection = protection
        self.settings = settings
        self.tell: Callable[[str, DraftNews], None] = lambda chat, news: None
        self._offload = offload
        self._stored = set(os.listdir(settings.folder))
        self._numbers = itertools.count(1)
        self._around = Surroundings(
            settings=settings,
            offload=offload,
            watchers=Watchers(),
            overlaps=Overlaps(settings.folder),
            tell=lambda chat, news: self.tell(chat, news),
            rest=lambda chat, idle: self.rest(chat, limits.chat_idle_seconds if idle else None),
        )

    async def work(self) -> None:
        assert self.nursery
        for name in self._stored:
            if name.startswith(_DOOMED):
                self.nursery.start_soon(self.forget, name)
        await super().work()

    def exists(self, chat: str) -> bool:
        return chat in self._stored

    async def open(self, key: DraftKey, role: Role, access: Access) -> View:
        id = next(self._numbers)
        access = structs.replace(access, writable=[*self.settings.writable, *access.writable])
        root = await self.ask(key, lambda draft: draft.enter(id, role, access))
        return DraftView(partial(self.step, key), id, root)

    async def disk(self, key: DraftKey) -> Disk:
        await self.ask(key, Draft.refresh)
        return DraftDisk(key.root, f"{self.settings.folder}/{key.chat}/{OWN_FILES}")

    async def ask(self, key: DraftKey, step: Callable[[Draft], R]) -> R:
        return await self.step(key, lambda offering: step(offering.draft))

    async def step(self, key: DraftKey, work: Callable[[Offering], R]) -> R:
        self._stored.add(key.chat)
        make = partial(DraftActor, key=key, surroundings=self._around)
        child = self.children.get(key.chat) or self.start(key.chat, f"draft {key.chat}", make)
        answer: Future[R] = Future()
        child.mailbox.post(Step(work, answer.reply))  # bounded by the chat's open operations
        try:
            with trio.CancelScope(shield=True):
                result = await answer.wait()
        except ActorDied:
            raise Refusal("no_view", "The chat's draft crashed; see the log. Try again.") from None
        return result

    async def others(self, key: DraftKey) -> dict[str, set[str]]:
        return await self._offload(partial(self._around.overlaps.others, key))

    async def fork(self, key: DraftKey, chat: str, turn: str | None) -> DraftInfo:
        info = await self.ask(key, partial(fork, chat=chat, turn=turn, overlaps=self._around.overlaps))
        self._stored.add(chat)
        return info

    async def forget(self, chat: str) -> None:
        if chat not in self._stored:
            return
        child = self._running.get(chat)
        self.retire(chat)
        with trio.CancelScope(shield=True):
            if child:
                await child.wait_gone()
            self._stored.discard(chat)
            await self._offload(partial(self._remove, chat))

    def _remove(self, chat: str) -> None:
        try:
            remove_folder(f"{self.settings.copies}/{chat}")
            folder = f"{self.settings.folder}/{chat}"
            with suppress(OSError):  # so that a crash leaves all of a draft or none; it may need room
                os.rename(folder, doomed := f"{self.settings.folder}/{_DOOMED}{chat}")
                folder = doomed
            remove_folder(folder)
            self._around.overlaps.forget(chat)
        except OSError as error:
            log.warning("a draft could not be removed: %s", error, extra={"chat": chat})


class DraftView:
    def __init__(self, step: Callable[[Callable[[Offering], Any]], Any], id: int, root: str) -> None:
        self.root = root
        self._run = step
        self._id = id

    async def launch(self, launch: Launch, ports: Sequence[int] = ()) -> Launch:
        return await self._step(lambda offering: offering.launch(self._id, launch, ports))

    async def outlets(self) -> Outlets:
        return await self._step(lambda offering: offering.outlets(self._id))

    async def entrance(self, visit: str) -> Entrance:
        return await self._step(lambda offering: offering.draft.surface.entrance(visit))

    async def collect(self, edited: Collection[str] = ()) -> Collected:
        return await self._step(lambda offering: offering.collect(self._id, edited))

    async def change(self, path: str) -> Change | None:
        return await self._step(lambda offering: offering.change(self._id, path))

    async def refresh(self, decided: Sequence[str] = ()) -> None:
        def refresh(offering: Offering) -> None:
            offering.settle(self._id, decided)
            offering.draft.refresh(everything=True)

        await self._step(refresh)

    async def close(self) -> None:
        try:
            await self._step(lambda offering: offering.close(self._id))
        except Refusal as refusal:
            log.warning("closing a view failed: %s", refusal.text)

    async def _step(self, work: Callable[[Offering], R]) -> R:
        result: R = await self._run(work)
        return result
