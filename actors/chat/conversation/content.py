"""What a file is, going by its bytes alone."""

import codecs
import re

from stagedoor.protocol.shapes import AttachmentKind

SNIFF_BYTES = 8192

_SIGNATURES: list[tuple[bytes, AttachmentKind, str]] = [
    (rb"\x89PNG\r\n\x1a\n", "image", "image/png"),
    (rb"\xff\xd8\xff", "image", "image/jpeg"),
    (rb"GIF8[79]a", "image", "image/gif"),
    (rb"RIFF....WEBP", "image", "image/webp"),
    (rb"%PDF-", "pdf", "application/pdf"),
    (rb"PK\x03\x04", "binary", "application/zip"),
    (rb"\x1f\x8b", "binary", "application/gzip"),
    (rb"II\*\x00|MM\x00\*", "binary", "image/tiff"),
    (rb"\x00...ftyphei[cx]", "binary", "image/heic"),
    (rb"\x00...ftypavif", "binary", "image/avif"),
]
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_CONTROL = re.compile(rb"[\x00-\x06\x10-\x19\x1c-\x1f]")


def sniff(data: bytes) -> tuple[AttachmentKind, str]:
    """The kind and the media type."""
    head = data[:SNIFF_BYTES]
    for signature, kind, media_type in _SIGNATURES:
        if re.match(signature, head, re.DOTALL):
            return kind, media_type
    if head.startswith(_UTF16_MARKS):
        head = head.decode("utf-16", "replace").encode()
    if b"\0" in head or len(_CONTROL.findall(head)) * 50 > len(head):
        return "binary", "application/octet-stream"
    return "text", "text/plain"


def as_utf8(data: bytes) -> bytes:
    if data.startswith(_UTF16_MARKS):
        return data.decode("utf-16", "replace").encode()
    try:
        data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace").encode()
    return data
