"""One life of the server: the production tree, on parts that a schedule can delay, fail and kill."""

import sqlite3
from contextlib import suppress
from functools import partial

import trio

from stagedoor.actors.chat.messages import Caller
from stagedoor.actors.door.connection import serve_connection
from stagedoor.actors.journal.store import Store
from stagedoor.actors.server.config import Config
from stagedoor.actors.server.root import Parts, Root
from stagedoor.protocol.limits import Limits
from tests.simulation.agent import Agents
from tests.simulation.disk import ROOT, PowerCut, WatchedFolder
from tests.simulation.processes import TIMEOUT_SECONDS, Processes, Views
from tests.simulation.record import Injected

# Small, so that short schedules reach them.
LIMITS = Limits(
    pending_per_chat=3,
    pending_total=5,
    workspace_seconds=2,
    workspace_threads=2,
    command_seconds=TIMEOUT_SECONDS,
    commands_at_once=2,
    jobs_per_chat=2,
    queue_entries=4,
    live_chats=4,
    chat_idle_seconds=8,
    outbox_bytes=4000,
    page_items=16,
)
HANG_SECONDS = 5
_CONFIG = Config(limits=LIMITS)


class FailingStore(Store):
    def __init__(self, life):
        super().__init__(life.world.db)
        self.script = []  # for each of the next transactions: None, "error", or what to do once it is stored
        self._known = set()
        self._life = life

    def transact(self, entries, queries):
        record = self._life.record
        cue = self.script.pop(0) if self.script else None
        if cue == "error":
            record.fault("journal error")
            raise sqlite3.OperationalError("database or disk is full")
        results = super().transact(entries, queries)
        for entry in entries:
            self._known.add(entry.chat.id)
            record.committed(entry)
        if cue:
            cue()
            record.reached["kill after a commit"] += self._life.dead and bool(entries)
        return results

    def load_chat(self, chat):
        if chat in self._known and chat in self._life.record.chats and not self._life.record.faults:
            self._life.record.reached["chat back from eviction"] += 1
        return super().load_chat(chat)


class Life:
    def __init__(self, world):
        self.world = world
        self.record, self.rng, self.disk, self.new_id = world.record, world.rng, world.disk, world.new_id
        self.dead = False
        self.ready = False
        self.stopping = False
        self.hang_in = None  # so many pauses of a disk job from now
        self.store = FailingStore(self)
        self.disk.kill = self.kill
        self._scope = trio.CancelScope()
        self._pauses = set()
        self._door = None
        self._sockets = []
        parts = Parts(
            config=_CONFIG,
            store=self.store,
            agents=Agents(self),
            threads=lambda count: partial(self._offload, on_disk=count == LIMITS.workspace_threads),
            now=trio.current_time,
            new_id=self.new_id,
            environment={},
            attachments="/dev/null/attachments",  # cannot exist
            hidden=[],
            **self.surroundings(),
        )
        self.root = Root(parts, None, self._listen)

    def surroundings(self):
        self.views = Views(self)
        folders = [("project", ROOT, WatchedFolder(LIMITS, self.disk, self.record))]
        return {
            "folders": folders,
            "processes": Processes(self),
            "drafts": self.views,
            "displaced": "/dev/null/displaced",
        }

    def leftovers(self):
        return {"views": len(self.views.open_views)}

    async def run(self):
        try:
            with self._scope:
                async with trio.open_nursery() as self._nursery:
                    await self._nursery.start(self.root.run)
                    self.ready = True
                    self.world.server_ready()
        finally:
            self._die()

    def kill(self):
        """As `kill -9`: from this moment nothing reaches the disk, the journal or a client."""
        self.record.fault("server crash")
        self._die()

    def shut_down(self):
        if self.ready and not self.stopping:
            self.stopping = True
            self._nursery.start_soon(self._shut_down)

    def member(self, name):
        return next((each for each in self.members() if each.name == name), None)

    def members(self):
        return self.root.members()

    def crash(self, name, *, in_loop):
        """Raise in a task of the actor, or in a chat's loop, behind the messages that wait."""
        member = self.member(name)
        actor = member or self.root.chats.children.get(name)
        actor = getattr(actor, "actor", actor)
        if not getattr(actor, "nursery", None):
            return
        with suppress(RuntimeError):  # it is between two lives
            if in_loop and hasattr(actor, "_ports"):
                actor._ports.crash(Injected())
            else:
                actor.nursery.start_soon(_raise)
            self.record.fault(f"{name.split()[0] if member else 'chat'} crash")

    def accept(self, name, socket):
        if self.dead or self._door is None:
            return False
        self._sockets.append(socket)
        self._door.start_soon(self._serve, name, socket)
        return True

    async def pause(self, *, shield=False, on_disk=False):
        """Let other tasks run, or some time pass, or neither. Only a kill ends a shielded pause early."""
        luck = self.rng.random()
        seconds = HANG_SECONDS if on_disk and self._hangs() else luck if luck < 0.04 else 0
        if seconds:
            with trio.CancelScope(shield=shield and not self.dead) as scope:
                self._pauses.add(scope)
                try:
                    await trio.sleep(seconds)
                finally:
                    self._pauses.remove(scope)
        elif luck < 0.3:
            await trio.lowlevel.cancel_shielded_checkpoint()

    def _hangs(self):
        hangs = self.hang_in == 0
        self.hang_in = self.hang_in - 1 if self.hang_in else None
        self.record.reached["hang"] += hangs
        return hangs

    async def _offload(self, work, *, abandon=False, on_disk=False):
        await trio.lowlevel.checkpoint()
        await self.pause(shield=not abandon, on_disk=on_disk)
        if not self.dead:
            with suppress(PowerCut):
                result = work()
                await self.pause(shield=not abandon, on_disk=on_disk)
                if not self.dead:
                    return result
        await trio.sleep_forever()

    async def _listen(self):
        async with trio.open_nursery() as self._door:
            try:
                await trio.sleep_forever()
            finally:
                self._door = None

    async def _serve(self, name, socket):
        try:
            await serve_connection(self.root.router, Caller(name), socket)
        finally:
            socket.close()

    async def _shut_down(self):
        await self.root.stop()
        if self.dead:
            return
        self.record.reached["shutdown"] += self.record.rest is None
        self.record.shutdowns.append([op.started for op in self.record.open_ops()])

    def _die(self):
        self.dead, self.ready = True, False
        for socket in self._sockets:
            socket.close()
        for scope in (self._scope, *self._pauses):
            scope.cancel()


async def _raise():
    raise Injected
