"""The built-in agent: ask the model, run its calls through the chat, and repeat."""

import hashlib
import importlib
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import trio

from stagedoor.actors.agent.builtin import summary
from stagedoor.actors.agent.builtin.calls import CallRunner
from stagedoor.actors.agent.builtin.instructions import own_tools, system_prompt
from stagedoor.actors.agent.builtin.messages import DECLINED, MessageBuilder, Omissions, without_declined
from stagedoor.actors.agent.history import AssistantEntry, Call, Entry, SummaryEntry, UserEntry
from stagedoor.actors.agent.interface import Stream, Surroundings, Turn, TurnFailed
from stagedoor.actors.agent.models.dialect import Answer, Prompt, ToolSpec, UserMessage
from stagedoor.actors.agent.models.errors import ModelError
from stagedoor.actors.agent.models.model import Model
from stagedoor.actors.agent.settings import McpSettings
from stagedoor.protocol.events import Notice, Usage
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.shapes import Attachment
from stagedoor.protocol.text import clean

if TYPE_CHECKING:
    from stagedoor.actors.agent.builtin.mcp_tools import McpTools

MAX_CALLS_PER_STEP = 1000
MIN_WINDOW_TOKENS = 2000  # no model's context is full with less

_COMPACT = re.compile(r"\s*/compact(?:\s+(.*))?", re.DOTALL)
_ABOUT_TOOLS = re.compile(r"\btools\b|schema|mcp__", re.IGNORECASE)


class BuiltinAgent:
    """`model` raises `TurnFailed` if its settings cannot work. `limits` are lowered to the provider's."""

    def __init__(
        self,
        model: Callable[[], Model],
        surroundings: Surroundings,
        limits: Limits,
        mcp_servers: Mapping[str, McpSettings],
        environ: Mapping[str, str],
    ) -> None:
        self._model = model
        self._surroundings = surroundings
        self._limits = limits
        self._mcp_servers = mcp_servers
        self._environ = environ
        self._mcp: McpTools | None = None

    async def run(self, turn: Turn) -> str:
        history = await turn.history()
        # Taken before anything can fail, so that a failed turn has had its message.
        unanswered = await turn.take_input()
        model, surroundings = self._model(), self._surroundings
        instructions = await surroundings.instructions()
        system = system_prompt(clean(surroundings.root), instructions, draft=surroundings.draft)
        if self._mcp_servers:
            self._mcp = self._mcp or await self._load_mcp()
            for problem in await self._mcp.refresh():
                turn.report(Notice(op=turn.op, kind="mcp", text=problem))
        run = _Run(turn, model, surroundings, self._limits, system, history, self._mcp)
        try:
            return await run.to_end(unanswered)
        except ModelError as error:
            if error.kind == "overflow":
                text = f"This does not fit the model's context window, even with a summary. {error.text}"
                raise TurnFailed("context_overflow", text) from None
            raise TurnFailed("model_error", f"The model request failed. {error.text}") from None

    async def _load_mcp(self) -> "McpTools":
        await trio.to_thread.run_sync(importlib.import_module, f"{__package__}.mcp_tools")
        from stagedoor.actors.agent.builtin.mcp_tools import McpTools

        nursery = await self._surroundings.nursery()
        return McpTools(self._mcp_servers, self._environ, self._surroundings, nursery, self._limits)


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
        mcp: "McpTools | None",
    ) -> None:
        self._turn = turn
        self._model = model
        self._surroundings = surroundings
        self._tools = own_tools(draft=surroundings.draft, may_delegate=surroundings.may_delegate)
        self._mcp_tools: tuple[ToolSpec, ...] = mcp.specs if mcp else ()
        self._runner = CallRunner(turn, surroundings, mcp)
        self._max_steps = limits.turn_steps
        self._system = system
        self._history = without_declined([entry for entry in history if not _asks_to_compact(entry)])
        self._last_turn_broke_off = bool(history) and not isinstance(history[-1], AssistantEntry)
        self._call_ids = {c.id for entry in history if isinstance(entry, AssistantEntry) for c in entry.calls}
        self._builder = MessageBuilder(
            surroundings.attachment_data, limits.request_base64_bytes, model.max_media
        )
        self._summary_failed = False
        self._fitting_chars = 0  # of a transcript, as the last try at a summary found
        self._shown: list[str] = []

    async def to_end(self, taken: list[UserEntry]) -> str:
        for step in range(self._max_steps):
            if step:
                taken = await self._turn.take_input()
            unanswered = [entry for entry in taken if not _asks_to_compact(entry)]
            if wishes := [asked[1] or "" for entry in taken if (asked := _asks_to_compact(entry))]:
                goes_on = step > 0 or not all(entry.is_news for entry in unanswered)
                said = await self._compact(unanswered, " ".join(wishes), goes_on=goes_on)
                if not goes_on:
                    self._turn.stream("text", said)
                    return said
                self._notice("summary", said)
            else:
                self._add_input(unanswered)
            try:
                answer, entry = await self._step([] if wishes else unanswered)
            except BaseException:
                # People saw this text, so the model should know of it. Half-made calls are dropped.
                if self._shown:
                    self._turn.record(AssistantEntry(text="".join(self._shown)))
                raise
            self._shown.clear()
            self._turn.record(entry)
            if not entry.calls:
                return entry.text or answer.explanation
            self._history += [entry, *await self._runner.run(entry.calls, cut_off=answer.stop == "cut_off")]
        text = f"Stopped after {self._max_steps} model requests (turn_steps). Send a message to go on."
        raise TurnFailed("step_limit", text)

    def _add_input(self, entries: list[UserEntry]) -> None:
        if not any(entry.attachments for entry in entries):
            self._history += entries
            return
        already = len(self._builder.crowded_out(self._history))
        self._history += entries
        if crowded_out := self._builder.crowded_out(self._history)[already:]:
            self._left_out(crowded_out, "To make room, the model no longer sees")

    async def _step(self, unanswered: list[UserEntry]) -> tuple[Answer, AssistantEntry]:
        """Ask the model, with a shorter history if need be. A summary is stored once it has helped."""
        older = self._history[: len(self._history) - len(unanswered)]
        window = self._model.settings.context_tokens
        written = None
        if older and not self._summary_failed and summary.is_nearly_full(self._history, window):
            written = await self._summarise(older, unanswered, "The model's context is nearly full")
        try:
            answer, omissions = await self._ask()
        except ModelError as error:
            if written or not older or not self._shorter_may_help(error):
                raise
            if self._shown:
                self._notice("retry", f"{error.text} Trying again with less.")
            why = (
                "The model's context is full"
                if error.kind == "overflow"
                else "The provider refused the history"
            )
            if not (written := await self._summarise(older, unanswered, why)):
                self._replace_history(summary.excerpt(older, unanswered, self._fitting_chars), unanswered)
            answer, omissions = await self._ask()
        if written and answer.stop != "refused":
            self._turn.record(written)
        return answer, self._entry(answer, omissions)

    def _shorter_may_help(self, error: ModelError) -> bool:
        """Servers have many words for a full context, and for a history that they do not like."""
        if error.kind == "overflow" or error.status == 413:
            return True
        is_long = summary.estimate_tokens(self._history, counted=False) >= MIN_WINDOW_TOKENS
        if error.kind == "invalid":
            return is_long or self._last_turn_broke_off
        return error.status == 500 and is_long and self._last_turn_broke_off

    async def _ask(self) -> tuple[Answer, Omissions]:
        """Ask for the next step, without whatever part of the request the provider refuses."""
        mode = await self._surroundings.host().mode()
        may_wait = mode == "supervised" or (mode == "sandboxed" and not self._surroundings.draft)
        omissions, complaint = Omissions(), ""
        while True:
            prompt = Prompt(
                chat=self._surroundings.chat,
                system=self._system,
                messages=await self._builder.build(self._history, omissions),
                tools=self._tools + self._mcp_tools,
                may_wait=may_wait,
            )
            try:
                answer = await self._model.ask(prompt, self._show, self._notice)
                break
            except ModelError as error:
                if error.kind == "refused":
                    self._shown.clear()
                    self._turn.record(self._declined(error.text))
                if error.kind != "invalid":
                    raise
                if self._mcp_tools and _ABOUT_TOOLS.search(error.text):
                    self._mcp_tools = ()
                    self._notice("mcp", f"This turn goes on without the MCP servers' tools. {error.text}")
                elif omissions.widen(self._history, error.text):
                    complaint = error.text
                else:
                    raise
                if self._shown:
                    self._notice("retry", f"{error.text} Trying again with less.")
        if omissions.media:
            self._left_out(list(omissions.media.values()), "The model answered without", complaint)
        return answer, omissions

    def _entry(self, answer: Answer, omissions: Omissions) -> AssistantEntry:
        self._report_usage(answer)
        text = "".join(self._shown)
        if answer.stop == "refused":
            return self._declined(answer.explanation)
        if len(answer.calls) > MAX_CALLS_PER_STEP:
            raise ModelError("fatal", f"It asked for more than {MAX_CALLS_PER_STEP} calls at once.")
        if answer.stop == "cut_off":
            self._notice("cut_off", "The answer was cut off at the model's output limit.")
        elif not answer.calls and not text.strip():
            self._notice("empty", "The model's answer was empty.")
        return AssistantEntry(
            text=text,
            calls=self._calls(answer),
            echo=answer.echo | omissions.marks(),
            used_tokens=answer.input_tokens and answer.input_tokens + answer.output_tokens,
        )

    def _declined(self, explanation: str) -> AssistantEntry:
        said = f"The provider declined to go on. {explanation}".strip()
        self._notice("refused", f"{said}\nThe model will not see your last message again.")
        return AssistantEntry(text="".join(self._shown), echo={DECLINED: True})

    def _calls(self, answer: Answer) -> list[Call]:
        calls = []
        for asked in answer.calls:
            op, call_id = self._turn.new_op(), asked.id
            if not call_id or call_id in self._call_ids:
                call_id = hashlib.sha256(op.encode()).hexdigest()[:9]  # the one form that all servers take
            self._call_ids.add(call_id)
            calls.append(Call(id=call_id, op=op, tool=asked.tool, arguments=asked.arguments))
        return calls

    async def _compact(self, unanswered: list[UserEntry], wish: str, *, goes_on: bool) -> str:
        """For `/compact`. Returns what to tell the person."""
        older = list(self._history)
        self._history += unanswered
        if not older:
            return "There is nothing to summarise yet."
        if written := await self._summarise(older, unanswered, "You asked for it", wish, goes_on=goes_on):
            self._turn.record(written)
            return "The conversation was replaced by a summary."
        return "The conversation is as it was."

    async def _summarise(
        self,
        older: list[Entry],
        unanswered: list[UserEntry],
        why: str,
        wish: str = "",
        *,
        goes_on: bool = True,
    ) -> SummaryEntry | None:
        """Put a summary in the place of this turn's history, unless the model writes no whole one."""
        self._notice("summary", f"{why}, so the conversation is being summarised.")
        window = self._model.settings.context_tokens
        text, self._fitting_chars = await summary.write(older, window, partial(self._ask_for_summary, wish))
        if not text:
            self._summary_failed = True
            self._notice("summary", "The model wrote no whole summary, so the history is kept.")
            return None
        written = summary.with_newest(text, unanswered, goes_on=goes_on)
        self._replace_history(written, unanswered)
        return written

    def _replace_history(self, entry: SummaryEntry, unanswered: list[UserEntry]) -> None:
        self._history = [entry]
        if attachments := [each for message in unanswered for each in message.attachments]:
            self._history.append(UserEntry(text="", attachments=attachments))

    async def _ask_for_summary(self, wish: str, transcript: str) -> str:
        pieces: list[str] = []

        def collect(stream: Stream, text: str) -> None:
            if stream == "text":
                pieces.append(text)

        def notice(kind: str, text: str) -> None:
            pieces.clear()
            self._notice(kind, text)

        system = f"{summary.SYSTEM}\n\nThe person adds: {wish}" if wish else summary.SYSTEM
        prompt = Prompt(chat=self._surroundings.chat, system=system, messages=[UserMessage([transcript])])
        answer = await self._model.ask(prompt, collect, notice)
        self._report_usage(answer)
        return "".join(pieces).strip() if answer.stop == "done" else ""

    def _show(self, stream: Stream, text: str) -> None:
        if stream == "text":
            self._shown.append(text)
        self._turn.stream(stream, text)

    def _notice(self, kind: str, text: str) -> None:
        if kind == "retry":
            self._shown.clear()
        self._turn.report(Notice(op=self._turn.op, kind=kind, text=text))

    def _left_out(self, attachments: list[Attachment], words: str, cause: str = "") -> None:
        text = f"{words} {', '.join(each.name for each in attachments)}. {cause}".strip()
        hashes = [each.sha256 for each in attachments]
        self._turn.report(Notice(op=self._turn.op, kind="attachment", text=text, attachments=hashes))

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


def _asks_to_compact(entry: Entry) -> re.Match[str] | None:
    return _COMPACT.fullmatch(entry.text) if isinstance(entry, UserEntry) else None
