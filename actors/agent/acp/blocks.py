"""What people sent, as the content blocks of a prompt."""

import os
from collections.abc import Awaitable, Callable, Sequence
from typing import Any
from urllib.parse import quote

from stagedoor.actors.agent.acp.schema import PromptCapabilities
from stagedoor.actors.agent.attached import EMPTY_MESSAGE, as_left_out, as_text, is_media, label_of
from stagedoor.actors.agent.history import AssistantEntry, Entry, UserEntry
from stagedoor.actors.agent.models.spliced import Base64
from stagedoor.protocol.shapes import Attachment
from stagedoor.protocol.text import shorten

_RECAP_CHARS = 60_000
_RECAP_ENTRY_CHARS = 8000


class BlockMaker:
    def __init__(
        self,
        takes: PromptCapabilities,
        root: str,
        load: Callable[[Attachment], Awaitable[bytes | None]],
        warn: Callable[[str], None],
    ) -> None:
        self._takes = takes
        self._root = root
        self._load = load
        self._warn = warn

    async def make(self, entries: Sequence[UserEntry]) -> list[dict[str, Any]]:
        blocks = []
        for entry in entries:
            if entry.text.strip():
                blocks.append(_text(entry.text))
            blocks += [await self._attach(each) for each in entry.attachments]
        return blocks or [_text(EMPTY_MESSAGE)]

    async def _attach(self, attachment: Attachment) -> dict[str, Any]:
        label, media_type = label_of(attachment), attachment.media_type
        data = None if attachment.dropped else await self._load(attachment)
        if data is None:
            return _text(as_left_out(attachment, attachment.dropped))
        uri = f"file://{quote(os.path.join(self._root, label))}"
        if not attachment.path:
            uri = f"attachment:{quote(label)}"
        if not is_media(attachment):
            if self._takes.embedded_context:
                text = data.decode(errors="replace")
                return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": text}}
            return _text(as_text(attachment, data))
        if attachment.kind == "image" and self._takes.image:
            return {"type": "image", "mimeType": media_type, "data": Base64(data)}
        if attachment.path:  # more agents can open a PDF than take an embedded one
            return {"type": "resource_link", "uri": uri, "name": attachment.name, "mimeType": media_type}
        if attachment.kind == "pdf" and self._takes.embedded_context:
            return {
                "type": "resource",
                "resource": {"uri": uri, "mimeType": media_type, "blob": Base64(data)},
            }
        self._warn(f"{label} was left out: this agent does not take {media_type}.")
        return _text(as_left_out(attachment, f"you do not take {media_type}"))


def recap(history: Sequence[Entry]) -> UserEntry:
    """The end of a conversation, for an agent that has lost it."""
    lines = [
        f"{'User' if isinstance(entry, UserEntry) else 'You'}: {shorten(entry.text, _RECAP_ENTRY_CHARS)}"
        for entry in history
        if isinstance(entry, UserEntry | AssistantEntry) and entry.text.strip()
    ]
    said = "\n\n".join(lines)[-_RECAP_CHARS:]
    return UserEntry(text=f"[You were restarted. The conversation so far, without tool calls:\n\n{said}]")


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}
