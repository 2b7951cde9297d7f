"""A light JSON-RPC client on asyncio and `websockets`, which shares no code with the server."""

import asyncio
import itertools
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from msgspec import json
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

from bench.run import Broken

Json = dict[str, Any]


class Refused(Broken):
    """A call was answered with an error."""

    def __init__(self, error: Json) -> None:
        super().__init__(error["message"])
        self.code = (error.get("data") or {}).get("code")


async def open_socket(url: str, token: str | None = None) -> ClientConnection:
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return await connect(
        url, additional_headers=headers, compression=None, proxy=None, ping_interval=None, max_size=None
    )


class Wire:
    def __init__(self, socket: ClientConnection) -> None:
        self.socket = socket
        self.on_message: Callable[[Json], None] = self._take_events  # all but the answers to calls
        self.on_event: Callable[[Json], None] = self._take_event
        self._numbers = itertools.count(1)
        self._calls: dict[int, asyncio.Future[Any]] = {}
        self._approvals: dict[tuple[str, str | None], asyncio.Future[str]] = {}
        self._reader = asyncio.create_task(self._read())

    @classmethod
    async def to_stagedoor(cls, announcement: Path) -> Self:
        facts = json.decode(announcement.read_bytes())
        return cls(await open_socket(facts["url"], facts["token"]))

    @property
    def is_open(self) -> bool:
        return not self._reader.done()

    async def send(self, message: Json) -> None:
        await self.socket.send(json.encode(message), text=True)

    async def start(self, method: str, /, **params: object) -> asyncio.Future[Any]:
        """Send a call, and return its answer to come."""
        number = next(self._numbers)
        answer = self._calls[number] = asyncio.get_running_loop().create_future()
        await self.send({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        return answer

    async def call(self, method: str, /, **params: object) -> Any:
        return await (await self.start(method, **params))

    def approval_of(self, chat: str, op: str | None) -> asyncio.Future[str]:
        """The id of the next approval of an operation in a watched chat; with no `op`, of its agent."""
        approval = self._approvals[chat, op] = asyncio.get_running_loop().create_future()
        return approval

    async def close(self) -> None:
        for answer in self._calls.values():
            answer.cancel()
        self.socket.transport.abort()
        await self._reader

    async def _read(self) -> None:
        with suppress(ConnectionClosed):
            while True:
                message = json.decode(await self.socket.recv(decode=False))
                if "method" in message:
                    self.on_message(message)
                elif (answer := self._calls.pop(message["id"])).cancelled():
                    continue
                elif "error" in message:
                    answer.set_exception(Refused(message["error"]))
                else:
                    answer.set_result(message["result"])
        for waiting in (*self._calls.values(), *self._approvals.values()):
            if not waiting.done():
                waiting.set_exception(Broken("the connection closed"))

    def _take_events(self, message: Json) -> None:
        for event in message["params"]["events"]:
            self.on_event(event)

    def _take_event(self, event: Json) -> None:
        if event["type"] == "pending_added":
            pending = event["pending"]
            approval = self._approvals.pop(
                (event["chat"], None if pending.get("turn") else pending["op"]), None
            )
            if approval and not approval.done():
                approval.set_result(pending["id"])
        elif event["type"] == "op_ended":
            approval = self._approvals.pop((event["chat"], event["op"]), None)
            if approval and not approval.done():
                approval.set_exception(Broken(f"nothing was staged: {event['outcome']['text']}"))
