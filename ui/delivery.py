"""Following one message from the queue to the end of the turn that takes it."""

import uuid
from collections.abc import Sequence

import trio

from stagedoor.protocol import events
from stagedoor.protocol.commands.conversation import Attach, InputSend, QueueRemove
from stagedoor.protocol.commands.operations import OpCancel, OpWait
from stagedoor.protocol.shapes import Outcome
from stagedoor.ui.client import Client, RpcError


class Delivery:
    """Call `send`, and give `see` each of the chat's events until it returns the outcome."""

    def __init__(self, client: Client, chat: str, text: str, attachments: Sequence[Attach]) -> None:
        self.id = uuid.uuid4().hex
        self.turn: str | None = None  # once the agent has the message
        self.queued = False
        self._client = client
        self._chat = chat
        # The route is named, so that a text which starts with `$` is never run as a command.
        self._send = InputSend(chat=chat, text=text, route="queue", attachments=[*attachments], id=self.id)
        self._promised_turn = ""
        self._stored = trio.Event()
        self._left_queue = trio.Event()

    async def send(self) -> None:
        self._promised_turn = (await self._client.call(self._send)).op
        self._stored.set()

    def see(self, event: events.Event) -> Outcome | None:
        match event:
            case events.InputDelivered() if any(message.id == self.id for message in event.messages):
                self.turn, self.queued = event.op, False
                self._left_queue.set()
            case events.QueueChanged() if self.turn is None:
                was_queued, self.queued = self.queued, any(message.id == self.id for message in event.queue)
                if was_queued and not self.queued:
                    return Outcome(
                        op=self._promised_turn, status="cancelled", text="The prompt left the queue."
                    )
            case events.OpEnded() if event.op == self.turn:
                return event.outcome
        return None

    async def wait_without_events(self) -> Outcome:
        """For a reader whose events are no longer kept."""
        await self._stored.wait()
        self.turn = self.turn or self._promised_turn
        self._left_queue.set()
        return await self._client.call(OpWait(chat=self._chat, op=self.turn))

    async def cancel(self) -> None:
        """Take the message out of the queue, or else ask its turn to stop."""
        await self._stored.wait()
        try:
            await self._client.call(QueueRemove(chat=self._chat, id=self.id))
        except RpcError as error:
            if error.code != "unknown_entry":
                raise
            await self._left_queue.wait()
            await self._client.call(OpCancel(chat=self._chat, op=self.turn or ""))
