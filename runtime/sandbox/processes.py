"""The interface to child processes."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

import trio
from msgspec import Struct


class Launch(Struct, frozen=True):
    argv: Sequence[str]
    cwd: str
    env: Mapping[str, str]


class Exit(Struct, frozen=True):
    """How a tree's first process ended: by `code` or by `signal`."""

    code: int | None = None
    signal: int | None = None
    leftovers: int = 0  # processes that outlived it, and were stopped
    stopped: bool = False  # `stop` reached it while it still ran


class Tree(Protocol):
    """A process and all that it starts."""

    @property
    def stdin(self) -> trio.abc.SendStream | None: ...

    @property
    def stdout(self) -> trio.abc.ReceiveStream: ...

    @property
    def stderr(self) -> trio.abc.ReceiveStream: ...

    def stop(self) -> None:
        """Begin to end the whole tree: TERM, a grace, KILL."""

    async def listening(self) -> dict[int, str]:
        """The TCP ports that it listens on, each with an address on its own loopback."""

    async def wait(self) -> Exit:
        """Return once the first process has ended and every other one is gone."""


class Processes(Protocol):
    def spawn(self, launch: Launch, *, stdin: bool = False) -> AbstractAsyncContextManager[Tree]:
        """Start a tree, or raise `OSError`. Leaving the block, also by a cancellation, ends it and waits."""
