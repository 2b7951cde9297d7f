"""Putting a chat back to just before one of its turns."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import trio
from msgspec import Struct

from stagedoor.actors.chat.conversation.history import TurnMark, cut_history, load_marks, mark_of
from stagedoor.actors.chat.conversation.queue import Queue
from stagedoor.actors.chat.conversation.turns import Turns
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.step import Ledger
from stagedoor.actors.draft import checkpoints
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.protocol.commands.base import Done
from stagedoor.protocol.commands.drafts import ChatRewind
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.events import Rewound
from stagedoor.runtime.reply import Reply

_ONLY_FILES = "The user put your draft back to how it was before some of your work. Read files again."
_ONLY_CONVERSATION = (
    "The user removed later turns from this conversation. The files still have what those changed."
)


class Rewind(Struct, frozen=True, kw_only=True):
    """One call of `chat.rewind`. Nothing else starts in the chat meanwhile."""

    ledger: Ledger
    ports: Ports
    queue: Queue
    turns: Turns
    deciding: trio.StrictFIFOLock
    forget_reads: Callable[[], None]
    command: ChatRewind
    by: str

    def start(self, reply: Reply[Done]) -> None:
        ledger = self.ledger
        ledger.check_owns_draft()
        ledger.check_room(self.ports.services, urgent=True)
        if ledger.at_work:
            raise RpcError("chat_busy", "the chat is at work; stop it first")
        if self.command.only == "files" and not ledger.row.draft:
            raise RpcError("draft_failed", "this chat's changes land step by step; undo those instead")
        ledger.is_rewinding = True
        self.ports.answer(reply, self._run)

    @property
    def _of_files(self) -> bool:
        return self.command.only != "conversation" and self.ledger.row.draft is not None

    @property
    def _of_conversation(self) -> bool:
        return self.command.only != "files"

    async def _run(self) -> Done:
        ports, chat, turn = self.ports, self.ledger.row.id, self.command.op
        try:
            marks: dict[str, TurnMark] = await ports.ask(
                lambda reply: ports.serve(reply, lambda store: load_marks(store, chat))
            )
            mark = mark_of(marks, turn)
            if self._of_conversation:
                await self.turns.stop_agent()
            async with self.deciding:
                if self._of_files:
                    await ports.in_draft(lambda draft: checkpoints.rewind(draft, turn))
                await ports.ask(partial(self._record, marks, mark))
                # Last, so that a rewind which a crash cuts short can be done again.
                if self._of_conversation and self.ledger.row.draft:
                    with suppress(Refusal):
                        await ports.in_draft(lambda draft: checkpoints.forget_from(draft, turn))
        finally:
            ports.resume(self._go_on)
        return Done()

    def _record(self, marks: dict[str, TurnMark], mark: TurnMark, reply: Reply[None]) -> None:
        ledger, files, conversation = self.ledger, self._of_files, self._of_conversation
        if conversation:
            cut_history(ledger, marks, mark)
            ledger.row.last_turn_failed = ledger.row.cut_off = False
            self.queue.take_news()
        self.forget_reads()
        if files != conversation:
            self.queue.tell_agent(_ONLY_FILES if files else _ONLY_CONVERSATION)
        ledger.emit(Rewound(op=self.command.op, files=files, conversation=conversation, by=self.by))
        ledger.send(reply, None)

    def _go_on(self) -> None:
        self.ledger.is_rewinding = False
        self.turns.advance()
