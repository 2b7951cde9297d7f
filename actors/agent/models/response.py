"""One response as it arrives: server-sent events, or an error."""

import json
import math
import re
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from itertools import groupby
from typing import TYPE_CHECKING

import msgspec
import trio

from stagedoor.actors.agent.interface import Stream
from stagedoor.actors.agent.models.dialect import Answer, Reader
from stagedoor.actors.agent.models.errors import ModelError, provider_error
from stagedoor.actors.agent.redact import Redactor
from stagedoor.protocol.limits import KIB, MIB
from stagedoor.protocol.text import clean_json

if TYPE_CHECKING:
    import httpx2

MAX_STREAM_BYTES = 128 * MIB
MAX_EVENT_BYTES = 16 * MIB
MAX_ERROR_BYTES = 64 * KIB
LINGER_SECONDS = 1  # after the last event, for the response to end so that its connection can be kept

Show = Callable[[Stream, str], None]

_EVENTS = {"content-type": "text/event-stream"}
_MISSING_BLANK_LINE = re.compile(r"(?<=\})\n(?=\{|\[DONE\])")


class Response:
    def __init__(self, reader: Reader, show: Show, key: str) -> None:
        self._reader = reader
        self._show = show
        self._redactors: dict[Stream, Redactor] = {"reasoning": Redactor([key]), "text": Redactor([key])}
        self._scope = trio.CancelScope()
        self._before_events: bytearray | None = bytearray()  # all, from a server that does not stream
        self._ended = False
        self._error: ModelError | None = None

    async def read(self, reply: "httpx2.Response") -> None:
        """Show the text as it comes. Raises `ModelError` for a status that is an error."""
        import httpx2

        if reply.status_code != 200:
            error = provider_error(await _error_body(reply), reply.status_code, _retry_seconds(reply.headers))
            should_retry = reply.headers.get("x-should-retry")
            if should_retry == "true" or (should_retry == "false" and error.kind == "transient"):
                error.kind = "transient" if should_retry == "true" else "fatal"
            raise error
        body = httpx2.Response(200, headers=_EVENTS, content=self._chunks(reply), request=reply.request)
        body.encoding = "utf-8-sig"  # a byte-order mark may come first
        # Only a cancel leaves this loop early, since that alone closes the library's generators.
        with self._scope:
            async for event in httpx2.EventSource(body, MAX_EVENT_BYTES):
                self._before_events = None
                for data in _MISSING_BLANK_LINE.split(event.data):
                    self._feed(data.strip().encode())
        if self._before_events and self._before_events.lstrip().startswith((b"{", b"[", b"<")):
            self._feed(bytes(self._before_events))
            if self._reader.answer.stop is None and not self._error:
                self._error = ModelError("fatal", "the response is not a model's answer; check base_url")
        self._show_fresh()

    def answer(self, broken: ModelError | None) -> Answer:
        """The whole answer, or else raise why there is none. `broken` is how the request failed."""
        answer = self._reader.answer
        if self._error or answer.stop is None:
            raise self._error or broken or ModelError("transient", "the answer broke off")
        self._reader.finish()
        for stream, redactor in self._redactors.items():
            if held := redactor.flush():
                self._show(stream, held)
        whole = self._redactors["text"].whole
        for call in answer.calls:
            call.id, call.tool, call.arguments = whole(call.id), whole(call.tool), whole(call.arguments)
        answer.explanation = whole(answer.explanation)
        if answer.echo:
            answer.echo = msgspec.json.decode(whole(msgspec.json.encode(answer.echo).decode()))
        return answer

    async def _chunks(self, reply: "httpx2.Response") -> AsyncGenerator[bytes, None]:
        size = 0
        async with aclosing(reply.aiter_bytes()) as chunks:
            async for chunk in chunks:
                if (size := size + len(chunk)) > MAX_STREAM_BYTES:
                    raise ModelError("fatal", "the answer is too large")
                if self._before_events is not None:
                    self._before_events += chunk
                yield chunk
                self._show_fresh()
        self._ended = True
        yield b"\n\n"  # some servers do not end their last event

    def _feed(self, event: bytes) -> None:
        if not event or self._error or self._reader.answer.closed:
            return
        try:
            self._reader.feed(event)
        except ModelError as error:
            self._error = error
        except (ValueError, RecursionError) as error:
            if not self._ended:  # else the last event is merely cut short
                text = f"the response is not a model's answer ({error}); check base_url"
                self._error = ModelError("fatal", text)
        if self._error:
            self._scope.cancel()
        elif self._reader.answer.closed:
            self._scope.deadline = trio.current_time() + LINGER_SECONDS

    def _show_fresh(self) -> None:
        fresh = self._reader.answer.fresh
        for stream, pieces in groupby(fresh, key=lambda piece: piece[0]):
            if text := self._redactors[stream].feed("".join(piece[1] for piece in pieces)):
                self._show(stream, text)
        fresh.clear()


async def _error_body(reply: "httpx2.Response") -> object:
    data = b""
    async with aclosing(reply.aiter_bytes()) as chunks:
        while len(data) < MAX_ERROR_BYTES and (chunk := await anext(chunks, b"")):
            data += chunk
    text = data[:MAX_ERROR_BYTES].decode(errors="replace")
    try:
        return json.loads(clean_json(text.encode()))
    except (ValueError, RecursionError):
        return text


def _retry_seconds(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    try:
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif (value := headers.get("retry-after", ""))[:1].isalpha():
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        else:
            seconds = float(value)
    except (ValueError, OverflowError):
        return None
    return None if math.isnan(seconds) else max(seconds, 0)
