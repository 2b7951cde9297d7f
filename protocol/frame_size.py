"""Whether a frame is too much to decode. A value of two bytes on the wire takes a hundred in memory."""

import re
from itertools import islice

from stagedoor.protocol.limits import Limits

# What lies between keys and values, and then one of them. The last choice keeps a search from starting anew.
_JSON_VALUE = re.compile(rb'[\s,:\]}]*(?:("[^"]*"?|[\[{]|[^\s,:\[\]{}"]+)|\Z)')
# MessagePack's first bytes. Those of a fixed size, with the bytes that follow; and those that a length
# follows, with its width.
_FIXED = dict(zip(range(0xCA, 0xD9), (4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 2, 3, 5, 9, 17), strict=True))
_FIXED |= {first: first & 0x1F for first in range(0xA0, 0xC0)}
_TEXTS = {0xC4: 1, 0xC5: 2, 0xC6: 4, 0xD9: 1, 0xDA: 2, 0xDB: 4}
_EXTENSIONS = {0xC7: 1, 0xC8: 2, 0xC9: 4}
_ARRAYS = {0xDC: 2, 0xDD: 4}
_MAPS = {0xDE: 2, 0xDF: 4}
_WIDTHS = _TEXTS | _EXTENSIONS | _ARRAYS | _MAPS
# A lower `frame_bytes` counts text only in characters, so that it takes as much of one script as of another.
_LEAST_MAX_BYTES = Limits().frame_bytes


def excess(frame: bytes, binary: bool, limits: Limits) -> str | None:
    """What the frame has too much of, if anything. It need not be well formed."""
    if len(frame) > (max_bytes := max(limits.frame_bytes, _LEAST_MAX_BYTES)):
        return f"the frame is {len(frame):,} bytes of UTF-8, over {max_bytes:,} (limits.frame_bytes)"
    most = limits.frame_values
    if len(frame) > most and (_count_msgpack if binary else _count_json)(frame, most) > most:
        return f"the frame has over {most:,} keys and values (limits.frame_values)"
    return None


def _count_json(frame: bytes, most: int) -> int:
    # One of these comes before each key or value but the first, and they are much quicker to count.
    if (at_most := 1 + len(frame) - len(frame.translate(None, b",:[{"))) <= most:
        return at_most
    unescaped = frame.replace(b"\\\\", b"").replace(b'\\"', b"")
    return sum(1 for found in islice(_JSON_VALUE.finditer(unescaped), most + 1) if found.lastindex)


def _count_msgpack(frame: bytes, most: int) -> int:
    count, passed, at = 1, 0, 0
    while passed < count <= most and at < len(frame):
        first, passed, at = frame[at], passed + 1, at + 1
        if width := _WIDTHS.get(first):
            length = int.from_bytes(frame[at : at + width])
            at += width
            if first in _ARRAYS or first in _MAPS:
                count += length * (2 if first in _MAPS else 1)
            else:
                at += length + (first in _EXTENSIONS)
        elif 0x80 <= first < 0xA0:
            count += (first & 0x0F) * (2 if first < 0x90 else 1)
        else:
            at += _FIXED.get(first, 0)
    return count
