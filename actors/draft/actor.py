"""The actor around a draft: it runs one step at a time in a thread, and tells the chat what came of each."""

import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Generic, TypeVar

import trio
from msgspec import DecodeError, Struct

from stagedoor.actors.draft import listing, overlaps
from stagedoor.actors.draft.draft import Draft
from stagedoor.actors.draft.forks import standing_still
from stagedoor.actors.draft.interface import DraftNews
from stagedoor.actors.draft.offering import Offering
from stagedoor.actors.draft.settings import DraftKey, Settings
from stagedoor.actors.draft.thread_shares import ThreadShares
from stagedoor.actors.draft.tree import printable
from stagedoor.actors.draft.watching import Watchers
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.protocol.errors import RpcError
from stagedoor.runtime.actor import Actor, Mailbox
from stagedoor.runtime.offload import Offload
from stagedoor.runtime.paths import lies_in
from stagedoor.runtime.reply import Reply

log = logging.getLogger(__name__)

R = TypeVar("R")

_FOLLOW_SECONDS = 0.2
_UNWATCHED_ROUNDS = 4  # between looks at a folder that cannot be watched
_MOST_TOUCHED = 5000


class Step(Struct, Generic[R]):
    work: Callable[[Offering], R]
    reply: Reply[R]


class Surroundings(Struct, frozen=True, kw_only=True):
    settings: Settings
    offload: Offload
    shares: ThreadShares
    watchers: Watchers
    overlaps: overlaps.Overlaps
    tell: Callable[[str, DraftNews], None]
    rest: Callable[[str, bool], None]  # says whether the chat's draft is idle


class DraftActor(Actor[Step[Any]]):
    """One life of a draft. Its state is on the disk, and the next life starts from there."""

    def __init__(self, mailbox: Mailbox[Step[Any]], key: DraftKey, surroundings: Surroundings) -> None:
        super().__init__(mailbox)
        self._key = key
        self._around = surroundings
        self._offering: Offering | None = None
        self._steps: deque[Step[Any]] = deque()
        self._idle = trio.Event()
        self._idle.set()
        self._told: str | None = None
        self._touched: set[str] = set()  # the watcher's thread adds to it
        self._is_following = False
        self._is_watching = False

    @property
    def may_leave_memory(self) -> bool:
        return super().may_leave_memory and self._idle.is_set() and not self._has_views

    async def start(self) -> None:
        self.nursery.start_soon(self._close_at_end)

    def receive(self, step: Step[Any]) -> None:
        self._steps.append(step)
        if self._idle.is_set():
            self._idle = trio.Event()
            self.nursery.start_soon(self._work)

    async def stop(self) -> None:
        await self._idle.wait()

    @property
    def _has_views(self) -> bool:
        return bool(self._offering and self._offering.draft.processes)

    @property
    def _has_lasting_process(self) -> bool:
        return bool(self._offering and any(each.role != "command" for each in self._offering.draft.running))

    async def _work(self) -> None:
        around, chat = self._around, self._key.chat
        try:
            while self._steps:
                step = self._steps.popleft()
                async with around.shares.turn(self._key.groups):
                    result, news = await around.offload(partial(self._run, step.work))
                if news:
                    around.tell(chat, news)
                step.reply.fail(result) if isinstance(result, Exception) else step.reply.send(result)
                if self._has_lasting_process and not self._is_following:
                    self._is_following = True
                    self.nursery.start_soon(self._follow)
        finally:
            self._idle.set()
        if not self.mailbox.closed:
            around.rest(chat, not self._has_views)

    def _run(self, work: Callable[[Offering], object]) -> tuple[object, DraftNews | None]:
        news = None
        try:
            self._offering = self._offering or Offering(Draft(self._key, self._around.settings))
            with standing_still(self._offering.draft.folder):
                try:
                    result = work(self._offering)
                finally:
                    self._watch(self._has_lasting_process)
                    news = self._conclude(self._offering.draft)
        except (Refusal, RpcError) as error:
            return error, news
        except (OSError, DecodeError) as error:
            return Refusal("no_view", printable(f"The chat's draft failed: {error}")), None
        return result, news

    def _conclude(self, draft: Draft) -> DraftNews | None:
        version, info = str(draft.manifest.clock), None
        if draft.key.is_on and version != self._told:
            info = listing.info(draft)
            with suppress(OSError):  # it is only a hint
                self._around.overlaps.note(draft.key, set(draft.edits.changes()))
        try:
            draft.save()
        except OSError as error:  # the step is done all the same, and its files show that after a crash
            log.warning("a draft's manifest could not be stored: %s", error, extra={"chat": draft.key.chat})
        news, draft.news, self._told = draft.news, [], version
        return DraftNews(version, info, news) if info or news else None

    def _watch(self, wanted: bool) -> None:
        if wanted and not self._is_watching and not self._is_following:
            self._is_watching = self._around.watchers.listen(self._key.root, self._hear)
        elif self._is_watching and not wanted:
            self._around.watchers.leave(self._key.root, self._hear)
            self._is_watching = False

    def _hear(self, path: str) -> None:
        is_ours = any(lies_in(f"{self._key.root}/{path}", each) for each in self._around.settings.hidden)
        if len(self._touched) < _MOST_TOUCHED and not is_ours:
            self._touched.add(path)

    async def _follow(self) -> None:
        """Bring the real folder's edits to processes that take no steps of their own."""
        while self._has_lasting_process:
            await trio.sleep(_FOLLOW_SECONDS * (1 if self._is_watching else _UNWATCHED_ROUNDS))
            if (self._touched or not self._is_watching) and not self._steps:
                self.receive(Step(self._catch_up, Reply(lambda _: None, self._log)))
        self._is_following = False

    def _catch_up(self, offering: Offering) -> None:
        touched = [self._touched.pop() for _ in range(len(self._touched))]
        offering.draft.refresh(touched, everything=not self._is_watching or len(touched) >= _MOST_TOUCHED)

    def _log(self, error: Exception) -> None:
        log.warning("a draft could not follow the real folder: %s", error, extra={"chat": self._key.chat})

    async def _close_at_end(self) -> None:
        try:
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                await self._idle.wait()
                await self._around.offload(self._close)

    def _close(self) -> None:
        self._watch(False)
        try:
            if self._offering:
                self._offering.draft.close()
        except OSError as error:
            log.warning("a draft could not be stored: %s", error, extra={"chat": self._key.chat})
