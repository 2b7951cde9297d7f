"""Anthropic's messages API."""

import functools
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from stagedoor.actors.agent.history import AssistantEntry, Call, ResultEntry
from stagedoor.actors.agent.models.dialect import (
    Answer,
    AskedCall,
    Media,
    Message,
    Prompt,
    UserMessage,
    accepted_arguments,
    accepted_name,
    decode,
)
from stagedoor.actors.agent.models.errors import provider_error
from stagedoor.actors.agent.models.spliced import Base64, SplicedJson, splice
from stagedoor.actors.agent.settings import ModelSettings
from stagedoor.protocol.tools import Tool, tool_description, tool_schema

DEFAULT_OUTPUT_TOKENS = 32_000

_HOME = "https://api.anthropic.com"
_CACHE = {"type": "ephemeral"}

Block = dict[str, Any]


class AnthropicDialect:
    # The later version refuses `temperature`, which an `extra_body` may hold.
    headers: Mapping[str, str] = {"anthropic-version": "2023-06-01"}
    max_media = 20  # with more images, each must be smaller than ours are

    def __init__(self, settings: ModelSettings) -> None:
        base = urlsplit(settings.base_url or _HOME)
        path = base.path.rstrip("/").removesuffix("/messages").removesuffix("/v1")
        self.url = base._replace(path=f"{path}/v1/messages").geturl()
        self._settings = settings
        self._options: dict[str, Any] = {
            "model": settings.model,
            "max_tokens": settings.max_output_tokens or DEFAULT_OUTPUT_TOKENS,
            "thinking": {"type": "adaptive", "display": "summarized"},
        }

    def key_header(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}

    def reader(self) -> "AnthropicReader":
        return AnthropicReader()

    def adapt(self, complaint: str) -> None:
        if any(words in complaint for words in ("adaptive", "support thinking", "thinking is not supported")):
            self._options.pop("thinking", None)

    def encode(self, prompt: Prompt) -> SplicedJson:
        messages: list[dict[str, Any]] = []
        for message in prompt.messages:
            role = "assistant" if isinstance(message, AssistantEntry) else "user"
            if messages and messages[-1]["role"] == role:
                messages[-1]["content"] += _blocks(message)
            else:
                messages.append({"role": role, "content": _blocks(message)})
        system: Block = {"type": "text", "text": prompt.system}
        body = {**self._options, **self._settings.extra_body, "system": [system]}
        if prompt.tools:  # a request without tools is made once, so caching it would only cost
            body["tools"] = _encoded_tools(prompt.tools)
            system["cache_control"] = _CACHE
            # The end of this request is written to the cache, and the end of the last one is read.
            for from_user in [each for each in messages if each["role"] == "user"][-2:]:
                from_user["content"][-1]["cache_control"] = _CACHE
        return splice(body | {"stream": True, "messages": messages})


@functools.cache
def _encoded_tools(tools: tuple[type[Tool], ...]) -> msgspec.Raw:
    described = [
        {"name": tool.name, "description": tool_description(tool), "input_schema": tool_schema(tool)}
        for tool in tools
    ]
    return msgspec.Raw(msgspec.json.encode(described))


def _blocks(message: Message) -> list[Block]:
    if isinstance(message, UserMessage):
        return [{"type": "text", "text": p} if isinstance(p, str) else _media(p) for p in message.parts]
    if isinstance(message, ResultEntry):
        result = {"type": "tool_result", "tool_use_id": accepted_name(message.call_id)}
        return [{**result, "content": message.text or "(nothing)", "is_error": message.failed}]

    # Thinking must come back in its place, so the echo has the order of all blocks.
    layout = message.echo.get("anthropic") or [{"type": "text", "chars": len(message.text)}]
    blocks: list[Block] = []
    text, calls = message.text, list(message.calls)
    for block in layout:
        if block["type"] == "text":
            piece, text = text[: block["chars"]], text[block["chars"] :]
            blocks += [{"type": "text", "text": piece}] if piece.strip() else []
        elif block["type"] == "tool_use":
            blocks.append(_tool_use(calls.pop(0)))
        else:
            blocks.append(block)
    return blocks + [_tool_use(call) for call in calls]


def _tool_use(call: Call) -> Block:
    arguments = msgspec.Raw(accepted_arguments(call.arguments))
    return {
        "type": "tool_use",
        "id": accepted_name(call.id),
        "name": accepted_name(call.tool),
        "input": arguments,
    }


def _media(media: Media) -> Block:
    kind = "document" if media.media_type == "application/pdf" else "image"
    source = {"type": "base64", "media_type": media.media_type, "data": Base64(media.data)}
    return {"type": kind, "source": source}


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Block(Struct):
    type: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    text: str = ""
    thinking: str = ""
    signature: str | None = None
    data: str = ""


class _Delta(Struct):
    text: str = ""
    thinking: str = ""
    signature: str = ""
    partial_json: str = ""
    stop_reason: str | None = None


class _Start(Struct):
    usage: _Usage | None = None


class _Event(Struct):
    type: str = ""
    index: int = 0
    message: _Start | None = None
    content_block: _Block | None = None
    delta: _Delta | None = None
    usage: _Usage | None = None
    error: Any = None


_EVENT = msgspec.json.Decoder(_Event)


class AnthropicReader:
    def __init__(self) -> None:
        self.answer = Answer()
        self._blocks: dict[int, tuple[_Block, list[str]]] = {}
        self._usage = _Usage()

    def feed(self, event: bytes) -> None:
        parsed = decode(_EVENT, event)
        if parsed.error:
            raise provider_error({"error": parsed.error})
        if usage := parsed.usage or (parsed.message and parsed.message.usage):
            self._count(usage)
        if block := parsed.content_block:
            self._blocks[parsed.index] = block, []
            self._add(parsed.index, _Delta(text=block.text, thinking=block.thinking))
        elif parsed.type == "content_block_delta" and parsed.delta:
            self._add(parsed.index, parsed.delta)
        elif parsed.delta and (reason := parsed.delta.stop_reason):
            cut_off = reason in ("max_tokens", "model_context_window_exceeded")
            self.answer.stop = "cut_off" if cut_off else "refused" if reason == "refusal" else "done"
        elif parsed.type == "message_stop":
            self.answer.closed, self.answer.stop = True, self.answer.stop or "done"

    def finish(self) -> None:
        layout: list[Block] = []
        for block, pieces in self._blocks.values():
            content = "".join(pieces)
            if block.type == "text":
                layout.append({"type": "text", "chars": len(content)})
            elif block.type == "tool_use":
                if not content and self.answer.stop == "done":
                    content = msgspec.json.encode(block.input or {}).decode()
                self.answer.calls.append(AskedCall(block.id, block.name, content))
                layout.append({"type": "tool_use"})
            elif block.type == "thinking" and block.signature:
                layout.append({"type": "thinking", "thinking": content, "signature": block.signature})
            elif block.type == "redacted_thinking":
                layout.append({"type": "redacted_thinking", "data": block.data})
        if any("thinking" in block["type"] for block in layout):
            self.answer.echo = {"anthropic": layout}

    def _add(self, index: int, delta: _Delta) -> None:
        block, pieces = self._blocks.setdefault(index, (_Block("text"), []))
        pieces.append(delta.text or delta.thinking or delta.partial_json)
        if delta.text:
            self.answer.fresh.append(("text", delta.text))
        elif delta.thinking:
            self.answer.fresh.append(("reasoning", delta.thinking))
        elif delta.signature:
            block.signature = (block.signature or "") + delta.signature

    def _count(self, usage: _Usage) -> None:
        """The counts are running totals, and `input_tokens` leaves out what the cache read or wrote."""
        total = self._usage
        for name in usage.__struct_fields__:
            setattr(total, name, getattr(usage, name) or getattr(total, name))
        self.answer.cached_tokens = total.cache_read_input_tokens or 0
        uncached = (total.input_tokens or 0) + (total.cache_creation_input_tokens or 0)
        self.answer.input_tokens = uncached + self.answer.cached_tokens
        self.answer.output_tokens = total.output_tokens or 0
