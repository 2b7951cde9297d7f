"""Processes and views in memory. A command's text is its script: `run NAME SECONDS FILES`."""

from contextlib import asynccontextmanager

import trio

from stagedoor.actors.change import Change, Content
from stagedoor.actors.draft.interface import Collected
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.protocol.shapes import Protection
from stagedoor.runtime.sandbox.processes import Exit
from tests.simulation.disk import PATHS, ROOT, fresh_text, with_line

TIMEOUT_SECONDS = 3
_SECONDS = (0, 0.01, 0.1, 1, TIMEOUT_SECONDS, 20)
_FILES = (0, 1, 2, 5)  # the last is more than a chat may hold


def command_text(name, how):
    return f"run {name} {_SECONDS[how % len(_SECONDS)]} {_FILES[how // len(_SECONDS) % len(_FILES)]}"


class Process:
    stdin = None

    def __init__(self, command, tick, dying_seconds):
        self.command = command
        self.started_tick = tick
        self.started_at = trio.current_time()
        self.stopped_at = None
        self.gone_tick = None
        self.stdout, self.stderr = _output(b"output\n"), _output()
        self.dying_seconds = dying_seconds
        self._life = trio.CancelScope()
        self._exits_at = self.started_at + float(command.split()[2])

    def stop(self):
        if self.stopped_at is None and trio.current_time() < self._exits_at:
            self.stopped_at = trio.current_time()
            self._life.cancel()

    async def wait(self):
        with self._life:
            await trio.sleep_until(self._exits_at)
        if self.stopped_at is None:
            return Exit(code=0)
        await trio.sleep_until(self.stopped_at + self.dying_seconds)
        return Exit(signal=15, stopped=True)


def _output(*chunks):
    send, receive = trio.open_memory_channel(len(chunks))
    with send:
        for chunk in chunks:
            send.send_nowait(chunk)
    return receive


class Processes:
    def __init__(self, life):
        self._life = life

    @asynccontextmanager
    async def spawn(self, launch, *, stdin=False):
        life, record = self._life, self._life.record
        await life.pause()
        await trio.lowlevel.checkpoint_if_cancelled()
        process = Process(launch.argv[-1], record.tick(), life.rng.choice((0, 0.01, 1)))
        record.processes.append(process)
        if "VIEW" in launch.env and (view := life.views.open_views.get(launch.env["VIEW"])):
            view.run(process.command)
        try:
            yield process
        finally:
            if not life.dead:
                process.stop()
                with trio.CancelScope(shield=True):
                    if process.stopped_at is not None:
                        await trio.sleep_until(process.stopped_at + process.dying_seconds)
            process.gone_tick = record.tick()


class View:
    root = ROOT

    def __init__(self, life, name):
        self._life = life
        self._name = name
        self._changes = {}

    async def launch(self, launch):
        return type(launch)(launch.argv, launch.cwd, {"VIEW": self._name})

    def run(self, command):
        _, name, _, files = command.split()
        for number, path in enumerate((*PATHS, f"{name}-1", f"{name}-2")[: int(files)]):
            old, line = self._life.disk.text(path), f"agent {name} {number}"
            new = fresh_text(number, line) if old is None else with_line(old, number, line)
            before = None if old is None else Content(old.encode())
            self._changes[path] = Change(path, before, Content(new.encode()))

    def limit(self, stop):
        pass

    async def check_room(self):
        pass

    async def collect(self):
        await self._life.pause()
        return Collected(list(self._changes))

    async def change(self, path):
        await self._life.pause()
        return self._changes[path]

    async def close(self):
        with trio.CancelScope(shield=True):
            await self._life.pause()
        del self._life.views.open_views[self._name]


class Views:
    protection = Protection(kind="overlay", confined=True, summary="simulated")

    def __init__(self, life):
        self.open_views = {}
        self._life = life

    def exists(self, chat):
        return False

    async def open(self, key, role, access):
        await self._life.pause()
        if self._life.rng.random() < 0.03:
            raise Refusal("no_view", "No view could be made.")
        name = self._life.new_id()
        view = self.open_views[name] = View(self._life, name)
        return view

    async def forget(self, chat):
        await self._life.pause()
