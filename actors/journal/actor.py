"""The journal actor: commits the steps of all chats in groups, and only then lets them be seen."""

import sqlite3
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

import trio
from msgspec import Struct

from stagedoor.actors.journal.damage import is_damage
from stagedoor.actors.journal.pieces import BulkWrite, is_bulky
from stagedoor.actors.journal.rows import Entry
from stagedoor.actors.journal.store import Store
from stagedoor.actors.journal.writing import batch_of, commit
from stagedoor.runtime.actor import Actor, Mailbox
from stagedoor.runtime.io_process import Channel, ChannelBroken
from stagedoor.runtime.offload import Offload, let_gather
from stagedoor.runtime.reply import Future, Reply

R = TypeVar("R")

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
    """Answers each commit right after `publish` has seen it.

    All goes in the order asked, except that other chats' commits pass one with large contents.
    """

    def __init__(
        self,
        mailbox: Mailbox[JournalMessage],
        store: Store,
        offload: Offload,
        publish: Callable[[Entry], None],
        channel: Channel[sqlite3.Connection] | None = None,
    ) -> None:
        super().__init__(mailbox)
        self._channel = channel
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
            await let_gather(self._waiting)
            group, bulky = self._take_group()
            try:
                if group:
                    await self._write_group(group)
                if bulky:
                    await self._write_piece(bulky)
            except sqlite3.DatabaseError as error:
                if not (isinstance(error, sqlite3.OperationalError) or is_damage(error)):
                    raise
                # A full disk may pass. What waits may build on what failed, so it all fails.
                self._waiting = []
                self.mailbox.abandon(self._store.failure(error))
        self._writing = False
        self._store.bulk_write = None
        if self._drained:
            self._drained.reply.send(None)

    def _take_group(self) -> tuple[list[JournalMessage], Entry | None]:
        """What can be done now, and the first entry whose large contents are not stored yet."""
        bulk_write = self._store.bulk_write
        ready = bulk_write.entry if bulk_write and bulk_write.done else None
        group: list[JournalMessage] = []
        left: list[JournalMessage] = []
        held_back: dict[str, Entry] = {}
        for message in self._waiting[:_GROUP_MESSAGES]:
            if isinstance(message, Query):
                waits = bool(held_back)
            else:
                entry = message.entry
                waits = entry.chat.id in held_back or (entry is not ready and is_bulky(entry))
                if waits:
                    held_back.setdefault(entry.chat.id, entry)
            (left if waits else group).append(message)
        self._waiting[:_GROUP_MESSAGES] = left
        return group, next(iter(held_back.values()), None)

    async def _write_piece(self, entry: Entry) -> None:
        store = self._store
        if store.bulk_write is None or store.bulk_write.entry is not entry:
            store.bulk_write = BulkWrite(store.db, entry)
        await self._offload(store.bulk_write.advance)

    async def _write_group(self, group: list[JournalMessage]) -> None:
        entries = [message.entry for message in group if isinstance(message, Commit)]
        queries = [message.work for message in group if isinstance(message, Query)]
        results = iter(await self._transact(entries, queries))
        for message in group:
            if isinstance(message, Commit):
                self._publish(message.entry)
                message.reply.send(None)
            elif isinstance(result := next(results), Exception):
                message.reply.fail(result)
            else:
                message.reply.send(result)

    async def _transact(self, entries: list[Entry], queries: list[Callable[[Store], Any]]) -> list[Any]:
        store, channel = self._store, self._channel
        if store.needs_reserve(entries) or not (entries and channel and channel.takes(len(entries))):
            return await self._offload(partial(store.transact, entries, queries))
        with trio.CancelScope(shield=True):  # what is committed must be published
            try:
                await channel.run(partial(commit, batch_of(entries, store.bulk_write)))
            except (sqlite3.Error, ChannelBroken):
                if not await self._offload(partial(store.has_stored, entries)):
                    return await self._offload(partial(store.transact, entries, queries))
            results = await self._offload(partial(store.transact, [], queries)) if queries else []
        return results
