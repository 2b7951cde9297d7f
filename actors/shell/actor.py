"""The shell runner: the one actor that runs commands, for all chats."""

from collections.abc import Callable
from typing import assert_never

import trio

from stagedoor.actors.shell.command import Command
from stagedoor.actors.shell.messages import Finished, Peek, Reserve, Run, ShellMessage, Stop, StopChat
from stagedoor.actors.shell.processes import Processes
from stagedoor.actors.shell.slots import Slots
from stagedoor.protocol.limits import Limits
from stagedoor.runtime.actor import Actor, Mailbox


class ShellRunner(Actor[ShellMessage]):
    """A crash cancels every command's task, and so ends its tree before any reply fails."""

    def __init__(self, mailbox: Mailbox[ShellMessage], limits: Limits, processes: Processes) -> None:
        super().__init__(mailbox)
        self._limits = limits
        self._processes = processes
        self._slots = Slots(limits)
        self._running: dict[str, Command] = {}

    def receive(self, message: ShellMessage) -> None:
        match message:
            case Reserve():
                self._slots.reserve(message)
            case Run():
                self._start(message)
            case Peek(key, reply):
                reply.send(self._running[key].output() if key in self._running else None)
            case Stop(key):
                self._stop_all([key], lambda: None)
            case StopChat(chat, reply):
                self._stop_all(self._slots.keys(chat), lambda: reply.send(None))
            case _:
                assert_never(message)

    def after_batch(self) -> None:
        self._slots.grant()

    async def stop(self) -> None:
        gone = trio.Event()
        self._stop_all(self._slots.keys(), gone.set)
        await gone.wait()

    def _start(self, request: Run) -> None:
        if request.key in self._running:
            request.reply.send(Finished(ending="never_started", error="this command already runs"))
        elif not self._slots.granted(request.key):
            request.reply.send(Finished(ending="never_started"))
        else:
            self._running[request.key] = command = Command(request, self._limits, self._processes)
            self.nursery.start_soon(self._run, command)

    async def _run(self, command: Command) -> None:
        finished = await command.run()
        del self._running[command.request.key]
        self._slots.release(command.request.key)
        command.request.reply.send(finished)
        for callback in command.after_end:
            callback()
        self._slots.grant()

    def _stop_all(self, keys: list[str], when_gone: Callable[[], None]) -> None:
        """A running command keeps its slot until its processes are gone."""
        commands = [self._running[key] for key in keys if key in self._running]
        left = len(commands)

        def count_down() -> None:
            nonlocal left
            left -= 1
            if not left:
                when_gone()

        for key in keys:
            if key not in self._running:
                self._slots.release(key)
        for command in commands:
            command.after_end.append(count_down)
            command.stop()
        if not commands:
            when_gone()
