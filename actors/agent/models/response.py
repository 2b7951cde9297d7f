"""One response as it arrives: server-sent events, or an error."""

import json
import math
import time
from collections.abc import Callable, Mapping
from itertools import groupby
from typing import Literal

import msgspec
import trio

from stagedoor.actors.agent.models.dialect import Answer, Reader
from stagedoor.actors.agent.models.errors import ModelError, provider_error
from stagedoor.actors.agent.redact import Redactor
from stagedoor.protocol.limits import KIB, MIB
from stagedoor.protocol.text import clean

MAX_STREAM_BYTES = 128 * MIB
MAX_EVENT_BYTES = 16 * MIB
MAX_ERROR_BYTES = 64 * KIB
LINGER_SECONDS = 1  # after the last event, for the response to end so that its connection can be kept

Stream = Literal["text", "reasoning"]
Show = Callable[[Stream, str], None]


class Response:
    """The receiver of one request. `scope` is cancelled when the server is silent for too long."""

    def __init__(self, reader: Reader, show: Show, key: str, idle_seconds: float) -> None:
        self.scope = trio.move_on_after(idle_seconds)
        self._reader = reader
        self._show = show
        self._redactors: dict[Stream, Redactor] = {"reasoning": Redactor([key]), "text": Redactor([key])}
        self._idle_seconds = idle_seconds
        self._status = 0
        self._headers: Mapping[str, str] = {}
        self._is_events: bool | None = None
        self._unread = bytearray()
        self._event = bytearray()
        self._size = 0
        self._error: ModelError | None = None

    def sent(self) -> None:
        self._wait_anew()

    def head(self, status: int, headers: Mapping[str, str]) -> None:
        self._status, self._headers = status, headers
        self._wait_anew()

    def data(self, data: bytes) -> None:
        if self._reader.answer.closed or self._error:
            return
        try:
            self._take(data)
        except ModelError as error:
            self._error = error
            self.scope.cancel()
        if self._reader.answer.closed:
            self.scope.relative_deadline = LINGER_SECONDS
        else:
            self._wait_anew()

    def answer(self, broken: ModelError | None) -> Answer:
        """The whole answer, or else raise why there is none. `broken` is how the connection failed."""
        if self._status and self._status != 200:
            raise provider_error(self._error_body(), self._status, _retry_seconds(self._headers))
        if self._error:
            raise self._error
        answer = self._reader.answer
        if not broken and not answer.closed:
            self._take_rest()
        if answer.stop is None:
            raise broken or ModelError("transient", "the answer broke off")
        self._reader.finish()
        for stream, redactor in self._redactors.items():
            if held := redactor.flush():
                self._show(stream, held)
        whole = self._redactors["text"].whole
        for call in answer.calls:
            call.id, call.tool, call.arguments = whole(call.id), whole(call.tool), whole(call.arguments)
        if answer.echo:
            answer.echo = msgspec.json.decode(whole(msgspec.json.encode(answer.echo).decode()))
        return answer

    def _wait_anew(self) -> None:
        """Moving a deadline has its cost, so it moves in steps of a hundredth, and not for each token."""
        deadline = trio.current_time() + self._idle_seconds
        if deadline - self.scope.deadline > self._idle_seconds / 100:
            self.scope.deadline = deadline

    def _take(self, data: bytes) -> None:
        self._size += len(data)
        self._unread += data
        if self._status != 200:
            if self._size > MAX_ERROR_BYTES:
                self.scope.cancel()
            return
        if self._size > MAX_STREAM_BYTES or len(self._unread) + len(self._event) > MAX_EVENT_BYTES:
            raise ModelError("fatal", "the answer is too large")
        if self._is_events is None and (start := self._unread.lstrip()[:1]):
            self._is_events = start not in b"{[<"
        if self._is_events and b"\n" in data:
            *lines, self._unread = self._unread.split(b"\n")
            try:
                for line in lines:
                    self._take_line(line)
            finally:
                self._show_fresh()

    def _take_line(self, line: bytearray) -> None:
        if line.startswith(b"data:"):
            if self._event.endswith((b"}", b"}\r")) and line[5:].lstrip().startswith((b"{", b"[DONE]")):
                self._take_line(bytearray())  # the server leaves out the blank line between events
            self._event += line[5:]
        elif line.startswith(b"error:"):  # older llama.cpp
            self._event += b'{"error":' + line[6:] + b"}"
        elif self._event and not line.strip():
            event, self._event = bytes(self._event.strip()), bytearray()
            self._feed(event)

    def _take_rest(self) -> None:
        if self._is_events:
            try:
                self._take(b"\n\n")
            except ModelError as error:
                if error.status:  # the provider's own; else the last event is merely cut short
                    raise
        elif self._unread:  # a server that does not stream
            self._feed(bytes(self._unread))
            self._show_fresh()
            if self._reader.answer.stop is None:
                raise ModelError("fatal", "the response is not a model's answer; check base_url")

    def _feed(self, event: bytes) -> None:
        try:
            if event:
                self._reader.feed(event)
        except (ValueError, RecursionError) as error:
            raise ModelError(
                "fatal", f"the response is not a model's answer ({error}); check base_url"
            ) from None

    def _show_fresh(self) -> None:
        fresh = self._reader.answer.fresh
        for stream, pieces in groupby(fresh, key=lambda piece: piece[0]):
            if text := self._redactors[stream].feed("".join(piece[1] for piece in pieces)):
                self._show(stream, text)
        fresh.clear()

    def _error_body(self) -> object:
        text = self._unread[:MAX_ERROR_BYTES].decode(errors="replace")
        try:
            return json.loads(clean(json.dumps(json.loads(text), ensure_ascii=False)))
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
