"""JSON-RPC over an agent's stdin and stdout, one message a line."""

import itertools
import logging
import math
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol, TypeVar

import msgspec
import trio

from stagedoor.actors.agent.acp import lenient
from stagedoor.actors.agent.models.spliced import SplicedJson, splice
from stagedoor.actors.agent.redact import MARK
from stagedoor.protocol.text import clean, clean_json, shorten
from stagedoor.runtime.reply import Future

log = logging.getLogger(__name__)

R = TypeVar("R")

_QUOTED_CHARS = 200
_ERROR_CHARS = 2000
_LOGGED_LINES = 20  # of one process
_UNREAD_LINES = 2  # of the longest kind


class Breach(Exception):
    """The agent broke the protocol. The text completes a sentence about it."""


class CallError(Exception):
    """A JSON-RPC error, in either direction."""

    def __init__(self, number: int, text: str) -> None:
        super().__init__(text)
        self.number = number
        self.text = text


class Request(msgspec.Struct, frozen=True):
    id: int | str
    method: str
    params: Any
    answer: Callable[[dict[str, Any] | CallError], None]


class Listener(Protocol):
    """Called in the order of the lines. `notified` and `requested` may raise `Breach`."""

    def notified(self, method: str, params: Any) -> None: ...

    def requested(self, request: Request) -> None: ...

    def printed(self, line: bytes) -> None:
        """What is no message: a launcher's banner, or a line of a log."""


class _Error(msgspec.Struct):
    code: int = 0
    message: str = ""
    data: Any = None

    @property
    def text(self) -> str:
        data = (
            self.data.get("details", self.data.get("message")) if isinstance(self.data, dict) else self.data
        )
        more = f": {data}" if isinstance(data, str) and data not in self.message else ""
        return shorten(self.message + more, _ERROR_CHARS)


class _Message(msgspec.Struct):
    jsonrpc: str
    id: int | str | None = None
    method: str | None = None
    params: Any = None
    result: Any = None
    error: _Error | None = None


_decode = msgspec.json.Decoder(_Message).decode


class Connection:
    def __init__(self, listener: Listener, max_line_bytes: int, keys: Sequence[str]) -> None:
        self._listener = listener
        self._max_line_bytes = max_line_bytes
        self._keys = [msgspec.json.encode(key)[1:-1] for key in keys]
        self._outbox, self._unsent = trio.open_memory_channel[SplicedJson](math.inf)
        self._unsent_bytes = 0
        self._ids = itertools.count(1)
        self._calls: dict[object, Future[Any]] = {}
        self._strays = 0
        self._ended: Exception | None = None

    async def call(self, method: str, params: dict[str, Any], kind: type[R]) -> R:
        """Raises `CallError`, `Breach`, or what the connection was closed with."""
        if self._ended:
            raise self._ended
        id = next(self._ids)
        future = self._calls[id] = Future[Any]()
        self._send({"id": id, "method": method, "params": params})
        try:
            return lenient.read(await future.wait() or {}, kind)
        except msgspec.ValidationError as error:
            raise Breach(f"gave a wrong answer to {method} ({error})") from None
        finally:
            del self._calls[id]

    def notify(self, method: str, params: dict[str, Any]) -> None:
        self._send({"method": method, "params": params})

    def close(self, error: Exception) -> None:
        self._ended = error
        for future in self._calls.values():
            future.reply.fail(error)

    def redacted(self, data: bytes) -> bytes:
        for key in self._keys:
            data = data.replace(key, MARK.encode())
        return data

    async def write_all(self, stdin: trio.abc.SendStream) -> None:
        try:
            async for line in self._unsent:
                for piece in line.pieces():
                    await stdin.send_all(piece)
                    self._unsent_bytes -= len(piece)
        except trio.BrokenResourceError:
            return  # its exit tells why

    async def read_all(self, stdout: trio.abc.ReceiveStream, pace: Callable[[], Awaitable[None]]) -> None:
        """Return at the end of the stream, or raise `Breach`. `pace` holds a flood back."""
        partial = bytearray()
        async for data in stdout:
            *ends, rest = bytes(data).split(b"\n")
            for end in ends:
                self._take(bytes(partial + end))
                partial.clear()
            partial += rest
            self._check_length(len(partial))
            if self._unsent_bytes > _UNREAD_LINES * self._max_line_bytes:
                raise Breach("keeps asking, and does not read the answers")
            if ends:
                await pace()

    def _check_length(self, size: int) -> None:
        if size > self._max_line_bytes:
            raise Breach(f"sent a line of over {self._max_line_bytes:,} bytes (limits.agent_line_bytes)")

    def _send(self, message: dict[str, Any]) -> None:
        if not self._ended:
            line = splice({"jsonrpc": "2.0", **message}, b"\n")
            self._unsent_bytes += line.size
            self._outbox.send_nowait(line)

    def _take(self, line: bytes) -> None:
        self._check_length(len(line))
        if not line.strip():
            return
        if not line.lstrip().startswith(b"{") or b'"jsonrpc"' not in line:
            return self._pass_over(line)
        message = self._parse(line)
        # These are carried out as they stand: a file must get what the agent wrote.
        verbatim = (message.method or "").startswith(("fs/", "terminal/"))
        if not verbatim and (safe := self.redacted(line)) != line:
            message = self._parse(safe)
        if message.method is not None and (id := message.id) is not None:
            self._listener.requested(
                Request(id, message.method, message.params, lambda result: self._answer(id, result))
            )
        elif message.method is not None:
            self._listener.notified(message.method, message.params)
        elif (future := self._calls.get(message.id)) and message.error:
            future.reply.fail(CallError(message.error.code, message.error.text))
        elif future:
            future.reply.send(message.result)

    def _pass_over(self, line: bytes) -> None:
        self._strays += 1
        if self._strays <= _LOGGED_LINES:
            log.info("an agent printed a line that is no message: %r", self._quoted(line))
        self._listener.printed(line + b"\n")

    def _quoted(self, line: bytes) -> str:
        return shorten(self.redacted(line)[: _QUOTED_CHARS * 4].decode(errors="replace"), _QUOTED_CHARS)

    def _parse(self, line: bytes) -> _Message:
        try:
            try:
                message = _decode(line)
            except (msgspec.DecodeError, UnicodeDecodeError):
                # JavaScript cuts strings in the middle of a pair, which msgspec refuses.
                message = _decode(clean_json(line))
            if message.method is not None or message.id is not None or message.error:
                return message
        except (ValueError, RecursionError, msgspec.DecodeError):
            pass
        # It may be the answer that a turn waits for.
        raise Breach(f"sent a broken JSON-RPC message: {self._quoted(line)!r}")

    def _answer(self, id: int | str, result: dict[str, Any] | CallError) -> None:
        if isinstance(result, CallError):
            self._send({"id": id, "error": {"code": result.number, "message": clean(result.text)}})
        else:
            self._send({"id": id, "result": result})
