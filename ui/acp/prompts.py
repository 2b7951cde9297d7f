"""An editor's prompt, as a message's text and attachments."""

import mimetypes
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from stagedoor.protocol.commands.conversation import Attach


class _Block(Struct, tag_field="type", rename="camel"):
    pass


class Text(_Block, tag="text"):
    text: str


class Image(_Block, tag="image"):
    data: bytes
    mime_type: str


class Link(_Block, tag="resource_link"):
    uri: str


class Contents(Struct):
    uri: str
    text: str | None = None
    blob: bytes = b""


class Embedded(_Block, tag="resource"):
    resource: Contents


Block = Text | Image | Link | Embedded


def to_message(blocks: list[Block], root: str) -> tuple[str, list[Attach]]:
    """A file is named where it was mentioned. What the editor sent of it, saved or not, is attached."""
    text, attachments = "", []
    for block in blocks:
        match block:
            case Text():
                text = _join(text, block.text, "\n")
            case Link():
                text = _join(text, _mention(block.uri, root), " ")
            case Image():
                name = f"image{mimetypes.guess_extension(block.mime_type) or ''}"
                attachments.append(Attach(name=name, data=block.data))
            case Embedded(resource=contents):
                mention = _mention(contents.uri, root)
                text = _join(text, mention, " ")
                data = contents.blob if contents.text is None else contents.text.encode()
                # The server knows a credential file by its name, so the lines that were picked stay off it.
                name = PurePosixPath(_mention(contents.uri.partition("#")[0], root)).name
                attachments.append(Attach(name=name or "context", data=data))
    return text, attachments


def _join(text: str, more: str, gap: str) -> str:
    apart = not text or not more or text[-1].isspace() or more[0].isspace() or more[0] in ",.;:?!)"
    return text + more if apart else text + gap + more


def _mention(uri: str, root: str) -> str:
    if not uri.startswith("file:///"):
        return uri
    parts = urlsplit(uri)
    path = PurePosixPath(unquote(parts.path))
    shown = path.relative_to(root) if path.is_relative_to(root) else path
    return f"{shown}#{parts.fragment}" if parts.fragment else str(shown)
