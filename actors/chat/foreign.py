"""The operations of an agent that has tools of its own."""

from stagedoor.actors.chat.commands import Commands
from stagedoor.actors.chat.queue import Queue
from stagedoor.actors.chat.review import Offers


class ForeignWork:
    def __init__(self, offers: Offers, commands: Commands, queue: Queue) -> None:
        self._offers = offers
        self._commands = commands
        self._queue = queue
