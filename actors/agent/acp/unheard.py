"""What an agent has yet to hear in a turn: people's messages, and news of what they decided."""

import trio
from msgspec import structs

from stagedoor.actors.agent.acp.blocks import BlockMaker
from stagedoor.actors.agent.acp.session import Blocks, Session
from stagedoor.actors.agent.history import UserEntry
from stagedoor.actors.agent.interface import Turn
from stagedoor.protocol.text import shorten

_NEWS_CHARS = 32_000
_NEWS_ITEMS = 200


class Unheard:
    def __init__(self, session: Session, turn: Turn, blocks: BlockMaker, patience_seconds: float) -> None:
        self.urgent = False  # it calls for a prompt of its own
        self.steering = False  # a prompt runs that may be steered
        self._session = session
        self._turn = turn
        self._blocks = blocks
        self._patience_seconds = patience_seconds
        self._news: list[UserEntry] = []
        self._messages: list[UserEntry] = []
        self._sending = trio.StrictFIFOLock()
        self._listening = trio.CancelScope()

    def add_news(self, text: str, *, urgent: bool = False) -> None:
        self._news = [*self._news[1 - _NEWS_ITEMS :], UserEntry(text=f"[{shorten(text, _NEWS_CHARS)}]")]
        self.urgent |= urgent

    def add_once(self, text: str) -> None:
        """News that holds for all of a session."""
        if text not in self._session.told:
            self._session.told.add(text)
            self.add_news(text)

    def add_messages(self, entries: list[UserEntry]) -> None:
        self._messages += entries
        self.urgent |= bool(entries)

    def take(self) -> list[UserEntry]:
        entries, self._news, self._messages, self.urgent = self._news + self._messages, [], [], False
        return entries

    async def take_prompt(self) -> Blocks:
        """An agent knows a slash command only if it is all of a prompt, so the rest waits for the next."""
        if any(entry.text.lstrip().startswith("/") for entry in self._messages):
            await self._session.options.commands_told()
        position = self._first_command()
        if position is None:
            return await self._as_message(self.take())
        said, (command, *later) = self._messages[:position], self._messages[position:]
        if all(entry.is_news for entry in said):
            self._messages, self.urgent = said + later, bool(later)
            return await self._blocks.make([structs.replace(command, text=command.text.strip())])
        entries, self._news, self._messages = self._news + said, [], [command, *later]
        return await self._as_message(entries)

    async def deliver(self) -> None:
        """Steer the running prompt, if the agent allows it. What it does not take stays for the next."""
        async with self._sending:
            news, messages, urgent = self._news, self._messages, self.urgent
            if not self.steering or not (news or messages) or self._first_command() is not None:
                return
            blocks = await self._as_message(self.take())
            taken = False
            with trio.move_on_after(self._patience_seconds):
                taken = self.steering and await self._session.steer(blocks)
            if not taken:
                self._news, self._messages = news + self._news, messages + self._messages
                self.urgent |= urgent

    async def catch_up(self) -> None:
        """As `deliver`, with what has happened in the chat meanwhile, such as a review of its draft."""
        if self.steering:
            self.add_messages(await self._turn.take_input())
        await self.deliver()

    async def forward_steers(self) -> None:
        """Until `stop_steering`. A message that was taken from the queue is never dropped on the way."""
        while self.steering:
            with trio.CancelScope() as self._listening:
                await self._turn.input_waits()
            await self.catch_up()

    def stop_steering(self) -> None:
        self.steering = False
        self._listening.cancel()

    async def _as_message(self, entries: list[UserEntry]) -> Blocks:
        """Some agents drop what starts like a command and is none, such as `/tmp is full`."""
        if self._session.options.commands:
            entries = [
                structs.replace(entry, text=f"[This is no slash command:]\n{entry.text}")
                if entry.text.lstrip().startswith("/")
                else entry
                for entry in entries
            ]
        return await self._blocks.make(entries)

    def _first_command(self) -> int | None:
        names = {f"/{command.name}" for command in self._session.options.commands}
        words = (next(iter(entry.text.split(maxsplit=1)), "") for entry in self._messages)
        return next((position for position, word in enumerate(words) if word in names), None)
