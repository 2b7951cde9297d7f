"""The chats' supervisor: brings a chat into memory for its first message, and lets idle ones go."""

import sqlite3
from collections.abc import Iterable
from contextlib import suppress

import trio
from msgspec import Struct

from stagedoor.actors.chat.actor import Chat
from stagedoor.actors.chat.messages import ChatMessage, Drain, Nudge, Request, Sync
from stagedoor.actors.chat.recovery import conclude_unwoken
from stagedoor.actors.chat.services import Services
from stagedoor.actors.draft.interface import DraftNews
from stagedoor.actors.journal.actor import query
from stagedoor.actors.journal.rows import ChatRow
from stagedoor.protocol.errors import RpcError
from stagedoor.runtime.actor import ActorDied, Mailbox, MailboxFull
from stagedoor.runtime.dynamic import DynamicSupervisor
from stagedoor.runtime.reply import Future, Reply
from stagedoor.runtime.supervisor import Child, Policy

# A chat that uses up its restarts is dropped, and tried again by its next message or after a pause.
CHAT_POLICY = Policy(max_restarts=5, within_seconds=10, max_backoff_seconds=0.5, stop_seconds=5)
_RETRY_SECONDS = 10
_RECOVERIES_AT_ONCE = 256
_NUDGE_SECONDS = 0.05


class Chats(DynamicSupervisor[ChatMessage]):
    """The live chats. Messages go straight to each chat's own mailbox."""

    def __init__(self, services: Services) -> None:
        limits = services.limits
        sweep_seconds = min(limits.chat_idle_seconds, limits.agent_idle_seconds) / 4
        super().__init__("chats", CHAT_POLICY, capacity=limits.mailbox_messages, sweep_seconds=sweep_seconds)
        self.chat_restarts = 0
        self.draining = False
        self._services = services
        self._to_revive: dict[str, None] = {}
        self._reviving = False
        self._to_nudge: list[str] = []
        self._concluded = trio.Event()

    def post(self, chat: str, message: ChatMessage) -> None:
        """Route a message. New work that finds no room is refused; answers and cancels always get in."""
        try:
            if (child := self.children.get(chat)) is None:
                if not isinstance(message, Request | Drain | DraftNews):
                    return
                child = self._wake(chat, None)
            if isinstance(message, Request) and not message.command.urgent:
                child.mailbox.tell(message)
            else:
                child.mailbox.post(message)
        except (MailboxFull, RpcError) as error:
            if isinstance(message, Request | Drain):
                refusal = error if isinstance(error, RpcError) else RpcError("overloaded", str(error))
                message.reply.fail(refusal)

    def create(self, row: ChatRow, reply: Reply[None]) -> None:
        self.retire(row.id)  # a message that came early has woken a life that will find no such chat
        try:
            self._wake(row.id, row).mailbox.post(Sync(reply))
        except RpcError as error:
            reply.fail(error)

    def nudge_soon(self, chat: str) -> None:
        if self.nursery:
            if not self._to_nudge:
                self.nursery.start_soon(self._nudge)
            self._to_nudge.append(chat)

    def gave_up(self, key: str) -> None:
        self._revive_later([key])

    async def work(self) -> None:
        with suppress(RpcError, ActorDied, sqlite3.Error):  # then each chat recovers by itself
            await conclude_unwoken(self._services)
        self._concluded.set()
        await super().work()

    async def recover(self) -> None:
        """Wake the chats that a crash has still left with open operations, so that every listing is true."""
        await self._concluded.wait()
        busy = await query(self._services.journal, lambda store: store.busy_chats())
        size = min(_RECOVERIES_AT_ONCE, self._services.limits.live_chats)
        try:
            while busy:
                batch, busy = busy[:size], busy[size:]
                await self._await_each(batch, Sync)
        finally:
            self._revive_later(busy)  # if the start would not wait for them

    async def drain(self) -> None:
        """Cancel every open operation, and return when each has its outcome."""
        self.draining = True
        await self._await_each(list(self.children), Drain)

    async def _await_each(self, chats: Iterable[str], kind: type[Sync | Drain]) -> None:
        async def ask(chat: str) -> None:
            try:
                mailbox = (self.children.get(chat) or self._wake(chat, None)).mailbox
            except RpcError:
                return self._revive_later([chat])
            with suppress(RpcError):
                while not mailbox.closed:
                    with suppress(ActorDied):  # its next life has the operations to end
                        answer: Future[None] = Future()
                        mailbox.post(kind(answer.reply))
                        return await answer.wait()

        async with trio.open_nursery() as nursery:
            for chat in chats:
                nursery.start_soon(ask, chat)

    def _wake(self, chat: str, new: ChatRow | None) -> Child[ChatMessage]:
        most = self._services.limits.live_chats
        if self.draining:
            raise RpcError("shutting_down", "the server is stopping")
        if len(self.children) >= most and not self.retire_longest_idle():
            raise RpcError("overloaded", f"{most} chats are at work (live_chats)")
        return self.start(chat, f"chat {chat}", _Lives(self, self._services, chat, new))

    def _revive_later(self, chats: Iterable[str]) -> None:
        """What a chat left open stays in every listing until one of its lives has recovered."""
        self._to_revive.update(dict.fromkeys(chats))
        if self._to_revive and self.nursery and not self._reviving:
            self._reviving = True
            self.nursery.start_soon(self._revive)

    async def _revive(self) -> None:
        try:
            while self._to_revive:
                await trio.sleep(_RETRY_SECONDS)
                with suppress(RpcError):  # no room in memory yet
                    for chat in list(self._to_revive):
                        if chat not in self.children:
                            self._wake(chat, None)
                        del self._to_revive[chat]
        finally:
            self._reviving = False

    async def _nudge(self) -> None:
        try:
            await trio.sleep(_NUDGE_SECONDS)
        finally:
            chats, self._to_nudge = self._to_nudge, []
        for chat in chats:
            child = self.children.get(chat)
            if child and isinstance(child.actor, Chat) and child.actor.is_lingering:
                self.post(chat, Nudge())


class _Lives(Struct):
    """Makes each life of one chat. Only the first is given a `new` row."""

    chats: Chats
    services: Services
    id: str
    new: ChatRow | None
    has_lived: bool = False

    def __call__(self, mailbox: Mailbox[ChatMessage]) -> Chat:
        self.chats.chat_restarts += self.has_lived
        new, self.new, self.has_lived = self.new, None, True
        return Chat(mailbox, self.id, self.services, self.chats, new)
