"""What a file is, going by its bytes alone."""

import re

from stagedoor.actors.workspace.text.encoding import sniff_start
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


def sniff(data: bytes) -> tuple[AttachmentKind, str]:
    """The kind and the media type."""
    head = data[:SNIFF_BYTES]
    for signature, kind, media_type in _SIGNATURES:
        if re.match(signature, head, re.DOTALL):
            return kind, media_type
    return ("text", "text/plain") if sniff_start(head) else ("binary", "application/octet-stream")


def starts_as_media(data: bytes) -> bool:
    return sniff(data)[0] in ("image", "pdf")
