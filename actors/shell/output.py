"""A command's output: what is kept for its outcome, and what is streamed while it runs."""

import codecs
from collections.abc import Callable
from functools import partial

import msgspec

from stagedoor.actors.shell.messages import Captured

STREAMS = ("stdout", "stderr")
_Decoder = codecs.getincrementaldecoder("utf-8")
_CONTINUATION = bytes(range(0x80, 0xC0))
_CONTROLS = bytes(range(0x20)).translate(None, b"\t\n\r")
LATEST_BYTES = 32 * 1024
_EVENT_CHARS = 32 * 1024
# What an event costs besides its text, so that a slow drip is bounded like a flood.
_ENVELOPE_BYTES = 64
_STREAM_ENDS = "\n[Live output stops here. The command goes on, and its result has the last lines.]\n"


def _decode(data: bytes, *, final: bool) -> str:
    return _Decoder("replace").decode(data, final)


def _end_of(data: bytes, final: bool, count: int) -> str:
    data = data[len(data) - count :]
    return _decode(data[:3].lstrip(_CONTINUATION) + data[3:], final=final)


def _weight(text: str) -> int:
    data = text.encode()
    return len(data) + 5 * (len(data) - len(data.translate(None, _CONTROLS)))


def _fit(render: Callable[[int], str], count: int, max_bytes: int) -> tuple[str, int]:
    """Render as many of `count` bytes as fit. A replaced byte takes three, a control six (in JSON)."""
    while (size := _weight(text := render(count))) > max_bytes:
        count = count * max_bytes // size
    return text, count


class _Ends:
    """The first and the last `max_bytes` of one stream."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._head = bytearray()
        self._tail = bytearray()
        self.total_bytes = 0

    def add(self, data: bytes) -> None:
        self.total_bytes += len(data)
        self._head += data[: self._max_bytes - len(self._head)]
        if len(data) >= self._max_bytes:
            self._tail[:] = memoryview(data)[-self._max_bytes :]
        else:
            self._tail += data
            del self._tail[: -self._max_bytes]

    def size(self, final: bool) -> int:
        """Of the whole text, or at least more than can be kept."""
        if self.total_bytes > self._max_bytes:
            return self.total_bytes
        return len(_decode(bytes(self._head), final=final).encode())

    def text(self, max_bytes: int, final: bool) -> str:
        first, last = bytes(self._head), bytes(self._tail)
        if self.size(final) <= max_bytes:
            return _decode(first, final=final)

        def head(count: int) -> str:
            return _decode(first[:count], final=False)

        room = (max_bytes - len(_gap(self.total_bytes))) // 2
        if room < 0:
            return _fit(head, max_bytes, max_bytes)[0]
        start, start_bytes = _fit(head, min(room, len(first)), room)
        end, end_bytes = _fit(partial(_end_of, last, final), min(room, self.total_bytes - start_bytes), room)
        return start + _gap(self.total_bytes - start_bytes - end_bytes) + end


def _gap(count: int) -> str:
    return f"\n[... {count:,} bytes left out ...]\n"


class Capture:
    """Head and tail of both streams, within `max_bytes` of UTF-8 together."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._streams = {name: _Ends(max_bytes) for name in STREAMS}
        self._latest = bytearray()
        self._latest_bytes = min(LATEST_BYTES, max_bytes // 4 + 1)

    def add(self, stream: str, data: bytes) -> None:
        self._streams[stream].add(data)
        self._latest += memoryview(data)[-self._latest_bytes :]
        del self._latest[: -self._latest_bytes]

    def captured(self, *, final: bool) -> Captured:
        """Until `final`, half a character at the end is held back."""
        out, err = self._streams.values()
        out_bytes, err_bytes = out.size(final), err.size(final)
        # Each stream has a right to half, and gets what the other does not need.
        err_share = min(err_bytes, max(self._max_bytes // 2, self._max_bytes - out_bytes))
        return Captured(
            stdout=out.text(self._max_bytes - err_share, final),
            stderr=err.text(err_share, final),
            truncated=out_bytes + err_bytes > self._max_bytes,
            latest=self._latest_text(final) if out_bytes and err_bytes else None,
        )

    def _latest_text(self, final: bool) -> str:
        data = bytes(self._latest)
        return _fit(partial(_end_of, data, final), len(data), self._latest_bytes)[0]


class LiveOutput:
    """Text that waits to be sent as events, until they have cost `max_bytes` as JSON."""

    def __init__(self, max_bytes: int, send: Callable[[str, str], None]) -> None:
        self._send = send
        self._room_bytes = max_bytes - _cost(_STREAM_ENDS)
        self._notice = _STREAM_ENDS[:max_bytes]
        self._decoders = {name: _Decoder("replace") for name in STREAMS}
        self._waiting: list[tuple[str, bytearray]] = []  # in the order read
        self._waiting_bytes = 0
        self._open = True

    def add(self, stream: str, data: bytes) -> bool:
        """Whether a `flush` is now due."""
        if self._open and (data := data[: max(self._room_bytes, 1) - self._waiting_bytes]):
            if not self._waiting or self._waiting[-1][0] != stream:
                self._waiting.append((stream, bytearray()))
            self._waiting[-1][1].extend(data)
            self._waiting_bytes += len(data)
        return self._open

    def flush(self, *, final: bool = False) -> None:
        texts = [(stream, self._decoders[stream].decode(data)) for stream, data in self._waiting]
        texts += [(stream, self._decoders[stream].decode(b"", True)) for stream in STREAMS if final]
        self._waiting, self._waiting_bytes = [], 0
        for stream, text in texts:
            for start in range(0, len(text), _EVENT_CHARS):
                if self._open:
                    self._emit(stream, text[start : start + _EVENT_CHARS])

    def _emit(self, stream: str, text: str) -> None:
        while text and (cost := _cost(text)) > self._room_bytes:
            self._open = False
            text = text[: len(text) * max(self._room_bytes, 0) // cost]
        if self._open:
            self._room_bytes -= cost
        self._send(stream, text if self._open else text + self._notice)


def _cost(text: str) -> int:
    return len(msgspec.json.encode(text)) + _ENVELOPE_BYTES
