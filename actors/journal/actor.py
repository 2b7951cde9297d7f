"""The journal actor: commits the steps of all chats in groups, and only then lets them be seen."""

import logging
import sqlite3
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from msgspec import Struct

from stagedoor.actors.journal.rows import Entry
from stagedoor.actors.journal.store import Store
from stagedoor.protocol.errors import RpcError
from stagedoor.runtime.actor import Actor, Mailbox
from stagedoor.runtime.offload import Offload
from stagedoor.runtime.reply import Future, Reply

R = TypeVar("R")
log = logging.getLogger(__name__)

_GROUP_MESSAGES = 1024


class Commit(Struct, frozen=True):
    """Store an entry and publish it. After a failure its chat must send no more, and start anew."""

    entry: Entry
    reply: Reply[None]


class Query(Struct, Generic[R], frozen=True):
    """Run `work` on a store that holds every earlier commit."""

    work: Callable[[Store], R]
    reply: Reply[R]


JournalMessage = Commit | Query[Any]


async def query(journal: Mailbox[JournalMessage], work: Callable[[Store], R]) -> R:
    future: Future[R] = Future()
    journal.post(Query(work, future.reply))
    return await future.wait()


class Journal(Actor[JournalMessage]):
    """Answers in the order asked, each commit right after `publish` has seen it."""

    def __init__(
        self,
        mailbox: Mailbox[JournalMessage],
        store: Store,
        offload: Offload,
        publish: Callable[[Entry], None],
    ) -> None:
        super().__init__(mailbox)
        self._store = store
        self._offload = offload
        self._publish = publish
        self._waiting: list[JournalMessage] = []
        self._writing = False
        self._drained: Future[None] | None = None

    def receive(self, message: JournalMessage) -> None:
        self._waiting.append(message)

    def after_batch(self) -> None:
        if self._waiting and not self._writing:
            self._writing = True
            self.nursery.start_soon(self._write)

    async def stop(self) -> None:
        if self._writing:
            self._drained = Future()
            await self._drained.wait()

    async def _write(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting[:_GROUP_MESSAGES], self._waiting[_GROUP_MESSAGES:]
            try:
                await self._write_group(group)
            except sqlite3.OperationalError as error:
                # A full disk may pass. What waits may build on what failed, so it all fails.
                log.error("the journal cannot be written: %s", error)
                self._waiting = []
                self.mailbox.abandon(RpcError("internal", f"the journal cannot be written: {error}"))
        self._writing = False
        if self._drained:
            self._drained.reply.send(None)

    async def _write_group(self, group: list[JournalMessage]) -> None:
        entries = [message.entry for message in group if isinstance(message, Commit)]
        queries = [message.work for message in group if isinstance(message, Query)]
        results = iter(await self._offload(lambda: self._store.transact(entries, queries)))
        for message in group:
            if isinstance(message, Commit):
                self._publish(message.entry)
                message.reply.send(None)
            elif isinstance(result := next(results), Exception):
                message.reply.fail(result)
            else:
                message.reply.send(result)
