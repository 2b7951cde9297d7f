"""Telling text from binary, and reading it so that writing it back gives the same bytes."""

import codecs
import hashlib
import re
from typing import NamedTuple

from stagedoor.protocol.text import clean

SAMPLE_BYTES = 64 * 1024
GUESS_BYTES = 8 * 1024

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
_HIGH_CONTROL = re.compile("[\x80-\x9f]")
_HIGH_RUN = re.compile(rb"[\x80-\xff]{2,}")
_DECLARATION = re.compile(
    rb"(?:#[^\n]*\n)?#[^\n]*?coding[:=][ \t]*(?P<comment>[\w.-]+)"
    rb"|<\?xml[^>]*encoding=[\"']([\w.-]+)"
    rb"|@charset \"([\w.-]+)"
    rb"|\s*<(?s:.*?)(?i:meta[^>]*charset)=[\"']?(?P<meta>[\w.-]+)"
)
# In other files these are only words.
_HEEDED_IN = {"comment": (".py", ".pyi", ".pyw", ".rb"), "meta": (".html", ".htm", ".xhtml", ".php")}
_DECLARABLE = re.compile(
    r"cp(?:125\d|874|9(?:32|49|50)|437|85\d|866)|iso8859-\d+|koi8-.|mac-\w+|euc_..|gb\w+"
)
_WORDS_MIX_WITH_ASCII = (
    *("cp1252", "cp1250", "cp1254", "cp1257", "iso8859-2"),
    *("cp932", "euc_jis_2004", "cp949", "gb18030", "big5hkscs"),
)
_OTHER_ALPHABETS = ("cp1251", "koi8-r", "koi8-u", "cp866", "cp1253", "cp1255", "cp1256", "cp874")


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
    for bom, codec in _BOMS:
        if data.startswith(bom):
            return _if_text(data, Encoding(codec, bom))
    if b"\0" in data and not _is_text(data.decode("latin-1")):
        return next(filter(None, (_if_text(data, Encoding(codec)) for codec in _guesses(data, _WIDE))), None)
    if data.isascii():
        return UTF_8
    try:
        data.decode()
    except UnicodeDecodeError:
        return _legacy(data)
    return UTF_8


def sniff_start(data: bytes) -> Encoding | None:
    """As `sniff`, for the start of a file, which may end inside a character."""
    return sniff(data if b"\0" in data else data[: data.rfind(b"\n") + 1 or len(data)])


def declared(data: bytes, path: str | None = None) -> str | None:
    """The legacy codec that the first lines name, as in Python, XML, CSS and HTML.

    With a `path`, only if the programs that read such a file heed it.
    """
    found = _DECLARATION.match(data, 0, 1024)
    if found is None:
        return None
    if path and not data.startswith(b"#!") and not path.endswith(_HEEDED_IN.get(found.lastgroup or "", "")):
        return None
    try:
        codec = codecs.lookup(found[found.lastindex or 0].decode()).name
    except LookupError:
        return None
    return codec if codec in ("shift_jis", "big5") or _DECLARABLE.fullmatch(codec) else None


def _is_text(text: str) -> bool:
    """Source code may hold a NUL here and there, but no padding."""
    if "\0" not in text:
        return True
    head = text[:SAMPLE_BYTES]
    return "\0" * 4 not in text and len(_CONTROL.findall(head)) <= max(
        len(head) / 100, min(len(head) / 12, 3)
    )


def _if_text(data: bytes, encoding: Encoding) -> Encoding | None:
    try:
        return encoding if _is_text(encoding.decode(data)) else None
    except UnicodeDecodeError:
        return None


def _legacy(data: bytes) -> Encoding | None:
    head = data[:SAMPLE_BYTES]
    if data.startswith(b"%PDF-") or len(_CONTROL.findall(head.decode("latin-1"))) > max(1, len(head) / 50):
        return None
    high = data.translate(None, _ASCII)
    stray = len(data) - len(data.decode("utf-8", "ignore").encode())
    if stray * 3 <= len(high):
        return UTF_8  # with a few bytes astray
    # Only the words that tell: the code around them would outvote them.
    start = max(data.find(high[:1]) - 40, 0)
    words = b" ".join(word for word in data[start : start + SAMPLE_BYTES].split() if not word.isascii())
    # chardet takes lone accents, as in `café`, for Greek or Cyrillic.
    in_runs = sum(map(len, _HIGH_RUN.findall(words))) * 2 >= len(words.translate(None, _ASCII))
    guesses = _guesses(b" %b " % words, _WORDS_MIX_WITH_ASCII + _OTHER_ALPHABETS * in_runs)
    fitting = (codec for codec in (declared(data), *guesses) if codec and _fits(data, codec))
    return Encoding(next(fitting, "cp1252"))


def _guesses(data: bytes, among: tuple[str, ...]) -> list[str]:
    """The likeliest first. cp1252 is by far the commonest, so another must be twice as likely."""
    import chardet  # slow to import

    found = chardet.detect_all(
        data[:GUESS_BYTES],
        ignore_threshold=True,
        compat_names=False,
        include_encodings={*among, "cp1252"},  # its answer where nothing fits
    )
    found.sort(key=lambda guess: -guess["confidence"] * (2 if guess["encoding"] == "cp1252" else 1))
    return [codec for guess in found if (codec := guess["encoding"]) and codec in among]


def _fits(data: bytes, codec: str) -> bool:
    try:
        text = data.decode(codec, "surrogateescape")
        return text.encode(codec, "surrogateescape") == data and not _HIGH_CONTROL.search(text)
    except UnicodeError:
        return False
