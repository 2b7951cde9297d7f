"""What an agent says in a turn, as our events."""

from collections.abc import Sequence
from typing import Any

from stagedoor.actors.agent.acp import schema
from stagedoor.actors.agent.acp.lenient import if_sound
from stagedoor.actors.agent.history import AssistantEntry
from stagedoor.actors.agent.interface import Stream, Turn
from stagedoor.actors.agent.redact import Redactor
from stagedoor.protocol.events import Notice, PlanChanged, PlanEntry, Usage
from stagedoor.protocol.text import shorten

_KEPT_CHARS = 100_000
_PLAN_STEPS = 500
_LINE_CHARS = 2000


class Narration:
    def __init__(self, turn: Turn) -> None:
        self.answer = ""  # the last thing that it said
        self._turn = turn
        self._said: str | None = None  # since the last pause; None if it has not even thought
        self._message: str | None = None
        self._context: schema.ContextUse | None = None
        self._counted = False
        self._stream: Stream = "text"
        self._redactor = Redactor(())

    def hide(self, keys: Sequence[str]) -> None:
        """The connection sees one chunk at a time, and a model streams a key in several."""
        self._redactor = Redactor(keys)

    def updated(self, kind: object, update: Any) -> None:
        """Kinds that Stagedoor has no use for are passed over."""
        if kind == "agent_message_chunk":
            self._say("text", if_sound(update, schema.Chunk))
        elif kind == "agent_thought_chunk":
            self._say("reasoning", if_sound(update, schema.Chunk))
        elif kind == "plan" and (plan := if_sound(update, schema.Plan)):
            entries = [_entry(step) for step in plan.entries[:_PLAN_STEPS]]
            self._turn.report(PlanChanged(op=self._turn.op, entries=entries))
        elif kind == "usage_update":
            self._context = if_sound(update, schema.ContextUse)

    def notice(self, kind: str, text: str) -> None:
        self._turn.report(Notice(op=self._turn.op, kind=kind, text=shorten(text, _LINE_CHARS)))

    def pause(self) -> None:
        """Before a tool call, so that it stands after the text that led to it."""
        self._show(self._redactor.flush())
        if self._said is not None:
            self._turn.record(AssistantEntry(text=self._said))
        self._said = self._message = None

    def stopped(self, usage: Any) -> None:
        """The UIs show how full the window is, so that figure comes before a whole prompt's sum."""
        tokens, context, counted = if_sound(usage, schema.Tokens), self._context, self._counted
        self._context, self._counted = None, False
        if context and not counted:
            output = tokens.output_tokens if tokens else 0
            last = self._usage(schema.Tokens(input_tokens=context.used, output_tokens=output), context.size)
            if tokens:
                whole = self._usage(tokens, None)
                last.spent_tokens = whole.input_tokens + whole.output_tokens
            self._turn.report(last)
        elif tokens and not counted:
            self._turn.report(self._usage(tokens, None))

    def _say(self, stream: Stream, chunk: schema.Chunk | None) -> None:
        if chunk is None:
            return
        if tokens := if_sound((chunk.meta or {}).get("usage"), schema.Tokens):  # Qwen's, for each request
            self._counted = True
            self._turn.report(self._usage(tokens, self._context.size if self._context else None))
        if not (text := chunk.content.shown):
            return
        new_message = stream == "text" and chunk.message_id != self._message
        if new_message or stream != self._stream:
            self._show(self._redactor.flush())
        self._stream, self._said = stream, self._said or ""
        if new_message:
            self._message = chunk.message_id
            text = f"\n\n{text}" if self._said else text
        self._show(self._redactor.feed(text))

    def _show(self, text: str) -> None:
        if not text:
            return
        said = self._said or ""
        if self._stream == "text" and len(said) < _KEPT_CHARS:
            self._said = self.answer = said + text[:_KEPT_CHARS]
        self._turn.stream(self._stream, text)

    def _usage(self, tokens: schema.Tokens, window: int | None) -> Usage:
        read = tokens.cached_read_tokens or 0
        cached = read + (tokens.cached_write_tokens or 0)
        cache_is_extra = tokens.total_tokens >= tokens.input_tokens + tokens.output_tokens + cached
        return Usage(
            op=self._turn.op,
            input_tokens=tokens.input_tokens + cached * cache_is_extra,
            output_tokens=tokens.output_tokens,
            cached_tokens=read,
            context_tokens=window,
        )


def _entry(step: schema.Step) -> PlanEntry:
    text = shorten(step.content, _LINE_CHARS)
    if step.status == "in_progress":
        return PlanEntry(text=text, status="in_progress")
    return PlanEntry(text=text, status="completed" if step.status == "completed" else "pending")
