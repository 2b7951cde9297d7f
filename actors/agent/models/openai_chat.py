"""OpenAI's chat completions, as OpenAI, Ollama, llama.cpp, vLLM and OpenRouter speak them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from stagedoor.actors.agent.history import AssistantEntry
from stagedoor.actors.agent.models.dialect import (
    Answer,
    AskedCall,
    Media,
    Message,
    Prompt,
    Stop,
    ToolResult,
    UserMessage,
    accepted_arguments,
    accepted_name,
    decode,
)
from stagedoor.actors.agent.models.errors import provider_error
from stagedoor.actors.agent.models.spliced import SplicedJson, splice
from stagedoor.actors.agent.settings import ModelSettings

_HOME = "https://api.openai.com/v1"
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
_ABOUT_ROLES = re.compile(r"\broles?\b.*\b(?:after|alternate|order)|last role", re.IGNORECASE)
_PAUSE = {"role": "assistant", "content": "(I have the results.)"}


def endpoint(settings: ModelSettings, name: str) -> str:
    base = urlsplit(settings.base_url or _HOME)
    path = base.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/responses") or "/v1"
    return base._replace(path=f"{path}/{name}").geturl()


def is_openai(url: str) -> bool:
    return urlsplit(url).hostname == urlsplit(_HOME).hostname


class ChatDialect:
    headers: Mapping[str, str] = {}
    max_media = 500

    def __init__(self, settings: ModelSettings) -> None:
        self.url = endpoint(settings, "chat/completions")
        self._at_home = is_openai(self.url)
        self._user_may_follow_tool = True
        self._settings = settings
        self._echoed_fields = list(_REASONING_FIELDS)
        self._options: dict[str, Any] = {"stream_options": {"include_usage": True}}
        if settings.max_output_tokens:
            name = "max_completion_tokens" if self._at_home else "max_tokens"
            self._options[name] = settings.max_output_tokens

    def key_header(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    def reader(self) -> "ChatReader":
        return ChatReader()

    def adapt(self, complaint: str) -> str | None:
        if "stream_options" in complaint:
            self._options.pop("stream_options", None)
        elif "max_completion_tokens" in complaint and "max_tokens" in self._options:
            self._options["max_completion_tokens"] = self._options.pop("max_tokens")
        elif "reasoning_effort to 'none'" in complaint:  # OpenAI's newer models, when given tools
            self._options["reasoning_effort"] = "none"
            return 'This model reasons only in the Responses API, so reasoning is off. Set api = "responses".'
        elif _ABOUT_ROLES.search(complaint):
            self._user_may_follow_tool = False
        elif any(word in complaint for word in ("unsupported", "not permitted", "Unrecognized")):
            self._echoed_fields = [name for name in self._echoed_fields if name not in complaint]
        return None

    def encode(self, prompt: Prompt) -> SplicedJson:
        messages: list[dict[str, Any]] = [{"role": "system", "content": prompt.system}]
        for message in _with_media_as_input(prompt.messages):
            if isinstance(message, UserMessage):
                if messages[-1]["role"] == "tool" and not self._user_may_follow_tool:
                    messages.append(_PAUSE)
                messages.append({"role": "user", "content": _user_content(message)})
            elif isinstance(message, ToolResult):
                messages.append({"role": "tool", "tool_call_id": message.call_id, "content": message.text})
            else:
                messages.append(self._assistant(message))
        body = {"model": self._settings.model, **self._options}
        if self._at_home:
            body["prompt_cache_key"] = prompt.chat
        if prompt.tools:
            functions = (
                {"name": t.name, "description": t.description, "parameters": t.schema} for t in prompt.tools
            )
            body["tools"] = [{"type": "function", "function": each} for each in functions]
        return splice(body | self._settings.extra_body | {"stream": True, "messages": messages})

    def _assistant(self, entry: AssistantEntry) -> dict[str, Any]:
        message = {"role": "assistant", "content": entry.text}
        echo = entry.echo.get("openai", {})
        message |= {name: echo[name] for name in self._echoed_fields if name in echo}
        calls: list[dict[str, Any]] = [
            {
                "id": call.id,
                "type": "function",
                "function": {
                    "name": accepted_name(call.tool),
                    "arguments": accepted_arguments(call.arguments),
                },
            }
            for call in entry.calls
        ]
        for call, extra in zip(calls, echo.get("extra_content", ()), strict=False):
            if extra is not None:
                call["extra_content"] = extra
        return {**message, "tool_calls": calls} if calls else message


def _with_media_as_input(messages: Sequence[Message]) -> Iterator[Message]:
    """A tool's result can only be text here, so its images follow the step's results as the user's."""
    media: list[str | Media] = []
    for message in messages:
        if isinstance(message, ToolResult):
            media += message.media
        elif isinstance(message, UserMessage):
            message, media = UserMessage(media + message.parts), []
        elif media:
            yield UserMessage(media)
            media = []
        yield message
    if media:
        yield UserMessage(media)


def _user_content(message: UserMessage) -> str | list[dict[str, Any]]:
    texts = [part for part in message.parts if isinstance(part, str)]
    if len(texts) == len(message.parts):
        return "\n\n".join(texts)  # servers for text-only models take nothing else
    return [{"type": "text", "text": p} if isinstance(p, str) else _media(p) for p in message.parts]


def _media(media: Media) -> dict[str, Any]:
    if media.is_pdf:
        return {"type": "file", "file": {"filename": media.name, "file_data": media.url}}
    return {"type": "image_url", "image_url": {"url": media.url}}


class _Function(Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _CallDelta(Struct):
    index: int | None = None
    id: str | int | None = None
    function: _Function | None = None
    extra_content: Any = None  # Gemini's thought signature

    def __post_init__(self) -> None:
        if isinstance(self.id, int):
            self.id = str(self.id)


class _Delta(Struct):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    tool_calls: list[_CallDelta] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    message: _Delta | None = None  # from a server that does not stream
    finish_reason: str | None = None


class _PromptDetails(Struct):
    cached_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


_STOPS: dict[str, Stop] = {"length": "cut_off", "content_filter": "refused", "refusal": "refused"}
_CHUNK = msgspec.json.Decoder(_Chunk, strict=False)  # takes 1.0 and "1" for a count


class _OpenCall(Struct):
    id: str = ""
    name: str = ""
    pieces: list[str] = []
    extra_content: Any = None


class ChatReader:
    def __init__(self) -> None:
        self.answer = Answer()
        self._calls: list[_OpenCall] = []
        self._by_index: dict[int, _OpenCall] = {}
        self._reasoning: dict[str, list[str]] = {}
        self._refused = False
        self._details: list[dict[str, Any]] = []

    def feed(self, event: bytes) -> None:
        answer = self.answer
        if event == b"[DONE]":
            answer.closed, answer.stop = True, answer.stop or "done"
            return
        chunk = decode(_CHUNK, event)
        if chunk.error:
            raise provider_error({"error": chunk.error})
        if usage := chunk.usage:
            answer.input_tokens, answer.output_tokens = usage.prompt_tokens or 0, usage.completion_tokens or 0
            if usage.prompt_tokens_details:
                answer.cached_tokens = usage.prompt_tokens_details.cached_tokens or 0
        for choice in (chunk.choices or ())[:1]:
            if delta := choice.delta or choice.message:
                self._add(delta)
            if choice.finish_reason == "error":
                raise provider_error("the answer ended in an error")
            if reason := choice.finish_reason:
                answer.stop = _STOPS.get(reason, "done")

    def finish(self) -> None:
        if self._refused:
            self.answer.stop = "refused"
        no_arguments = "{}" if self.answer.stop == "done" else ""
        self.answer.calls = [AskedCall(c.id, c.name, "".join(c.pieces) or no_arguments) for c in self._calls]
        echo: dict[str, Any] = {name: "".join(pieces) for name, pieces in self._reasoning.items()}
        if self._details:
            echo = {"reasoning_details": self._details}  # these hold the text too
        if any(call.extra_content is not None for call in self._calls):
            echo["extra_content"] = [call.extra_content for call in self._calls]
        if echo:
            self.answer.echo = {"openai": echo}

    def _add(self, delta: _Delta) -> None:
        for name, piece in (("reasoning_content", delta.reasoning_content), ("reasoning", delta.reasoning)):
            if piece is not None:
                self._reasoning.setdefault(name, []).append(piece)
        if reasoning := delta.reasoning_content or delta.reasoning:
            self.answer.fresh.append(("reasoning", reasoning))
        for detail in delta.reasoning_details or ():
            self._add_detail(detail)
        self._refused |= bool(delta.refusal)
        text = delta.content or delta.refusal
        if isinstance(text, list):
            text = "".join(str(part.get("text", "")) for part in text)
        if text:
            self.answer.fresh.append(("text", text))
        for call in delta.tool_calls or ():
            self._add_call(call)

    def _add_detail(self, detail: dict[str, Any]) -> None:
        """OpenRouter streams a block in pieces, and wants it back whole."""
        last = self._details[-1] if self._details else {}
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(str(detail.get("type")))
        if field and all(last.get(key) == detail.get(key) for key in ("type", "index")):
            joined = f"{last.get(field) or ''}{detail.get(field) or ''}"
            last |= {key: value for key, value in detail.items() if value} | {field: joined}
        else:
            self._details.append(detail)

    def _add_call(self, delta: _CallDelta) -> None:
        function = delta.function or _Function()
        call = self._continued_call(delta, function)
        if call is None:
            call = _OpenCall()
            self._calls.append(call)
        if delta.index is not None:
            self._by_index[delta.index] = call
        call.id = call.id or str(delta.id or "")
        call.name = call.name or function.name or ""
        if delta.extra_content is not None:
            call.extra_content = delta.extra_content
        if isinstance(function.arguments, dict):
            call.pieces.append(msgspec.json.encode(function.arguments).decode())
        elif function.arguments:
            call.pieces.append(function.arguments)

    def _continued_call(self, delta: _CallDelta, function: _Function) -> _OpenCall | None:
        """Servers leave out the index or the id, give all calls the same one, or repeat the name."""
        if delta.index is not None:
            call = self._by_index.get(delta.index)
        elif delta.id:
            call = next((call for call in reversed(self._calls) if call.id == delta.id), None)
        else:
            call = self._calls[-1] if self._calls else None
        if call is None or not (function.name and call.name):
            return call
        if function.name != call.name or (delta.id and call.id and delta.id != call.id):
            return None
        identified = delta.id and delta.index is not None
        starts_anew = function.arguments or not identified
        return None if starts_anew and _is_whole(call) else call


def _is_whole(call: _OpenCall) -> bool:
    if not call.pieces or not call.pieces[-1].rstrip().endswith("}"):
        return False
    arguments = "".join(call.pieces)
    return accepted_arguments(arguments) == arguments
