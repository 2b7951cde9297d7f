"""One chat, as an editor's session. It shows all that happens there, whoever began it."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
import trio

from stagedoor.protocol import events
from stagedoor.protocol.commands.chats import ChatEvents, Snapshot
from stagedoor.protocol.commands.operations import OpCancel
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.shapes import Outcome, Pending
from stagedoor.ui.acp import content, controls, permissions, questions
from stagedoor.ui.acp.editor import Editor, Json
from stagedoor.ui.acp.prompts import Block, to_message
from stagedoor.ui.acp.updates import Updates, aside, call_update
from stagedoor.ui.client import ChatFeed, Client, ClientError, HistoryGone
from stagedoor.ui.delivery import Delivery
from stagedoor.ui.tasks import open_nursery
from stagedoor.ui.wording import describe_draft, has_work, kind_of, subject

# By the code of a failed turn, or the kind of the notice with which a turn ended.
_STOP_REASONS = {
    "max_tokens": "max_tokens",
    "cut_off": "max_tokens",
    "max_turn_requests": "max_turn_requests",
    "step_limit": "max_turn_requests",
    "too_many_steps": "max_turn_requests",
    "refusal": "refusal",
    "refused": "refusal",
}


@dataclass
class _Prompt:
    delivery: Delivery
    ended: trio.Event = field(default_factory=trio.Event)
    outcome: Outcome | None = None  # none if the session ended first
    cancel_asked: trio.Event = field(default_factory=trio.Event)
    last_notice: str = ""


@dataclass
class _Request:
    """An approval that the editor is asked about."""

    call: str  # the tool call that shows it: its operation, or else one of its own
    asking: trio.CancelScope = field(default_factory=trio.CancelScope)
    shown: bool = False


class Session:
    def __init__(self, client: Client, editor: Editor, feed: ChatFeed, forms: set[str]) -> None:
        info = feed.snapshot.info
        self.chat = info.chat
        self.mode = info.mode
        self.options = feed.snapshot.controls.options if feed.snapshot.controls else []
        self._forms = forms
        self._scope = trio.CancelScope()
        self._replaced = False
        self._client = client
        self._editor = editor
        self._feed = feed
        self._root = next((it.path for it in client.server.workspaces if it.name == info.workspace), "/")
        self._page = f"{client.page_url}#chat={info.chat}"
        self._draft = info.draft
        self._updates = Updates(self._root)
        self._turns = {op.op for op in feed.snapshot.ops if op.tool == "turn"}
        self._prompts: list[_Prompt] = []
        self._inherited: list[_Prompt] = []
        self._requests: dict[str, _Request] = {}

    def config_options(self) -> list[Json]:
        return controls.config_options(self.mode, self.options)

    def take_over(self, earlier: "Session") -> None:
        """The editor opened the chat again. Prompts that it still waits for end here."""
        earlier._scope.cancel()
        self._prompts, self._inherited = earlier._prompts, list(earlier._prompts)
        earlier._replaced = True

    async def replay(self) -> None:
        """Tell what is kept of the chat, up to the snapshot."""
        after, end = 0, self._feed.snapshot.seq
        while after < end and (
            page := (await self._client.call(ChatEvents(chat=self.chat, after=after))).events
        ):
            after = page[-1]["seq"]
            for stored in page:
                # A command's output is in its outcome, and an event of a newer server is passed over.
                if stored["seq"] <= end and stored.get("stream") not in ("stdout", "stderr"):
                    with suppress(msgspec.ValidationError):
                        await self.show(*self._updates.tell(msgspec.convert(stored, events.Event)))
        await self._show_draft()

    async def follow(self) -> None:
        """Until the chat is deleted, or the session is closed or taken over."""
        try:
            with self._scope:
                async with open_nursery() as self._nursery:
                    self._ask_for_outcomes(self._inherited)
                    await self._join(self._feed.snapshot)
                    async for event in self._feed:
                        await (
                            self._skip_to(event.snapshot)
                            if isinstance(event, HistoryGone)
                            else self._see(event)
                        )
                    self._nursery.cancel_scope.cancel()
        finally:
            for prompt in [] if self._replaced else self._prompts:
                prompt.ended.set()

    async def prompt(self, blocks: list[Block]) -> str:
        """Returns the stop reason, once all that the turn did is shown."""
        prompt = _Prompt(Delivery(self._client, self.chat, *to_message(blocks, self._root)))
        self._prompts.append(prompt)
        self._updates.typed_here.add(prompt.delivery.id)
        try:
            await prompt.delivery.send()
            async with open_nursery() as nursery:
                nursery.start_soon(_cancel_when_asked, prompt)
                await prompt.ended.wait()
                nursery.cancel_scope.cancel()
        finally:
            self._prompts.remove(prompt)
        return _stop_reason(prompt)

    async def cancel(self) -> None:
        """The editor's own prompts, or else a turn that began elsewhere. Jobs go on."""
        for prompt in self._prompts:
            prompt.cancel_asked.set()
        for turn in [] if self._prompts else list(self._turns):
            await self._client.call(OpCancel(chat=self.chat, op=turn))

    async def close(self) -> None:
        """Cancel what the editor began, and stop following."""
        for prompt in list(self._prompts):
            prompt.cancel_asked.set()
        for prompt in list(self._prompts):
            await prompt.ended.wait()
        self._scope.cancel()

    async def show(self, *updates: Json) -> None:
        for update in updates:
            params = {"sessionId": self.chat, "update": update}
            await self._editor.send({"method": "session/update", "params": params})

    async def _see(self, event: events.Event) -> None:
        await self.show(*self._updates.tell(event))
        match event:
            case events.PendingAdded():
                self._request(event.pending)
            case events.PendingResolved():
                await self._withdraw(event.id, event.resolution)
            case events.ChatChanged() if event.mode != self.mode:
                self.mode = event.mode
                await self._show_options()
            case events.OptionsChanged():
                self.options = event.options
                await self._show_options()
            case events.CommandsChanged():
                await self.show(controls.commands_update(event.commands))
            case events.DraftChanged():
                self._draft = event.draft
            case events.OpStarted(tool="turn"):
                self._turns.add(event.op)
            case events.OpEnded() if event.op in self._turns:
                self._turns.remove(event.op)
                await self._show_draft()
        for prompt in list(self._prompts):
            await self._advance(prompt, event)

    async def _advance(self, prompt: _Prompt, event: events.Event) -> None:
        was_queued = prompt.delivery.queued
        if outcome := prompt.delivery.see(event):
            prompt.outcome = outcome
            prompt.ended.set()
        elif isinstance(event, events.QueueChanged) and prompt.delivery.queued:
            if event.paused:
                await self.show(aside(f"The chat's queue is paused. [Resume it on the page]({self._page})"))
            elif not was_queued:
                await self.show(aside("This waits behind the chat's running turn."))
        elif isinstance(event, events.Notice) and event.kind in _STOP_REASONS:
            prompt.last_notice = event.kind
        elif isinstance(event, events.Output) and event.op == prompt.delivery.turn:
            prompt.last_notice = ""

    async def _join(self, snapshot: Snapshot) -> None:
        if snapshot.controls and snapshot.controls.commands:
            await self.show(controls.commands_update(snapshot.controls.commands))
        await self.show(*self._updates.join(snapshot.ops))
        for pending in snapshot.pending:
            self._request(pending)

    async def _skip_to(self, snapshot: Snapshot) -> None:
        await self.show(aside("Some of the chat's events are no longer kept."))
        self._turns = {op.op for op in snapshot.ops if op.tool == "turn"}
        for id in self._requests.keys() - {pending.id for pending in snapshot.pending}:
            await self._withdraw(id, "withdrawn")
        await self._join(snapshot)
        self._ask_for_outcomes(self._prompts)

    def _ask_for_outcomes(self, prompts: list[_Prompt]) -> None:
        """For prompts whose events this session may have missed."""

        async def ask_for_outcome(prompt: _Prompt) -> None:
            with suppress(RpcError):
                prompt.outcome = await prompt.delivery.wait_without_events()
            prompt.ended.set()

        for prompt in prompts:
            self._nursery.start_soon(ask_for_outcome, prompt)

    async def _show_options(self) -> None:
        if self.options:
            await self.show({"sessionUpdate": "config_option_update", "configOptions": self.config_options()})

    async def _show_draft(self) -> None:
        if has_work(self._draft):
            await self.show(aside(f"The draft has {describe_draft(self._draft)}. [Review it]({self._page})"))

    def _request(self, pending: Pending) -> None:
        if pending.id in self._requests or pending.moved_to:  # the other half of a move answers for both
            return
        call = self._updates.calls.get(pending.op) if pending.chat == self.chat else None
        taken = any(request.call == pending.op for request in self._requests.values())
        fits = (
            call
            and not taken
            and (kind_of(pending) in ("command", "question", "plan") or call.kind in ("edit", "delete"))
        )
        request = self._requests[pending.id] = _Request(pending.op if fits else pending.id)
        self._nursery.start_soon(self._ask, pending, request)

    async def _ask(self, pending: Pending, request: _Request) -> None:
        resolve = None
        try:
            with request.asking:
                fields = await permissions.describe(self._client, pending, self._root, self._page)
                update = call_update(request.call, **fields)
                await self.show(
                    update | {"sessionUpdate": "tool_call"} if request.call == pending.id else update
                )
                request.shown = True
                if call := self._updates.calls.get(request.call):
                    call.diff_shown = pending.path is not None and not pending.binary

                async def ask(options: list[Json]) -> Any:
                    call = {"toolCallId": request.call, **fields}
                    params = {"sessionId": self.chat, "toolCall": call, "options": options}
                    return await self._editor.ask("session/request_permission", params)

                if (question := pending.question) is None:
                    resolve = await permissions.choose(pending, ask)
                elif (form := questions.elicitation(pending, question))["mode"] in self._forms:
                    form |= {"sessionId": self.chat, "toolCallId": request.call}
                    resolve = questions.elicited(pending, await self._editor.ask("elicitation/create", form))
                else:
                    resolve = await questions.choose(pending, question, ask)
            if resolve and (answer := await self._client.call(resolve)).result in ("conflict", "failed"):
                raise RpcError(answer.result, f"{answer.result}: {answer.text}")
        except (RpcError, ClientError) as error:
            if getattr(error, "code", "") not in ("unknown_pending", "unknown_chat"):
                await self.show(aside(content.escaped(f"{subject(pending)}: {error}")))

    async def _withdraw(self, id: str, resolution: str) -> None:
        if request := self._requests.pop(id, None):
            request.asking.cancel()
            accepted = resolution in ("accepted", "merged")
            if request.shown and request.call == id:
                await self.show(call_update(id, status="completed" if accepted else "failed"))
            elif request.shown and accepted:
                await self.show(call_update(request.call, status="in_progress"))


async def _cancel_when_asked(prompt: _Prompt) -> None:
    await prompt.cancel_asked.wait()
    with suppress(RpcError, ClientError):  # the outcome tells what became of it
        await prompt.delivery.cancel()


def _stop_reason(prompt: _Prompt) -> str:
    """How the turn really ended: one that finished before a cancel reached it was not cancelled."""
    outcome = prompt.outcome
    if outcome is None:
        raise RpcError("unknown_chat", "the chat was deleted")
    if outcome.status == "ok":
        return _STOP_REASONS.get(prompt.last_notice, "end_turn")
    if outcome.status == "cancelled":
        return "cancelled"
    if outcome.code in _STOP_REASONS:
        return _STOP_REASONS[outcome.code]
    raise RpcError(outcome.code or outcome.status, outcome.text)
