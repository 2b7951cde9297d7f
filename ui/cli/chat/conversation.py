"""Joins the screen to one chat: events in, typed lines out."""

import signal
from collections import deque
from contextlib import suppress

import msgspec
import trio

from stagedoor.protocol import events
from stagedoor.protocol.commands.chats import ChatEvents, Snapshot
from stagedoor.protocol.commands.conversation import AgentControls, InputParse, Parsed
from stagedoor.protocol.commands.operations import OpCancel
from stagedoor.protocol.shapes import OpenOp
from stagedoor.ui.cli.chat import slash
from stagedoor.ui.cli.chat.actions import Actions, Typed
from stagedoor.ui.cli.chat.screen import Screen
from stagedoor.ui.cli.chat.state import ChatState
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.printing import Line, block, plain, width
from stagedoor.ui.cli.protection import protection_lines
from stagedoor.ui.cli.transcript import Transcript
from stagedoor.ui.client import ChatFeed, Client, ClientError, HistoryGone, RpcError
from stagedoor.ui.tasks import open_nursery
from stagedoor.ui.wording import counted, decisions, has_work

RECAP_EVENTS = 300
UNSENT_LINES = 100
STREAMING_ROWS = 6
PREVIEW_SECONDS = 0.15
LEAVE_SECONDS = 2

_ROUTE_HINTS = {
    "steer": "Enter steers the turn at its next step",
    "coalesce": "Enter steers the turn at its next step",
    "queue": "Enter queues this for after the turn",
    "interrupt": "Enter interrupts the turn",
}


class Conversation:
    def __init__(self, client: Client, feed: ChatFeed) -> None:
        self.deleted = False
        self._client = client
        self._feed = feed
        self._chat = feed.snapshot.info.chat
        self._state = ChatState(feed.snapshot)
        completer = slash.SlashCompleter(
            lambda: self._state.agent_commands, lambda: self._state.controls.options
        )
        self._screen = Screen(self, completer)
        self._actions = Actions(client, self._state, self._screen)
        self._transcript = Transcript(lambda: self._screen.columns - 1, "/show")
        self._unsent: deque[Typed] = deque()
        self._worker = trio.StrictFIFOLock()
        self._offered: Typed | None = None
        self._preview: Parsed | None = None
        self._previewing = trio.CancelScope()
        self._hint = ""

    async def run(self) -> None:
        await self._recap(self._feed.snapshot)
        async with open_nursery() as self._nursery:
            self._nursery.start_soon(self._listen)
            if self._feed.snapshot.controls is None:
                self._nursery.start_soon(self._start_agent)
            self._nursery.start_soon(self._leave_on_signal)
            await self._screen.run()
            self._nursery.cancel_scope.cancel()

    def unsent(self) -> list[str]:
        return [
            text for text in (*(typed.text for typed in self._unsent), self._screen.typing) if text.strip()
        ]

    def above(self) -> list[Line]:
        columns = self._screen.columns
        if self._screen.in_dialogue:
            rows, (style, activity) = [], ("yellow", "Reviewing · ? explains the keys · Esc goes back")
        else:
            streaming = self._transcript.unfinished()[-STREAMING_ROWS:]
            rows = [[(style, _end_of(text, columns)) for style, text in line] for line in streaming]
            rows += self._state.queue_rows(columns) + self._state.offer_rows()
            rows += [plain(f"+ {file.name or file.path}", "cyan") for file in self._actions.attachments]
            style, activity = self._state.activity()
        if not self._client.connected:
            waiting = f" · {counted(len(self._unsent), 'line')} to send" if self._unsent else ""
            style, activity = "bold red", f"Offline, reconnecting…{waiting}"
        rule = "─" * max(0, columns - width(activity) - 5)
        return [*rows, [("dim", "── "), (style, activity), ("dim", f" {rule}")]]

    def below(self) -> list[Line]:
        hint = "" if self._screen.in_dialogue else self._hint or self._typing_hint()
        return [plain(hint, "cyan") if hint else self._state.footer()]

    def typing_changed(self, text: str) -> None:
        self._previewing.cancel()
        self._hint = ""
        if not text:
            self._offered = self._preview = self._actions.editing = None
            return
        self._offered = self._offered or self._on_offer()
        self._previewing = trio.CancelScope()
        with suppress(RuntimeError):  # a last key, after the nursery has closed
            self._nursery.start_soon(self._preview_route, text, self._previewing)

    def submit(self, text: str) -> bool:
        command = None if self._actions.editing else slash.parse(text)
        if command and command[0] == "quit":
            self.leave()
        elif not self._actions.editing and slash.is_slip(text, self._state.agent_commands):
            return False
        elif len(self._unsent) >= UNSENT_LINES:
            self._hint = f"{UNSENT_LINES} lines wait to be sent already"
            return False
        elif text.strip() or self._actions.attachments:
            # Up and Enter must never repeat an answer.
            if text.strip() and not (command and command[0] in slash.ANSWERS):
                self._screen.remember(text)
            offered = self._offered or self._on_offer()
            self._enqueue(Typed(text, offered.pending, offered.queue, self._actions.editing))
        return True

    def cancel(self) -> None:
        if self._actions.editing:
            self._screen.set_typing("")
        elif self._state.working:
            for op in self._state.foreground():
                op.cancel_requested = True
                self._nursery.start_soon(self._cancel, op)
        else:
            self._hint = "Nothing is running. Ctrl-D leaves."

    def review(self) -> None:
        if not self._state.pending and not has_work(self._state.info.draft):
            self._hint = "Nothing waits."
        elif all(typed.text != "/review" for typed in self._unsent):
            self._enqueue(Typed("/review", [], []))

    def leave(self) -> None:
        self._nursery.start_soon(self._leave)

    def _on_offer(self) -> Typed:
        return Typed("", decisions(self._state.pending.values()), self._state.queue)

    def _typing_hint(self) -> str:
        typing = self._screen.typing
        if self._actions.editing:
            return "Enter replaces the queued message · Esc leaves it as it is"
        if hint := slash.hint(typing, self._state.agent_commands):
            return hint
        if self._preview is None:
            return ""
        route = self._preview.route
        if route == "shell":
            place = "in the draft" if self._state.info.draft else "on the real folder"
            return f"Enter runs this command, unasked, {place}"
        hints = [_ROUTE_HINTS[route]] if self._state.working else []
        hints += [f"attaches {file.name}" for file in self._preview.attachments if not file.dropped]
        return " · ".join(hints)

    def _enqueue(self, typed: Typed) -> None:
        self._unsent.append(typed)
        self._nursery.start_soon(self._perform_oldest)

    async def _perform_oldest(self) -> None:
        async with self._worker:
            typed = self._unsent[0]
            try:
                await self._actions.perform(typed)
            except (Failure, RpcError, ClientError) as error:
                self._complain(error)
                if not self._screen.typing and (typed.replaces or not slash.parse(typed.text)):
                    self._screen.set_typing(typed.text)
            self._unsent.popleft()
            self._screen.say([])

    async def _cancel(self, op: OpenOp) -> None:
        try:
            await self._client.call(OpCancel(chat=self._chat, op=op.op))
        except (RpcError, ClientError) as error:
            op.cancel_requested = False
            self._complain(error)

    async def _start_agent(self) -> None:
        """It tells its commands only once it runs. If it cannot, the first turn says why."""
        with suppress(RpcError, ClientError):
            await self._client.call(AgentControls(chat=self._chat))

    async def _leave(self) -> None:
        with trio.move_on_after(LEAVE_SECONDS):
            while self._unsent:
                async with self._worker:
                    pass
        self._nursery.cancel_scope.cancel()

    async def _leave_on_signal(self) -> None:
        """Dying on the spot would leave the terminal raw."""
        with trio.open_signal_receiver(signal.SIGTERM) as signals:
            await anext(signals)
        self._nursery.cancel_scope.cancel()

    async def _preview_route(self, text: str, scope: trio.CancelScope) -> None:
        with scope, suppress(RpcError, ClientError):
            await trio.sleep(PREVIEW_SECONDS)
            self._preview = await self._client.call(InputParse(chat=self._chat, text=text))
            self._screen.say([])

    async def _listen(self) -> None:
        async for event in self._feed:
            if isinstance(event, HistoryGone):
                self._state.reset(event.snapshot)
                lines = [plain("Some events are no longer kept.", "yellow"), *self._offers(event.snapshot)]
            else:
                self._state.apply(event)
                lines = self._transcript.tell(event)
            await self._screen.narrate(lines)
        self.deleted = True
        self._nursery.cancel_scope.cancel()

    async def _recap(self, snapshot: Snapshot) -> None:
        info = snapshot.info
        lines = [[("bold", info.title or "New chat"), ("dim", f" · {info.workspace} · {info.chat}")]]
        lines += protection_lines(snapshot.protection, snapshot.path_guard, self._screen.columns)
        page = await self._client.call(
            ChatEvents(chat=self._chat, before=snapshot.seq + 1, limit=RECAP_EVENTS)
        )
        if page.more:
            lines.append(plain(f"… earlier: stagedoor log {info.chat}", "dim"))
        first = page.events[0]["seq"] if page.events else snapshot.seq + 1
        # The snapshot has the whole answer of a turn that began before the recap does.
        long_turns = {op.op: op.text for op in snapshot.ops if op.text and op.seq < first}
        self._transcript.know(snapshot.ops, snapshot.pending)
        for stored in page.events:
            with suppress(msgspec.ValidationError):
                match event := msgspec.convert(stored, events.Event):
                    case events.PendingAdded() if event.pending.id in self._state.pending:
                        continue
                    case events.Output() if event.op in long_turns:
                        continue
                    case events.Usage():
                        self._state.usage = event
                lines += self._transcript.tell(event)
        for op, text in long_turns.items():
            lines += self._transcript.tell(events.Output(op=op, stream="text", text=text))
        self._screen.say(lines + self._offers(snapshot))

    def _offers(self, snapshot: Snapshot) -> list[Line]:
        lines = self._transcript.finish() if snapshot.pending else []
        return lines + [line for pending in snapshot.pending for line in self._transcript.offer(pending)]

    def _complain(self, error: Exception) -> None:
        self._screen.say(block(str(error), "red", first="! "))


def _end_of(text: str, columns: int) -> str:
    """As much as fits in one row."""
    end = text[-columns:]
    while (excess := width(end) - columns) > 0:
        end = end[max(1, excess // 10) :]
    return end
