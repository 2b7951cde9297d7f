"""The shell runner: the one actor that runs commands, for all chats."""

from typing import assert_never

import trio

from stagedoor.actors.shell.command import Command
from stagedoor.actors.shell.messages import Finished, Listening, Pause, Peek, Reserve, Run, ShellMessage, Stop
from stagedoor.actors.shell.slots import Slots
from stagedoor.protocol.limits import Limits
from stagedoor.runtime.actor import Actor, Mailbox
from stagedoor.runtime.sandbox.processes import Processes


class ShellRunner(Actor[ShellMessage]):
    """A crash cancels every command's task, and so ends its tree before any reply fails."""

    def __init__(self, mailbox: Mailbox[ShellMessage], limits: Limits, processes: Processes) -> None:
        super().__init__(mailbox)
        self._limits = limits
        self._processes = processes
        self.slots = Slots(limits)
        self._running: dict[str, Command] = {}
        self._emptied: trio.Event | None = None

    def receive(self, message: ShellMessage) -> None:
        match message:
            case Reserve():
                self.slots.reserve(message)
            case Run():
                self._start(message)
            case Peek(key, reply):
                reply.send(self._running[key].output() if key in self._running else None)
            case Listening():
                self.nursery.start_soon(self._tell_ports, message)
            case Pause(key, paused):
                if key in self._running:
                    self._running[key].pause(paused)
                    if paused:
                        self.slots.step_aside(key)
            case Stop(key):
                self._stop(key)
            case _:
                assert_never(message)

    def after_batch(self) -> None:
        self.slots.grant()

    async def stop(self) -> None:
        for key in self.slots.reserved():
            self._stop(key)
        if self._running:
            self._emptied = trio.Event()
            await self._emptied.wait()

    def _start(self, request: Run) -> None:
        if request.key in self._running:
            request.reply.send(Finished(ending="never_started", error="this command already runs"))
        elif not self.slots.granted(request.key):
            request.reply.send(Finished(ending="never_started"))
        else:
            self._running[request.key] = command = Command(request, self._limits, self._processes)
            self.nursery.start_soon(self._run, command)

    async def _run(self, command: Command) -> None:
        finished = await command.run()
        del self._running[command.request.key]
        self.slots.release(command.request.key)
        command.request.reply.send(finished)
        if self._emptied and not self._running:
            self._emptied.set()
        self.slots.grant()

    async def _tell_ports(self, question: Listening) -> None:
        command = self._running.get(question.key)
        question.reply.send(await command.listening() if command else {})

    def _stop(self, key: str) -> None:
        """A running command keeps its slot until its processes are gone."""
        if key in self._running:
            self._running[key].stop()
        else:
            self.slots.release(key)
