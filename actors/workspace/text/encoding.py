"""Telling text from binary, and reading it so that writing it back gives the same bytes."""

import codecs
import hashlib
import re
from typing import NamedTuple

from stagedoor.protocol.text import clean

SAMPLE_BYTES = 64 * 1024

_BOMS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),  # starts like UTF-16's, so it comes first
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_ASCII = bytes(range(128))
_CONTROL = re.compile("[\x00-\x06\x0e-\x19\x1c-\x1f]")
_HIGH_RUN = re.compile(rb"[\x80-\xff]{2,}")
_DECLARATION = re.compile(
    rb"(?:#[^\n]*\n)?#[^\n]*?coding[:=][ \t]*([\w.-]+)"
    rb"|<\?xml[^>]*encoding=[\"']([\w.-]+)"
    rb"|@charset \"([\w.-]+)"
    rb"|\s*<(?s:.*?)(?i:meta[^>]*charset)=[\"']?([\w.-]+)"
)
_DECLARABLE = re.compile(
    r"cp(?:125\d|874|9(?:32|49|50)|437|85\d|866)|iso8859-\d+|koi8-.|mac-\w+|euc_..|gb\w+"
)
_KANA = "".join(map(chr, range(0x3041, 0x30FD)))
_RUSSIAN = "оеаинтсрвлкмп"
# A legacy encoding is known by its language's commonest letters.
_COMMON_LETTERS = {
    "cp932": _KANA + "日本語、。",
    "euc_jp": _KANA + "日本語、。",
    "cp949": "이다는의에을를하고가지한로서기사은도리자수대시인어스니정일으해합요세안녕국글파",
    "gb18030": "的一是不了在人有我他这个们中来上大为和国地到以说时要就出会可也你对生能文件数据用好世界，。：",
    "cp950": "的一是不了在人有我他這個們中來上大為和國地到以說時要就出會可也你對生能文件數據用好世界，。：",
    "cp1251": _RUSSIAN,
    "koi8-r": _RUSSIAN,
    "cp866": _RUSSIAN,
    "cp1253": "αοιετσνηυρπκμ",
}


class Encoding(NamedTuple):
    codec: str = "utf-8"
    bom: bytes = b""

    @property
    def wide(self) -> bool:
        return self.codec in _WIDE

    @property
    def errors(self) -> str:
        """The handler that carries undecodable bytes through as lone surrogates."""
        return "surrogatepass" if self.wide else "surrogateescape"

    @property
    def label(self) -> str:
        return self.codec + (" with a byte-order mark" if self.bom else "")

    def decode(self, data: bytes) -> str:
        return data[len(self.bom) :].decode(self.codec, self.errors)

    def encode(self, text: str) -> bytes:
        return self.bom + text.encode(self.codec, self.errors)

    def show(self, data: bytes) -> str:
        """The text for a reader, with U+FFFD for whatever does not decode."""
        try:
            return data[len(self.bom) :].decode(self.codec)
        except UnicodeDecodeError:
            if self.wide:
                return data[len(self.bom) :].decode(self.codec, "replace")
            return as_seen(self.decode(data))


UTF_8 = Encoding()


def as_seen(text: str) -> str:
    """With U+FFFD for each undecodable byte. It works in pieces, to let other threads run."""
    if text.isascii():
        return text
    return "".join([clean(text[at : at + SAMPLE_BYTES]) for at in range(0, len(text), SAMPLE_BYTES)])


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def sniff(data: bytes) -> Encoding | None:
    """An encoding in which `data` decodes and encodes back to the same bytes; None if it is binary."""
    if data.startswith((b"\xef", b"\xff", b"\xfe", b"\0")):
        for bom, codec in _BOMS:
            if data.startswith(bom):
                encoding = Encoding(codec, bom)
                try:
                    return None if "\0" in encoding.decode(data) else encoding
                except UnicodeDecodeError:
                    return None
    if b"\0" in data:
        return _unmarked_wide(data)
    if data.isascii():
        return Encoding(declared(data) or "utf-8")
    try:
        data.decode()
    except UnicodeDecodeError:
        return _legacy(data)
    return UTF_8


def sniff_start(data: bytes) -> Encoding | None:
    """As `sniff`, for the start of a file, which may end inside a character."""
    return sniff(data if b"\0" in data else data[: data.rfind(b"\n") + 1 or len(data)])


def declared(data: bytes) -> str | None:
    """The legacy codec that the file's first lines name, as in Python, XML, CSS and HTML."""
    found = _DECLARATION.match(data, 0, 1024)
    if found is None:
        return None
    try:
        codec = codecs.lookup(found[found.lastindex or 0].decode()).name
    except LookupError:
        return None
    return codec if codec in ("shift_jis", "big5") or _DECLARABLE.fullmatch(codec) else None


def _unmarked_wide(data: bytes) -> Encoding | None:
    """UTF-16 or UTF-32 with no mark shows by being largely ASCII in one byte order."""
    for codec in _WIDE:
        try:
            text = data.decode(codec)
        except UnicodeDecodeError:
            continue
        head = text[:SAMPLE_BYTES]
        plain = len(head.encode("ascii", "ignore"))
        if plain >= max(2, len(head) / 8) and "\0" not in text and not _CONTROL.search(head):
            return Encoding(codec)
    return None


def _legacy(data: bytes) -> Encoding | None:
    head = data[:SAMPLE_BYTES]
    if data.startswith(b"%PDF-") or len(_CONTROL.findall(head.decode("latin-1"))) > max(1, len(head) / 50):
        return None
    high = len(data.translate(None, _ASCII))
    stray = len(data) - len(data.decode("utf-8", "ignore").encode())
    if stray * 3 <= high:
        return UTF_8  # with a few bytes astray
    for codec in (declared(data), _guess(data)):
        if codec and _round_trips(data, codec):
            return Encoding(codec)
    return Encoding("cp1252")


def _guess(data: bytes) -> str | None:
    first = data.find(data.translate(None, _ASCII)[:1])
    sample = data[first : first + SAMPLE_BYTES]
    if sum(map(len, _HIGH_RUN.findall(sample))) * 2 < len(sample.translate(None, _ASCII)):
        return None  # accents among ASCII letters: a Western language

    def score(codec: str) -> float:
        text = sample.decode(codec, "replace")
        foreign = len(text) - len(text.encode("ascii", "ignore"))
        common = sum(map(text.count, _COMMON_LETTERS[codec]))
        if len(_COMMON_LETTERS[codec]) < 20:  # a small alphabet's letters also turn up by chance
            return (common / foreign - 0.35) * 1.5 if foreign >= 5 else 0
        return (common - text.count("\ufffd")) / max(foreign, 1)

    best = max(_COMMON_LETTERS, key=score)
    return best if score(best) >= 0.1 else None


def _round_trips(data: bytes, codec: str) -> bool:
    try:
        return data.decode(codec, "surrogateescape").encode(codec, "surrogateescape") == data
    except UnicodeError:
        return False
