"""JSON whose large parts are turned into base64 only as it is sent.

Encoding them all at once would stall every chat, in a thread too, since the encoders keep the GIL.
"""

import base64
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass

import msgspec

from stagedoor.protocol.limits import KIB, base64_size

PIECE_BYTES = 256 * KIB
_GAP = b"\0"  # no JSON has this byte


class Base64:
    """Stands for the string of `prefix` and then `data` in base64."""

    __slots__ = ("data", "prefix")

    def __init__(self, data: bytes, prefix: str = "") -> None:
        self.data = data
        self.prefix = prefix


@dataclass(frozen=True, slots=True)
class SplicedJson:
    _text: bytes  # with a gap for each of `_data`
    _data: list[bytes]

    @property
    def size(self) -> int:
        return len(self._text) + sum(base64_size(len(data)) - len(_GAP) for data in self._data)

    def pieces(self) -> Iterator[bytes]:
        """Each has at most `PIECE_BYTES`."""
        texts = self._text.split(_GAP, len(self._data))
        for text, data in zip(texts, (*self._data, b""), strict=True):
            yield from _slices(text, PIECE_BYTES)
            yield from map(base64.b64encode, _slices(data, PIECE_BYTES // 4 * 3))

    async def __aiter__(self) -> AsyncIterator[bytes]:
        """As the body of a request, which a redirect sends again."""
        for piece in self.pieces():
            yield piece


def splice(value: object, end: bytes = b"") -> SplicedJson:
    """The JSON of a value that may hold `Base64` objects, followed by `end`."""
    data = []

    def leave_gap(part: Base64) -> msgspec.Raw:
        data.append(part.data)
        return msgspec.Raw(msgspec.json.encode(part.prefix)[:-1] + _GAP + b'"')

    return SplicedJson(msgspec.json.encode(value, enc_hook=leave_gap) + end, data)


def _slices(data: bytes, size: int) -> Iterator[bytes]:
    return (data[start : start + size] for start in range(0, len(data), size))
