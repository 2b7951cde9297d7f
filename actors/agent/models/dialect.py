"""What the providers' APIs have in common."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar

import msgspec
from msgspec import Struct

from stagedoor.actors.agent.history import AssistantEntry, Call
from stagedoor.actors.agent.interface import Stream
from stagedoor.actors.agent.models.spliced import Base64, SplicedJson
from stagedoor.protocol.text import clean_json

T = TypeVar("T")
Stop = Literal["done", "cut_off", "refused"]

_OBJECT = msgspec.json.Decoder(dict[str, Any])
_NOT_NAME = re.compile(r"[^A-Za-z0-9_-]")


class Media(Struct, frozen=True):
    """An image or a PDF."""

    name: str
    media_type: str
    data: bytes

    @property
    def is_pdf(self) -> bool:
        return self.media_type == "application/pdf"

    @property
    def url(self) -> Base64:
        return Base64(self.data, f"data:{self.media_type};base64,")


class UserMessage(Struct, frozen=True):
    parts: list[str | Media]


class ToolResult(Struct, frozen=True):
    call_id: str
    text: str
    failed: bool
    media: list[Media]


Message = UserMessage | AssistantEntry | ToolResult


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    schema: msgspec.Raw


class Prompt(Struct, frozen=True, kw_only=True):
    chat: str
    system: str
    messages: Sequence[Message]
    tools: tuple[ToolSpec, ...] = ()
    may_wait: bool = False  # a review may come between this request and the next


@dataclass(slots=True)
class AskedCall:
    id: str
    tool: str
    arguments: str


@dataclass(slots=True)
class Answer:
    """Filled in as a stream arrives."""

    fresh: list[tuple[Stream, str]] = field(default_factory=list)  # not yet shown
    calls: list[AskedCall] = field(default_factory=list)
    echo: dict[str, Any] = field(default_factory=dict)
    stop: Stop | None = None
    explanation: str = ""  # of a refusal
    closed: bool = False  # the stream's last event came
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0


class Reader(Protocol):
    """Reads the events of one response."""

    answer: Answer

    def feed(self, event: bytes) -> None:
        """Raises `ModelError` if the event is an error, or makes no sense."""

    def finish(self) -> None:
        """Complete the answer's calls and echo."""


class Dialect(Protocol):
    url: str
    headers: Mapping[str, str]
    max_media: int  # images and PDFs in one request

    def key_header(self, key: str) -> dict[str, str]: ...

    def encode(self, prompt: Prompt) -> SplicedJson: ...

    def reader(self) -> Reader: ...

    def adapt(self, complaint: str) -> str | None:
        """Change for good an option of ours that the server complains of. Returns any news for people."""


def decode(decoder: msgspec.json.Decoder[T], event: bytes) -> T:
    """Raises `ValueError` or `RecursionError`."""
    try:
        return decoder.decode(event)
    except ValueError:  # perhaps only a lone surrogate or broken UTF-8
        return decoder.decode(clean_json(event))


def in_order(entry: AssistantEntry, api: str) -> Iterator[tuple[dict[str, Any], str | Call | None]]:
    """Reasoning must come back in its place, so an echo lists all blocks. Each has its text or call."""
    text, calls = entry.text, list(entry.calls)
    for block in entry.echo.get(api) or [{"type": "text", "chars": len(text)}]:
        if block["type"] == "text":
            piece, text = text[: block["chars"]], text[block["chars"] :]
            if piece.strip():
                yield block, piece
        else:
            yield block, calls.pop(0) if block["type"] == "tool_use" else None
    for call in calls:
        yield {}, call


def parse_arguments(arguments: str) -> dict[str, Any] | None:
    try:
        return _OBJECT.decode(arguments)
    except (ValueError, RecursionError):
        return None


def accepted_arguments(arguments: str) -> str:
    """Servers refuse a history with arguments that are not a JSON object. The result tells what was wrong."""
    return "{}" if parse_arguments(arguments) is None else arguments


def accepted_name(name: str) -> str:
    return _NOT_NAME.sub("_", name)[:64] or "unnamed"
