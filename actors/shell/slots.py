"""Who may run a command now."""

from collections import Counter

from stagedoor.actors.shell.messages import Reserve
from stagedoor.protocol.limits import Limits


class Slots:
    """Answers each `Reserve`. Freed slots go round the waiting chats in turn."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._requests: dict[str, Reserve] = {}  # waiting or granted
        self._lines: dict[str, dict[str, Reserve]] = {}  # the chat whose turn is next comes first
        self._commands = 0
        self._jobs: Counter[str] = Counter()

    def reserved(self) -> list[str]:
        return list(self._requests)

    def granted(self, key: str) -> bool:
        request = self._requests.get(key)
        return request is not None and key not in self._lines.get(request.chat, ())

    def reserve(self, request: Reserve) -> None:
        if request.key in self._requests or (request.background and not self._job_fits(request.chat)):
            request.reply.send(False)
            return
        self._requests[request.key] = request
        if request.background:
            self._jobs[request.chat] += 1
            request.reply.send(True)
        else:
            self._lines.setdefault(request.chat, {})[request.key] = request

    def release(self, key: str) -> None:
        """Give up a slot, or a place in line."""
        granted = self.granted(key)
        request = self._requests.pop(key, None)
        if request is None:
            return
        chat = request.chat
        if request.background:
            self._jobs -= Counter([chat])
        elif granted:
            self._commands -= 1
        else:
            del self._lines[chat][key]
            if not self._lines[chat]:
                del self._lines[chat]
            request.reply.send(False)

    def grant(self) -> None:
        """Hand out the free slots."""
        while self._lines and self._commands < self._limits.commands_at_once:
            chat = next(iter(self._lines))
            line = self._lines.pop(chat)
            request = line.pop(next(iter(line)))
            if line:
                self._lines[chat] = line
            self._commands += 1
            request.reply.send(True)

    def _job_fits(self, chat: str) -> bool:
        return self._jobs[chat] < self._limits.jobs_per_chat and self._jobs.total() < self._limits.jobs_total
