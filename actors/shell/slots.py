"""Who may run a command now."""

from collections import Counter

from msgspec import structs

from stagedoor.actors.shell.messages import Reserve
from stagedoor.protocol.limits import Limits
from stagedoor.runtime.quota import Quota


class Slots:
    """Answers each `Reserve`. Freed slots go round the waiting chats in turn."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._requests: dict[str, Reserve] = {}  # waiting or granted
        self._lines: dict[str, dict[str, Reserve]] = {}  # the chat whose turn is next comes first
        self._jobs_of: Counter[str] = Counter()
        self.commands = Quota(limits.commands_at_once)
        self.jobs = Quota(limits.jobs_total)

    def reserved(self) -> list[str]:
        return list(self._requests)

    def granted(self, key: str) -> bool:
        request = self._requests.get(key)
        return request is not None and key not in self._lines.get(request.chat, ())

    def reserve(self, request: Reserve) -> None:
        if request.key in self._requests or (request.background and not self._job_fits(request)):
            request.reply.send(False)
            return
        self._requests[request.key] = request
        if request.background:
            self._jobs_of[request.chat] += 1
            self.jobs.add(request.taker, 1)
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
            self._jobs_of -= Counter([chat])
            self.jobs.add(request.taker, -1)
        elif granted:
            self.commands.add(request.taker, -1)
        else:
            del self._lines[chat][key]
            if not self._lines[chat]:
                del self._lines[chat]
            request.reply.send(False)

    def step_aside(self, key: str) -> None:
        """A running command that waits for a person takes a job's slot for its own, if it may have one."""
        request = self._requests[key]
        if not request.background and self._job_fits(request):
            self.release(key)
            self.reserve(structs.replace(request, background=True))

    def grant(self) -> None:
        """Hand out the free slots."""
        while self.commands.has_room() and (request := self._next_in_turn()):
            line = self._lines.pop(request.chat)
            del line[request.key]
            if line:
                self._lines[request.chat] = line
            self.commands.add(request.taker, 1)
            request.reply.send(True)

    def _next_in_turn(self) -> Reserve | None:
        firsts = (next(iter(line.values())) for line in self._lines.values())
        return next((request for request in firsts if self.commands.admits(request.taker)), None)

    def _job_fits(self, request: Reserve) -> bool:
        return self._jobs_of[request.chat] < self._limits.jobs_per_chat and self.jobs.admits(request.taker)
