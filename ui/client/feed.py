"""What the watches share.

A feed has no task of its own. It subscribes again when its reader next asks and finds the link changed,
so a slow reader holds up nobody, and every error is raised where the reader can see it.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any, Generic, Self, TypeVar

import trio
from msgspec import Raw

from stagedoor.protocol.commands.base import Command
from stagedoor.protocol.errors import RpcError
from stagedoor.ui.client.connection import Connection, Topic, pause_seconds
from stagedoor.ui.client.link import Link, LinkLost

T = TypeVar("T")

MAX_TRIES = 20
_PASSING_ERRORS = ("overloaded", "internal")


class Feed(ABC, Generic[T]):
    def __init__(self, connection: Connection, topic: Topic, unwatch: Command[Any]) -> None:
        self._connection = connection
        self._topic = topic
        self._unwatch = unwatch
        self._link: Link | None = None
        self._open = False
        self._woken = trio.Event()

    async def __aenter__(self) -> Self:
        self._open = True
        self._connection.listeners.setdefault(self._topic, set()).add(self)
        try:
            await self._persist(self._subscribe_on)
            self._begin()
        except BaseException:
            self._leave()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._leave()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        """A cancelled wait loses nothing. One task at a time may wait."""
        await trio.lowlevel.checkpoint()
        while self._open:
            self._woken = trio.Event()
            if (item := self._take()) is not None:
                return item
            if self._link is not None and self._link is self._connection.current:
                await self._wait()
            else:
                await self._resume()
        raise StopAsyncIteration

    def wake(self) -> None:
        self._woken.set()

    @abstractmethod
    def hear(self, message: Raw) -> None:
        """Take in a notification. It may come while `_subscribe` waits."""

    @abstractmethod
    async def _subscribe(self, link: Link) -> None: ...

    @abstractmethod
    def _begin(self) -> None:
        """Make the first subscription's result the reader's starting point."""

    @abstractmethod
    def _take(self) -> T | None:
        """The next item, if it is at hand."""

    async def _wait(self) -> None:
        await self._woken.wait()

    async def _resume(self) -> None:
        await self._persist(self._subscribe_on)

    async def _subscribe_on(self, link: Link) -> None:
        self._link = None
        await self._subscribe(link)
        self._link = link

    async def _persist(self, step: Callable[[Link], Awaitable[None]]) -> None:
        """Do a step that changes nothing on the server, through disconnects and busy spells."""
        failures = itertools.count(1)
        while True:
            link = await self._connection.link()
            try:
                return await step(link)
            except LinkLost:
                pass
            except RpcError as error:
                if error.code == "shutting_down":
                    await link.closed.wait()
                elif error.code in _PASSING_ERRORS and (count := next(failures)) < MAX_TRIES:
                    await trio.sleep(pause_seconds(count))
                else:
                    raise

    def _leave(self) -> None:
        if not self._open:
            return
        self._open = False
        self.wake()
        listeners = self._connection.listeners
        listeners[self._topic].remove(self)
        if not listeners[self._topic]:
            del listeners[self._topic]
            if self._connection.current:
                self._connection.current.post(self._unwatch)
