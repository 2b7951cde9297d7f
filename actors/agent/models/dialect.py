"""What the providers' APIs have in common."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar

import msgspec
from msgspec import Struct

from stagedoor.actors.agent.history import AssistantEntry, ResultEntry
from stagedoor.actors.agent.models.spliced import SplicedJson
from stagedoor.protocol.text import clean
from stagedoor.protocol.tools import Tool

T = TypeVar("T")

_OBJECT = msgspec.json.Decoder(dict[str, Any])
_NOT_NAME = re.compile(r"[^A-Za-z0-9_-]")


class Media(Struct, frozen=True):
    """An image or a PDF."""

    name: str
    media_type: str
    data: bytes


class UserMessage(Struct, frozen=True):
    parts: list[str | Media]


Message = UserMessage | AssistantEntry | ResultEntry


class Prompt(Struct, frozen=True, kw_only=True):
    chat: str
    system: str
    messages: Sequence[Message]
    tools: tuple[type[Tool], ...] = ()


@dataclass(slots=True)
class AskedCall:
    id: str
    tool: str
    arguments: str


@dataclass(slots=True)
class Answer:
    """Filled in as a stream arrives."""

    fresh: list[tuple[Literal["text", "reasoning"], str]] = field(default_factory=list)  # not yet shown
    calls: list[AskedCall] = field(default_factory=list)
    echo: dict[str, Any] = field(default_factory=dict)
    stop: Literal["done", "cut_off", "refused"] | None = None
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

    def adapt(self, complaint: str) -> None:
        """Leave out or change, from now on, an option of ours that the server complains of."""


def decode(decoder: msgspec.json.Decoder[T], event: bytes) -> T:
    """Raises `ValueError` or `RecursionError`."""
    try:
        return decoder.decode(event)
    except ValueError:  # perhaps only a lone surrogate or broken UTF-8
        value = json.loads(event.decode(errors="replace"), strict=False)
        return decoder.decode(clean(json.dumps(value, ensure_ascii=False)))


def accepted_arguments(arguments: str) -> str:
    """Servers refuse a history with arguments that are not a JSON object. The result tells what was wrong."""
    try:
        _OBJECT.decode(arguments)
    except (ValueError, RecursionError):
        return "{}"
    return arguments


def accepted_name(name: str) -> str:
    return _NOT_NAME.sub("_", name)[:64] or "unnamed"
