"""A bare JSON-RPC client that works in dicts, so that tests spell the wire's names as outsiders do."""

import itertools
import json
from contextlib import asynccontextmanager, suppress

import msgspec
import trio
from trio_websocket import ConnectionClosed, open_websocket_url

PATIENCE_SECONDS = 60


class Refused(Exception):
    def __init__(self, error):
        super().__init__(error)
        self.number, self.message, self.code = error["code"], error["message"], error["data"]["code"]


async def eventually(condition):
    """Poll a condition outside the server (a file, a process), and return its first true value."""
    with trio.fail_after(PATIENCE_SECONDS):
        while not (value := condition()):
            await trio.sleep(0.01)
    return value


class Wire:
    def __init__(self, socket, binary):
        self.socket = socket
        self.events = []
        self.notifications = []
        self.responses = {}
        self.closed = False
        self._binary = binary
        self._ids = itertools.count(1)
        self._changed = trio.Event()

    async def send(self, method, /, **params):
        """Start a call, and return the id to give to `result`."""
        call = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        await self.socket.send_message(msgspec.msgpack.encode(call) if self._binary else json.dumps(call))
        return call["id"]

    async def result(self, call):
        response = await self.until(lambda: self.responses.pop(call, None))
        if "error" in response:
            raise Refused(response["error"])
        return response["result"]

    async def call(self, method, /, **params):
        return await self.result(await self.send(method, **params))

    async def refusal(self, method, /, **params):
        """The code of a call that must fail."""
        try:
            result = await self.call(method, **params)
        except Refused as refused:
            return refused.code
        raise AssertionError(f"{method} gave {result}")

    async def until(self, condition):
        with trio.fail_after(PATIENCE_SECONDS):
            while not (value := condition()):
                if self.closed:
                    raise ConnectionError("the server closed the connection")
                await self._changed.wait()
        return value

    def seen(self, type, **fields):
        return [e for e in self.events if e["type"] == type and fields.items() <= e.items()]

    async def event(self, type, **fields):
        return (await self.until(lambda: self.seen(type, **fields)))[0]

    async def chat(self, **params):
        """Create a chat and watch it."""
        chat = Chat(self, (await self.call("chat.create", **params))["chat"])
        await chat.call("chat.watch")
        return chat

    async def read_all(self):
        with suppress(ConnectionClosed):
            while True:
                frame = await self.socket.get_message()
                message = json.loads(frame) if isinstance(frame, str) else msgspec.msgpack.decode(frame)
                if message.get("method") == "events":
                    self.events += message["params"]["events"]
                elif "method" in message:
                    self.notifications.append(message)
                else:
                    self.responses[message["id"]] = message
                self._changed.set()
                self._changed = trio.Event()
        self.closed = True
        self._changed.set()


class Chat:
    """One chat on one connection."""

    _ops = itertools.count(1)

    def __init__(self, wire, id):
        self.wire = wire
        self.id = id

    async def call(self, method, /, **params):
        return await self.wire.call(method, chat=self.id, **params)

    async def refusal(self, method, /, **params):
        return await self.wire.refusal(method, chat=self.id, **params)

    async def start(self, tool, /, **args):
        """Start a tool without waiting, and return its op."""
        op = f"op{next(self._ops)}"
        await self.wire.send("tool.call", chat=self.id, op=op, tool=tool, args=args)
        return op

    async def tool(self, tool, /, **args):
        return await self.call("tool.call", op=f"op{next(self._ops)}", tool=tool, args=args)

    async def stage(self, tool, /, **args):
        """Start a tool, and return its Pending once it is held. The chat must be watched."""
        op = await self.start(tool, **args)
        await self.wire.until(lambda: self.offered(op) or self.wire.seen("op_ended", chat=self.id, op=op))
        assert self.offered(op), await self.outcome(op)
        return self.offered(op)[0]

    def offered(self, op):
        """Every Pending that was announced for an op."""
        added = self.wire.seen("pending_added", chat=self.id)
        return [event["pending"] for event in added if event["pending"]["op"] == op]

    async def answer(self, pending, action="accept", **params):
        return (await self.call("pending.resolve", id=pending["id"], action=action, **params))["result"]

    async def outcome(self, op):
        return await self.call("op.wait", op=op)


@asynccontextmanager
async def open_wire(url, token, *, binary=False, headers=(), ssl_context=None):
    headers = [("Authorization", f"Bearer {token}"), *headers]
    options = {"max_message_size": 1 << 30, "receive_buffer_size": 1 << 16}
    async with (
        open_websocket_url(url, ssl_context, extra_headers=headers, **options) as socket,
        trio.open_nursery() as nursery,
    ):
        wire = Wire(socket, binary)
        nursery.start_soon(wire.read_all)
        yield wire
        nursery.cancel_scope.cancel()
