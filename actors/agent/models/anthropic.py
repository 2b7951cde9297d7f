"""Anthropic's messages API."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from stagedoor.actors.agent.history import AssistantEntry, Call
from stagedoor.actors.agent.models.dialect import (
    Answer,
    AskedCall,
    Media,
    Message,
    Prompt,
    ToolResult,
    UserMessage,
    accepted_arguments,
    accepted_name,
    decode,
    in_order,
)
from stagedoor.actors.agent.models.errors import provider_error
from stagedoor.actors.agent.models.spliced import Base64, SplicedJson, splice
from stagedoor.actors.agent.settings import ModelSettings

CLAUDE_OUTPUT_TOKENS = 128_000  # a model that has less says so
OTHER_OUTPUT_TOKENS = 32_000

_HOME = "https://api.anthropic.com"
_CACHE = {"type": "ephemeral"}
_OUTPUT_LIMIT = re.compile(r"max_tokens: \d+ > (\d+)")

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
        self._tool_options = {"eager_input_streaming": True}  # else a long input is a long silence
        # A write costs 2 times the input, not 1.25, which one review of over five minutes repays.
        self._cache_for_reviews = {**_CACHE, "ttl": "1h"}
        usual_tokens = CLAUDE_OUTPUT_TOKENS if "claude" in settings.model else OTHER_OUTPUT_TOKENS
        self._options: dict[str, Any] = {
            "model": settings.model,
            "max_tokens": settings.max_output_tokens or usual_tokens,
            "thinking": {"type": "adaptive", "display": "summarized"},
        }

    def key_header(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}

    def reader(self) -> "AnthropicReader":
        return AnthropicReader()

    def adapt(self, complaint: str) -> None:
        if any(words in complaint for words in ("adaptive", "support thinking", "thinking is not supported")):
            self._options.pop("thinking", None)
        elif "eager_input_streaming" in complaint:
            self._tool_options = {}
        elif re.search(r"\bttl\b", complaint):
            self._cache_for_reviews = _CACHE
        elif limit := _OUTPUT_LIMIT.search(complaint):
            self._options["max_tokens"] = min(self._options["max_tokens"], int(limit[1]))
        elif "max_tokens" in complaint and not self._settings.max_output_tokens:
            self._options["max_tokens"] = min(self._options["max_tokens"], OTHER_OUTPUT_TOKENS)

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
            body["tools"] = [
                {"name": t.name, "description": t.description, "input_schema": t.schema, **self._tool_options}
                for t in prompt.tools
            ]
            system["cache_control"] = cache = self._cache_for_reviews if prompt.may_wait else _CACHE
            # The end of this request is written to the cache, and the end of the last one is read.
            for from_user in [each for each in messages if each["role"] == "user"][-2:]:
                from_user["content"][-1]["cache_control"] = cache
        return splice(body | {"stream": True, "messages": messages})


def _blocks(message: Message) -> list[Block]:
    if isinstance(message, UserMessage):
        return [_block(part) for part in message.parts]
    if isinstance(message, ToolResult):
        text = message.text or "(nothing)"
        content = [_block(text), *map(_block, message.media)] if message.media else text
        result = {"type": "tool_result", "tool_use_id": accepted_name(message.call_id)}
        return [{**result, "content": content, "is_error": message.failed}]
    return [dict(block) if part is None else _block(part) for block, part in in_order(message, "anthropic")]


def _block(part: str | Media | Call) -> Block:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return _media(part) if isinstance(part, Media) else _tool_use(part)


def _tool_use(call: Call) -> Block:
    arguments = msgspec.Raw(accepted_arguments(call.arguments))
    return {
        "type": "tool_use",
        "id": accepted_name(call.id),
        "name": accepted_name(call.tool),
        "input": arguments,
    }


def _media(media: Media) -> Block:
    kind = "document" if media.is_pdf else "image"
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


class _StopDetails(Struct):
    explanation: str | None = None


class _Delta(Struct):
    text: str = ""
    thinking: str = ""
    signature: str = ""
    partial_json: str = ""
    stop_reason: str | None = None
    stop_details: _StopDetails | None = None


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
            self.answer.explanation = (parsed.delta.stop_details or _StopDetails()).explanation or ""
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
