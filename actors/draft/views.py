"""The drafts' supervisor, and the views that it gives to processes."""

import itertools
import logging
import os
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any, TypeVar

import trio
from msgspec import structs

from stagedoor.actors.change import Change
from stagedoor.actors.draft.actor import DraftActor, Step, Surroundings
from stagedoor.actors.draft.disk import DraftDisk
from stagedoor.actors.draft.draft import Draft, Role
from stagedoor.actors.draft.forks import fork
from stagedoor.actors.draft.interface import Collected, DraftNews, View
from stagedoor.actors.draft.manifest import Landed
from stagedoor.actors.draft.offering import Offering
from stagedoor.actors.draft.overlaps import Overlaps
from stagedoor.actors.draft.room import Overflow, Room
from stagedoor.actors.draft.settings import OWN_FILES, DraftKey, Settings
from stagedoor.actors.draft.space import Place
from stagedoor.actors.draft.surface import Access, Outlets
from stagedoor.actors.draft.thread_shares import ThreadShares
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
_FIRST_COPIES = 4  # of one workspace at once, since each holds a thread for long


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
        self.sizes = settings.sizes
        self._room = Room(settings, offload)
        self._copying: dict[str, trio.CapacityLimiter] = {}
        self._numbers = itertools.count(1)
        self._around = Surroundings(
            settings=settings,
            offload=offload,
            shares=ThreadShares(),
            watchers=Watchers(),
            overlaps=Overlaps(settings.folder),
            tell=lambda chat, news: self.tell(chat, news),
            rest=lambda chat, idle: self.rest(chat, limits.chat_idle_seconds if idle else None),
        )

    async def work(self) -> None:
        assert self.nursery
        self.nursery.start_soon(self._room.run)
        for name in self._stored:
            if name.startswith(_DOOMED):
                self.nursery.start_soon(self.forget, name)
            else:
                self._room.changed(Place(DraftKey(name, "", False), self.settings))
        await super().work()

    def exists(self, chat: str) -> bool:
        return chat in self._stored

    async def open(self, key: DraftKey, role: Role, access: Access) -> View:
        id = next(self._numbers)
        access = structs.replace(access, writable=[*self.settings.writable, *access.writable])
        view, cancelled = (
            DraftView(partial(self.step, key), self._room, Place(key, self.settings), id),
            threading.Event(),
        )
        async with AsyncExitStack() as turn:
            if self.settings.kind == "copy" and not os.path.isdir(f"{self.settings.copies}/{key.chat}/w"):
                await turn.enter_async_context(
                    self._copying.setdefault(key.root, trio.CapacityLimiter(_FIRST_COPIES))
                )
            entered = self._post(
                key, lambda offering: offering.draft.enter(id, role, access, cancelled.is_set)
            )
            try:
                await entered.arrival()
            except trio.Cancelled:
                cancelled.set()
                with suppress(Refusal):
                    await _result(entered)
                    await view.close()
                raise
        view.root = await _result(entered)
        return view

    async def disk(self, key: DraftKey) -> Disk:
        await self.ask(key, Draft.refresh)
        return DraftDisk(key.root, f"{self.settings.folder}/{key.chat}/{OWN_FILES}")

    async def ask(self, key: DraftKey, step: Callable[[Draft], R]) -> R:
        return await self.step(key, lambda offering: step(offering.draft))

    async def step(self, key: DraftKey, work: Callable[[Offering], R]) -> R:
        try:
            return await _result(self._post(key, work))
        finally:
            if key.chat in self._stored:
                self._room.changed(Place(key, self.settings))

    def _post(self, key: DraftKey, work: Callable[[Offering], R]) -> Future[R]:
        self._stored.add(key.chat)
        make = partial(DraftActor, key=key, surroundings=self._around)
        child = self.children.get(key.chat) or self.start(key.chat, f"draft {key.chat}", make)
        answer: Future[R] = Future()
        child.mailbox.post(Step(work, answer.reply))  # bounded by the chat's open operations
        return answer

    async def others(self, key: DraftKey) -> dict[str, set[str]]:
        return await self._offload(partial(self._around.overlaps.others, key))

    async def fork(self, key: DraftKey, chat: str, turn: str | None, landed: Landed) -> DraftInfo:
        overlaps = self._around.overlaps
        info = await self.ask(key, partial(fork, chat=chat, turn=turn, landed=landed, overlaps=overlaps))
        self._stored.add(chat)
        self._room.changed(Place(structs.replace(key, chat=chat), self.settings))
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
            self._room.forget(chat)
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


async def _result(answer: Future[R]) -> R:
    try:
        with trio.CancelScope(shield=True):
            result = await answer.wait()
    except ActorDied:
        raise Refusal("no_view", "The chat's draft crashed; see the log. Try again.") from None
    return result


class DraftView:
    def __init__(
        self, step: Callable[[Callable[[Offering], Any]], Any], room: Room, place: Place, id: int
    ) -> None:
        self.root = place.key.root
        self._run = step
        self._room = room
        self._place = place
        self._id = id
        self._stop: Callable[[str], None] = lambda cause: None
        self._overflow: Overflow | None = None

    def limit(self, stop: Callable[[str], None]) -> None:
        self._stop = stop
        self._place = self._place._replace(copy=self.root if self._place.settings.kind == "copy" else None)
        self._room.watch(self._place, self._overflowed)

    async def check_room(self) -> None:
        if self._overflow is None:
            await self._room.settle(self._place.key.chat)
        if self._overflow:
            removal = "The new files that it wrote are removed."
            raise Refusal("draft_full", f"It took too much room: {self._overflow.cause}. {removal}")

    async def launch(self, launch: Launch, ports: Sequence[int] = ()) -> Launch:
        return await self._step(lambda offering: offering.launch(self._id, launch, ports))

    async def outlets(self) -> Outlets:
        return await self._step(lambda offering: offering.outlets(self._id))

    async def entrance(self, visit: str) -> Entrance:
        return await self._step(lambda offering: offering.draft.surface.entrance(visit))

    async def collect(self, edited: Collection[str] = ()) -> Collected:
        await self._room.settle(self._place.key.chat)
        return await self._step(lambda offering: offering.collect(self._id, edited))

    async def change(self, path: str) -> Change | None:
        return await self._step(lambda offering: offering.change(self._id, path))

    async def refresh(self, decided: Sequence[str] = ()) -> None:
        def refresh(offering: Offering) -> None:
            offering.settle(self._id, decided)
            offering.draft.refresh(everything=True)

        await self._step(refresh)

    async def close(self) -> None:
        with trio.CancelScope(shield=True):  # also if its chat has crashed, as a full disk may make it
            await self._room.settle(self._place.key.chat)
        self._room.unwatch(self._place.key.chat, self._overflowed)
        try:
            await self._step(lambda offering: offering.close(self._id))
        except Refusal as refusal:
            log.warning("closing a view failed: %s", refusal.text)

    def _overflowed(self, overflow: Overflow) -> None:
        if self._overflow is None:
            self._overflow = overflow
            self._stop(overflow.cause)

    async def _step(self, work: Callable[[Offering], R]) -> R:
        def step(offering: Offering) -> R:
            if self._overflow:
                offering.draft.shed(self._place, self._overflow.since)
            return work(offering)

        result: R = await self._run(step)
        return result
