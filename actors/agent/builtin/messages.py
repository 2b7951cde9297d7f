"""Turning a history into the messages of one request, without what the provider would refuse."""

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from msgspec import structs

from stagedoor.actors.agent.attached import EMPTY_MESSAGE, as_left_out, as_text, is_media, label_of
from stagedoor.actors.agent.history import AssistantEntry, Entry, ResultEntry, SummaryEntry, UserEntry
from stagedoor.actors.agent.models.dialect import Media, Message, ToolResult, UserMessage
from stagedoor.protocol.limits import base64_size
from stagedoor.protocol.shapes import Attachment

# Keys of an answer's `echo`, by which a refusal is remembered across turns and restarts.
_REFUSED_MEDIA = "refused_media"
_EARLIER_ECHO_REFUSED = "earlier_echo_refused"
DECLINED = "declined"

_ABOUT_ECHO = re.compile(r"signature|thinking|reasoning|encrypted", re.IGNORECASE)
_OVER_LIMIT = "newer attachments take up the request's limit"
_LEFT_OUT = (
    "[A message and the work on it are left out here, since the provider declined to go on with them.]"
)


def without_declined(history: Sequence[Entry]) -> list[Entry]:
    """Without each message that ended in a refusal, which would be refused again with every request."""
    kept: list[Entry] = []
    for entry in history:
        if not (isinstance(entry, AssistantEntry) and DECLINED in entry.echo):
            kept.append(entry)
            continue
        while kept and isinstance(kept[-1], AssistantEntry | ResultEntry):
            kept.pop()
        while kept and isinstance(kept[-1], UserEntry):
            kept.pop()
        kept.append(UserEntry(text=_LEFT_OUT))
    return kept


class Omissions:
    """What one step leaves out because the provider refused a request that had it."""

    def __init__(self) -> None:
        self.media: dict[str, Attachment] = {}
        self.echo = False

    def widen(self, history: Sequence[Entry], complaint: str) -> bool:
        """Leave out the likeliest cause that is still in. False if there is none."""
        has_echo = any(isinstance(entry, AssistantEntry) and entry.echo for entry in history)
        if has_echo and not self.echo and _ABOUT_ECHO.search(complaint):
            self.echo = True
            return True
        answered = max((i for i, entry in enumerate(history) if isinstance(entry, AssistantEntry)), default=0)
        out = _refused_before(history) | self.media.keys()
        for part in (history[answered:], history):
            suspects = [a for a in _attachments(part) if is_media(a) and a.sha256 not in out]
            named = [each for each in suspects if each.kind in complaint.lower()]
            if suspects:
                self.media |= {each.sha256: each for each in named or suspects}
                return True
        return False

    def marks(self) -> dict[str, Any]:
        marks = {_REFUSED_MEDIA: list(self.media), _EARLIER_ECHO_REFUSED: self.echo}
        return {key: value for key, value in marks.items() if value}


class MessageBuilder:
    """For one turn. It keeps the attachments' data between steps."""

    def __init__(
        self, load: Callable[[Attachment], Awaitable[bytes | None]], max_base64_bytes: int, max_media: int
    ) -> None:
        self._load = load
        self._max_base64_bytes = max_base64_bytes
        self._max_media = max_media
        self._data: dict[str, bytes | None] = {}

    def crowded_out(self, history: Sequence[Entry]) -> list[Attachment]:
        """The oldest attachments, past what one request may hold."""
        refused = _refused_before(history)
        attachments = [each for each in _attachments(history) if each.sha256 not in refused]
        size = media = 0
        while attachments:
            size += base64_size(attachments[-1].size)
            media += is_media(attachments[-1])
            if size > self._max_base64_bytes or media > self._max_media:
                break
            attachments.pop()
        return attachments

    async def build(self, history: Sequence[Entry], omissions: Omissions) -> list[Message]:
        left_out = await self._load_attachments(history, omissions) if _attachments(history) else {}
        echo_from = len(history) if omissions.echo else _first_valid_echo(history)

        messages: list[Message] = []
        for position, entry in enumerate(history):
            if isinstance(entry, UserEntry | SummaryEntry):
                parts = self._parts(entry, left_out)
                if messages and isinstance(messages[-1], UserMessage):  # some templates demand alternation
                    messages[-1].parts.extend(parts)
                else:
                    messages.append(UserMessage(parts))
            elif isinstance(entry, ResultEntry):
                messages.append(self._result(entry, left_out))
            elif entry.calls or entry.text.strip():
                messages.append(entry if position >= echo_from else structs.replace(entry, echo={}))
        return messages

    async def _load_attachments(self, history: Sequence[Entry], omissions: Omissions) -> dict[int, str]:
        """Return why each of the others is left out: by identity, since a file may be attached twice."""
        attachments = _attachments(history)
        refused = _refused_before(history) | omissions.media.keys()
        left_out = {id(each): _OVER_LIMIT for each in self.crowded_out(history)}
        left_out |= {id(each): "the provider refused it" for each in attachments if each.sha256 in refused}
        self._data = {
            each.sha256: self._data.get(each.sha256) or await self._load(each)
            for each in attachments
            if id(each) not in left_out
        }
        return left_out

    def _parts(self, entry: UserEntry | SummaryEntry, left_out: dict[int, str]) -> list[str | Media]:
        if isinstance(entry, SummaryEntry):
            return [f"[The conversation so far was replaced by this summary.]\n\n{entry.text}"]
        parts = self._attached(entry, left_out)
        if entry.text.strip():
            parts.append(entry.text)
        return parts or [EMPTY_MESSAGE]

    def _result(self, entry: ResultEntry, left_out: dict[int, str]) -> ToolResult:
        parts = self._attached(entry, left_out)
        text = "\n".join([entry.text, *(part for part in parts if isinstance(part, str))])
        return ToolResult(entry.call_id, text, entry.failed, [p for p in parts if isinstance(p, Media)])

    def _attached(self, entry: UserEntry | ResultEntry, left_out: dict[int, str]) -> list[str | Media]:
        parts: list[str | Media] = []
        for attachment in entry.attachments:
            data = self._data.get(attachment.sha256)
            reason = attachment.dropped or left_out.get(id(attachment))
            if reason or data is None:
                parts.append(as_left_out(attachment, reason))
            elif is_media(attachment):
                media = Media(attachment.name, attachment.media_type, data)
                parts += [f"[Attachment {label_of(attachment)}]", media]
            else:
                parts.append(as_text(attachment, data))
        return parts


def _attachments(history: Sequence[Entry]) -> list[Attachment]:
    holders = (entry for entry in history if isinstance(entry, UserEntry | ResultEntry))
    return [each for entry in holders for each in entry.attachments if not each.dropped]


def _refused_before(history: Sequence[Entry]) -> set[str]:
    """A file that is attached again after its refusal gets another try."""
    refused: set[str] = set()
    for entry in history:
        if isinstance(entry, AssistantEntry):
            refused.update(entry.echo.get(_REFUSED_MEDIA, ()))
        elif isinstance(entry, UserEntry | ResultEntry):
            refused.difference_update(each.sha256 for each in entry.attachments)
    return refused


def _first_valid_echo(history: Sequence[Entry]) -> int:
    marked = (
        position
        for position, entry in enumerate(history)
        if isinstance(entry, AssistantEntry) and _EARLIER_ECHO_REFUSED in entry.echo
    )
    return max(marked, default=0)
