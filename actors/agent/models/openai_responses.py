"""OpenAI's Responses API. The provider stores nothing, so each request carries the reasoning so far."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from stagedoor.actors.agent.history import Call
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
from stagedoor.actors.agent.models.openai_chat import endpoint, is_openai
from stagedoor.actors.agent.models.spliced import SplicedJson, splice
from stagedoor.actors.agent.settings import ModelSettings

Item = dict[str, Any]


class ResponsesDialect:
    headers: Mapping[str, str] = {}
    max_media = 500

    def __init__(self, settings: ModelSettings) -> None:
        self.url = endpoint(settings, "responses")
        self._settings = settings
        self._reasoning = {"effort": "medium", "summary": "auto"}  # some models do not reason unless asked
        self._options: dict[str, Any] = {"store": False, "include": ["reasoning.encrypted_content"]}
        if settings.max_output_tokens:
            self._options["max_output_tokens"] = settings.max_output_tokens

    def key_header(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    def reader(self) -> "ResponsesReader":
        return ResponsesReader()

    def adapt(self, complaint: str) -> None:
        if "reasoning.summary" in complaint or "reasoning summaries" in complaint:
            self._reasoning.pop("summary", None)
        elif "reasoning.effort" in complaint:
            self._reasoning.pop("effort", None)
        elif "content is not supported" in complaint:
            self._options.pop("include", None)

    def encode(self, prompt: Prompt) -> SplicedJson:
        body = {"model": self._settings.model, **self._options}
        if is_openai(self.url):
            body["prompt_cache_key"] = prompt.chat
        if prompt.tools:
            # Left to itself, the API makes a schema strict, and so every optional argument required.
            function = {"type": "function", "strict": False}
            body["tools"] = [
                {**function, "name": tool.name, "description": tool.description, "parameters": tool.schema}
                for tool in prompt.tools
            ]
        body |= self._settings.extra_body
        if isinstance(chosen := body.get("reasoning", {}), dict) and self._reasoning:
            body["reasoning"] = self._reasoning | chosen
        items = [item for message in prompt.messages for item in _items(message)]
        return splice(body | {"stream": True, "instructions": prompt.system, "input": items})


def _items(message: Message) -> Iterator[Item]:
    if isinstance(message, UserMessage):
        yield {"role": "user", "content": _content(message.parts)}
    elif isinstance(message, ToolResult):
        output = _content([message.text, *message.media])
        yield {"type": "function_call_output", "call_id": message.call_id, "output": output}
    else:
        reasoning: list[Item] = []  # refused without the item that followed it
        for block, part in in_order(message, "responses"):
            if part is None:
                reasoning.append(block)
                continue
            yield from reasoning
            reasoning = []
            if isinstance(part, Call):
                function = {"name": accepted_name(part.tool), "arguments": accepted_arguments(part.arguments)}
                yield {"type": "function_call", "call_id": part.id, **function}
            else:
                phase = {"phase": block["phase"]} if block.get("phase") else {}
                yield {"role": "assistant", "content": part, **phase}


def _content(parts: Sequence[str | Media]) -> str | list[Item]:
    texts = [part for part in parts if isinstance(part, str)]
    if len(texts) == len(parts):
        return "\n\n".join(texts)
    return [{"type": "input_text", "text": part} if isinstance(part, str) else _media(part) for part in parts]


def _media(media: Media) -> Item:
    if media.is_pdf:
        return {"type": "input_file", "filename": media.name, "file_data": media.url}
    return {"type": "input_image", "image_url": media.url, "detail": "auto"}


class _Item(Struct):
    type: str = ""
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None
    phase: str | None = None
    content: list[dict[str, Any]] | None = None
    summary: list[dict[str, Any]] | None = None
    encrypted_content: str | None = None


class _InputDetails(Struct):
    cached_tokens: int | None = None


class _Usage(Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    input_tokens_details: _InputDetails | None = None


class _Incomplete(Struct):
    reason: str | None = None


class _Response(Struct):
    status: str | None = None
    output: list[_Item] | None = None
    usage: _Usage | None = None
    incomplete_details: _Incomplete | None = None
    error: Any = None


class _Event(_Response):
    """Or a whole response, from a server that does not stream."""

    type: str = ""
    output_index: int = 0
    summary_index: int = 0
    delta: Any = None
    item: _Item | None = None
    response: _Response | None = None
    code: Any = None
    message: Any = None


_EVENT = msgspec.json.Decoder(_Event)
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesReader:
    def __init__(self) -> None:
        self.answer = Answer()
        self._items: dict[int, _Item] = {}
        self._chars: dict[int, int] = {}  # shown of each message
        self._refused = False

    def feed(self, event: bytes) -> None:
        if event == b"[DONE]":
            return
        parsed = decode(_EVENT, event)
        kind, index = parsed.type, parsed.output_index
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            self._say(index, str(parsed.delta))
        elif kind in ("response.reasoning_summary_text.delta", "response.reasoning_text.delta"):
            self.answer.fresh.append(("reasoning", str(parsed.delta)))
        elif kind == "response.reasoning_summary_part.added" and parsed.summary_index:
            self.answer.fresh.append(("reasoning", "\n\n"))
        elif kind == "response.output_item.done" and parsed.item:
            self._add(index, parsed.item)
        elif kind == "error" or parsed.error:
            raise provider_error(parsed.error or {"code": parsed.code, "message": parsed.message})
        elif kind in _LAST_EVENTS and parsed.response:
            self._end(parsed.response)
        elif parsed.output is not None:
            self._end(parsed)

    def finish(self) -> None:
        layout: list[Item] = []
        no_arguments = "{}" if self.answer.stop == "done" else ""
        for index, item in sorted(self._items.items()):
            if item.type == "message":
                layout.append({"type": "text", "chars": self._chars.get(index, 0), "phase": item.phase})
            elif item.type == "function_call":
                arguments = item.arguments or no_arguments
                self.answer.calls.append(AskedCall(item.call_id or "", item.name or "", arguments))
                layout.append({"type": "tool_use"})
            elif item.type == "reasoning" and (item.encrypted_content or item.content):
                kept = {"encrypted_content": item.encrypted_content, "content": item.content}
                reasoning = {"type": "reasoning", "id": item.id, "summary": item.summary or []}
                layout.append(reasoning | {name: value for name, value in kept.items() if value})
        if any(block["type"] == "reasoning" or block.get("phase") for block in layout):
            self.answer.echo = {"responses": layout}

    def _say(self, index: int, text: str) -> None:
        self._items.setdefault(index, _Item("message"))
        self._chars[index] = self._chars.get(index, 0) + len(text)
        self.answer.fresh.append(("text", text))

    def _add(self, index: int, item: _Item) -> None:
        self._items[index] = item
        if item.type == "message":
            parts = item.content or []
            self._refused |= any(part.get("type") == "refusal" for part in parts)
            if index not in self._chars:
                self._say(index, "".join(str(p.get("text") or p.get("refusal") or "") for p in parts))

    def _end(self, response: _Response) -> None:
        if response.error or response.status == "failed":
            raise provider_error(response.error or "the answer ended in an error")
        for index, item in enumerate(response.output or ()):
            self._add(index, item)
        answer = self.answer
        if usage := response.usage:
            answer.input_tokens, answer.output_tokens = usage.input_tokens, usage.output_tokens
            answer.cached_tokens = (usage.input_tokens_details or _InputDetails()).cached_tokens or 0
        answer.closed, answer.stop = True, "cut_off" if response.status == "incomplete" else "done"
        if self._refused or (response.incomplete_details or _Incomplete()).reason == "content_filter":
            answer.stop = "refused"
