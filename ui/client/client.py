"""`connect`, and the client that it gives."""

import math
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from stagedoor.protocol.commands.base import Command
from stagedoor.protocol.commands.server import ServerFacts, Tokens
from stagedoor.ui.client.address import parse_address, read_address
from stagedoor.ui.client.chat_feed import ChatFeed
from stagedoor.ui.client.connection import Connection
from stagedoor.ui.client.list_feeds import ChatListFeed, InboxFeed
from stagedoor.ui.folders import default_state
from stagedoor.ui.tasks import open_nursery

R = TypeVar("R")


class Client:
    """One connection, shared by any number of tasks. Get one from `connect`."""

    def __init__(self, connection: Connection, *, token_given: bool) -> None:
        self._connection = connection
        self._token_given = token_given

    @property
    def connected(self) -> bool:
        return self._connection.current is not None

    @property
    def server(self) -> ServerFacts:
        """The result of `server.info`, as of the last time that the client connected."""
        return self._connection.facts

    @property
    def page_url(self) -> str:
        """The address of the server's page. It holds no token."""
        return self._connection.address.page_url

    async def call(self, command: Command[R]) -> R:
        """Send a command, and return its result. While the connection is down, wait for the next.

        Raises `RpcError` if the server refuses, `OutcomeUnknown` if the connection broke during a call
        that is not safe to repeat, and `ConnectionFailed` once the client has given up.
        Cancelling stops the wait and not the work: send `OpCancel` for that.
        """
        result = await self._connection.call(command)
        if isinstance(result, Tokens) and self._token_given:
            rotated = replace(self._connection.address, token=result.token)
            self._connection.locate = lambda: rotated
        return result

    def watch_chat(self, chat: str, *, after: int | None = None) -> ChatFeed:
        """Use with `async with`, then `async for`: each event past `after`, or else past the snapshot."""
        return ChatFeed(self._connection, chat, after)

    def watch_inbox(self) -> InboxFeed:
        """Use with `async with`, then `async for`: how the approvals that wait in all chats change."""
        return InboxFeed(self._connection)

    def watch_chats(self) -> ChatListFeed:
        """Use with `async with`, then `async for`: how the list of chats changes."""
        return ChatListFeed(self._connection)


@asynccontextmanager
async def connect(
    *,
    state: str | os.PathLike[str] | None = None,
    url: str | None = None,
    token: str | None = None,
    as_agent: bool = False,
    name: str = "python",
    ssl_context: ssl.SSLContext | None = None,
    reconnect_seconds: float = math.inf,
) -> AsyncIterator[Client]:
    """Connect to the server of a `state` folder (by default the user's), or to `url` with `token`.

    `as_agent` takes the state folder's agent token. `name` labels this client's answers in events.
    Raises `ConnectionFailed` if the first attempt fails. Later, the client gives up only when its token
    is refused, or after `reconnect_seconds` without a connection.
    """
    if url is not None and (token is None or state is not None):
        raise ValueError("`url` needs a `token`, and does not go with `state`")
    if url is None and token is not None:
        raise ValueError("`token` needs a `url`; a state folder has its own")
    if url is not None and token is not None:
        locate = partial(parse_address, url, token)
    else:
        folder = default_state() if state is None else Path(state).absolute()
        locate = partial(read_address, folder, as_agent=as_agent)
    connection = Connection(locate, name, ssl_context, reconnect_seconds)
    async with open_nursery() as nursery:
        nursery.start_soon(connection.run)
        try:
            await connection.link()
            yield Client(connection, token_given=token is not None)
        finally:
            await connection.aclose()
        nursery.cancel_scope.cancel()
