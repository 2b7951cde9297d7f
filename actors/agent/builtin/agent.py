"""The built-in agent: ask the model, run its calls through the chat, and repeat."""

import hashlib
from collections.abc import Callable

from stagedoor.actors.agent.builtin import summary
from stagedoor.actors.agent.builtin.instructions import system_prompt
from stagedoor.actors.agent.builtin.messages import MessageBuilder, Omissions
from stagedoor.actors.agent.history import AssistantEntry, Call, Entry, UserEntry
from stagedoor.actors.agent.interface import Surroundings, Turn, TurnFailed
from stagedoor.actors.agent.models.dialect import Answer, Prompt, UserMessage
from stagedoor.actors.agent.models.errors import ModelError
from stagedoor.actors.agent.models.model import Model
from stagedoor.actors.agent.models.response import Stream
from stagedoor.protocol.events import Notice, Usage
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.text import clean
from stagedoor.protocol.tools import TOOLS, Delegate, Tool

MAX_CALLS_PER_STEP = 1000

_TOOLS = tuple(TOOLS.values())
_WITH_DELEGATE: tuple[type[Tool], ...] = (*_TOOLS, Delegate)


class BuiltinAgent:
    """`model` raises `TurnFailed` if its settings cannot work. `limits` are lowered to the provider's."""

    def __init__(self, model: Callable[[], Model], surroundings: Surroundings, limits: Limits) -> None:
        self._model = model
        self._surroundings = surroundings
        self._limits = limits

    async def run(self, turn: Turn) -> str:
        history = await turn.history()
        # Taken before anything can fail, so that a failed turn has had its message.
        unanswered = await turn.take_input()
        system = system_prompt(clean(self._surroundings.root), await self._surroundings.instructions())
        run = _Run(turn, self._model(), self._surroundings, self._limits, system, history)
        try:
            return await run.to_end(unanswered)
        except ModelError as error:
            if error.kind == "overflow":
                text = f"This does not fit the model's context window, even with a summary. {error.text}"
                raise TurnFailed("context_overflow", text) from None
            raise TurnFailed("model_error", f"The model request failed. {error.text}") from None


class _Run:
    """One turn."""

    def __init__(
        self,
        turn: Turn,
        model: Model,
        surroundings: Surroundings,
        limits: Limits,
        system: str,
        history: list[Entry],
    ) -> None:
        self._turn = turn
        self._model = model
        self._chat = surroundings.chat
        self._tools = _WITH_DELEGATE if surroundings.may_delegate else _TOOLS
        self._max_steps = limits.turn_steps
        self._system = system
        self._history = list(history)
        self._builder = MessageBuilder(
            surroundings.attachment_data, limits.request_base64_bytes, model.max_media
        )
        self._shown: list[str] = []

    async def to_end(self, unanswered: list[UserEntry]) -> str:
        for step in range(self._max_steps):
            if step:
                unanswered = await self._turn.take_input()
            self._add_input(unanswered)
            try:
                entry = await self._step(unanswered)
            except BaseException:
                # People saw this text, so the model should know of it. Half-made calls are dropped.
                if self._shown:
                    self._turn.record(AssistantEntry(text="".join(self._shown)))
                raise
            self._shown.clear()
            self._turn.record(entry)
            if not entry.calls:
                return entry.text
            self._history += [entry, *await self._turn.call(entry.calls)]
        text = f"Stopped after {self._max_steps} model requests (turn_steps). Send a message to go on."
        raise TurnFailed("step_limit", text)

    def _add_input(self, entries: list[UserEntry]) -> None:
        if not any(entry.attachments for entry in entries):
            self._history += entries
            return
        already = len(self._builder.crowded_out(self._history))
        self._history += entries
        if names := [each.name for each in self._builder.crowded_out(self._history)[already:]]:
            self._notice("attachment", f"To make room, the model no longer sees {', '.join(names)}.")

    async def _step(self, unanswered: list[UserEntry]) -> AssistantEntry:
        may_summarise = len(self._history) > len(unanswered)
        if may_summarise and summary.is_nearly_full(self._history, self._model.settings.context_tokens):
            await self._summarise(unanswered)
            may_summarise = False
        omissions, complaint = Omissions(), ""
        while True:
            messages = await self._builder.build(self._history, omissions)
            prompt = Prompt(chat=self._chat, system=self._system, messages=messages, tools=self._tools)
            try:
                answer = await self._model.ask(prompt, self._show, self._retrying)
                break
            except ModelError as error:
                if error.kind == "invalid" and omissions.widen(self._history, error.text):
                    complaint = error.text
                elif may_summarise and (error.kind == "overflow" or error.status == 413):
                    await self._summarise(unanswered)
                    omissions, may_summarise = Omissions(), False
                else:
                    raise
                if self._shown:
                    self._retrying(f"{error.text} Trying again with less.")
        if omissions.media:
            names = ", ".join(each.name for each in omissions.media.values())
            self._notice("attachment", f"The model answered without {names}. {complaint}")
        return self._entry(answer, omissions)

    def _entry(self, answer: Answer, omissions: Omissions) -> AssistantEntry:
        self._report_usage(answer)
        text = "".join(self._shown)
        if len(answer.calls) > MAX_CALLS_PER_STEP:
            raise ModelError("fatal", f"It asked for more than {MAX_CALLS_PER_STEP} calls at once.")
        if answer.stop == "cut_off":
            self._notice("cut_off", "The answer was cut off at the model's output limit.")
        elif answer.stop == "refused":
            self._notice("refused", "The provider declined to go on with this answer.")
        elif not answer.calls and not text.strip():
            self._notice("empty", "The model's answer was empty.")
        return AssistantEntry(
            text=text,
            calls=self._calls(answer),
            echo=answer.echo | omissions.marks(),
            used_tokens=answer.input_tokens and answer.input_tokens + answer.output_tokens,
        )

    def _calls(self, answer: Answer) -> list[Call]:
        if not answer.calls:
            return []
        taken = {c.id for entry in self._history if isinstance(entry, AssistantEntry) for c in entry.calls}
        calls = []
        for asked in answer.calls:
            op, call_id = self._turn.new_op(), asked.id
            if not call_id or call_id in taken:
                call_id = hashlib.sha256(op.encode()).hexdigest()[:9]  # the one form that all servers take
            taken.add(call_id)
            calls.append(Call(id=call_id, op=op, tool=asked.tool, arguments=asked.arguments))
        return calls

    async def _summarise(self, unanswered: list[UserEntry]) -> None:
        self._notice("summary", "The model's context is full, so the conversation is being summarised.")
        older = self._history[: len(self._history) - len(unanswered)]
        window = self._model.settings.context_tokens
        entry = await summary.summarise(older, unanswered, window, self._ask_for_summary)
        self._turn.record(entry)
        self._history = [entry]
        if attachments := [each for message in unanswered for each in message.attachments]:
            self._history.append(UserEntry(text="", attachments=attachments))

    async def _ask_for_summary(self, transcript: str) -> str:
        pieces: list[str] = []

        def collect(stream: Stream, text: str) -> None:
            if stream == "text":
                pieces.append(text)

        def retrying(text: str) -> None:
            pieces.clear()
            self._retrying(text)

        prompt = Prompt(chat=self._chat, system=summary.SYSTEM, messages=[UserMessage([transcript])])
        self._report_usage(await self._model.ask(prompt, collect, retrying))
        return "".join(pieces)

    def _show(self, stream: Stream, text: str) -> None:
        if stream == "text":
            self._shown.append(text)
        self._turn.stream(stream, text)

    def _retrying(self, text: str) -> None:
        self._shown.clear()
        self._notice("retry", text)

    def _notice(self, kind: str, text: str) -> None:
        self._turn.report(Notice(op=self._turn.op, kind=kind, text=text))

    def _report_usage(self, answer: Answer) -> None:
        if answer.input_tokens or answer.output_tokens:
            usage = Usage(
                op=self._turn.op,
                input_tokens=answer.input_tokens,
                output_tokens=answer.output_tokens,
                cached_tokens=answer.cached_tokens,
                context_tokens=self._model.settings.context_tokens,
            )
            self._turn.report(usage)
