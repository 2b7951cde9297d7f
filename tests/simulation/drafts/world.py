"""A run in which every chat is a draft: the production tree and drafts, with copy views."""

import os
import tempfile
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import trio

from stagedoor.actors.draft.settings import Settings
from stagedoor.actors.draft.views import StoredDrafts
from stagedoor.actors.draft.watching import Watchers
from stagedoor.actors.workspace.folder import Folder
from stagedoor.protocol.shapes import Protection
from tests.simulation.disk import PATHS, PowerCut
from tests.simulation.drafts.checkers import CHECKERS
from tests.simulation.drafts.project import Faults, Project, add_line
from tests.simulation.drafts.reviewer import Reviewer
from tests.simulation.drafts.steps import DraftSteps
from tests.simulation.processes import Processes
from tests.simulation.record import Injected
from tests.simulation.server import LIMITS, Life
from tests.simulation.world import World, simulate


def simulate_drafts(schedule):
    with tempfile.TemporaryDirectory(prefix="stagedoor-") as folder:
        world = DraftWorld(schedule.seed, Path(folder).resolve())
        # Unwatched, drafts look at the real folder by the virtual clock.
        with world.disk.installed(), patch.object(Watchers, "listen", return_value=False):
            return simulate(schedule, world)


class Commands(Processes):
    """`run NAME SECONDS FILES` adds a line to so many files as it starts, and another as it ends."""

    @asynccontextmanager
    async def spawn(self, launch, *, stdin=False):
        async with super().spawn(launch, stdin=stdin) as process:
            self._write(launch, "first")
            yield process
            if process.stopped_at is None:
                self._write(launch, "last")

    def _write(self, launch, when):
        _, name, _, files = launch.argv[-1].split()
        for number, path in enumerate(PATHS[: int(files)] * (not self._life.dead)):
            line = f"agent {name} {when}"
            add_line(Path(launch.cwd, path), number, line)
            self._life.record.command_lines[launch.argv[-1]].add((path, line))


class DraftLife(Life):
    def surroundings(self):
        world = self.world
        root = str(world.project.root)
        folders = {"folder": str(world.drafts), "copies": str(world.copies)}
        nothing = dict.fromkeys(("hidden", "writable", "credentials", "shown"), ())
        settings = Settings(kind="copy", confines=False, limits=LIMITS, **folders, **nothing)
        protection = Protection(kind="copy", confined=False, summary="simulated")
        self.drafts = StoredDrafts(protection, settings, self._offload)
        folders = [("project", root, Folder(root, LIMITS))]
        return {
            "displaced": str(world.drafts.parent / "displaced"),
            "folders": folders,
            "processes": Commands(self),
            "drafts": self.drafts,
        }

    def members(self):
        return [*super().members(), *self.drafts.children.values()]

    def leftovers(self):
        stored = {*os.listdir(self.world.drafts), *os.listdir(self.world.copies)} - self.record.chats.keys()
        return {"drafts in memory": len(self.drafts.children), "drafts of deleted chats": stored}

    async def _offload(self, work, *, abandon=False, on_disk=False):
        """Drafts wait for their steps under a shield, so in a dead server those must fail and not hang."""
        await trio.lowlevel.checkpoint()
        await self.pause(shield=not abandon, on_disk=on_disk)
        if not self.dead:
            with suppress(PowerCut):
                with self.disk.serving(self):
                    result = work()
                await self.pause(shield=not abandon, on_disk=on_disk)
                if not self.dead:
                    return result
        raise Injected


class DraftWorld(World):
    checkers = CHECKERS
    life_type = DraftLife
    steps_type = DraftSteps

    def __init__(self, seed, folder):
        super().__init__(seed)
        self.disk = Faults(self.record)
        self.project = Project(folder / "project")
        self.drafts, self.copies = folder / "drafts", folder / "copies"
        self.drafts.mkdir()
        self.copies.mkdir()
        self.reviewer = Reviewer(self)

    def create_chats(self):
        for _ in range(2):
            self.callers[0].call("chat.create", mode="auto", draft=True)

    async def finish_work(self):
        """What the drafts hold in the end is read from a server that was killed once more."""
        await super().finish_work()
        await self.reviewer.idle()
        self.record.unasked.append(self.project.servers_changes())
        self.record.real = self.project.lines()
        self.life.kill()
        for chat in list(self.record.chats):
            self.record.pictures[chat] = await self.reviewer.picture(chat)
        await super().finish_work()

    def files(self):
        return self.project.strays()
