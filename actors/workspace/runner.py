"""Where a batch runs: in the I/O process while the server is busy, and else in a thread."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from stagedoor.actors.workspace.batches import FarFolder, Race, attempt, look_far, write_far
from stagedoor.actors.workspace.files import Files, Propose
from stagedoor.actors.workspace.jobs import Apply, Look, Rewrite
from stagedoor.runtime.io_process import IoProcess
from stagedoor.runtime.offload import Offload


class Runner:
    """Each method gives a result for each job, and leaves out the work of one that has timed out."""

    def __init__(self, files: Files, offload: Offload, io_process: IoProcess | None) -> None:
        self._files = files
        self._offload = offload
        self._looking = io_process and io_process.channel(partial(FarFolder, files))
        self._writing = io_process and io_process.channel(partial(FarFolder, files))
        self._numbers = itertools.count()
        self._races: dict[Apply, tuple[Race, int]] = {}

    async def look(self, jobs: Sequence[Look[Any]]) -> Sequence[object]:
        works = [job.work for job in jobs]
        if self._looking and all(type(work) is Propose for work in works) and self._looking.takes(len(jobs)):
            return await self._looking.run(partial(look_far, works), abandon=True)
        return await self._offload(
            lambda: [None if job.reply.done else attempt(job.work, self._files) for job in jobs], abandon=True
        )

    async def rewrite(self, job: Rewrite[Any]) -> Sequence[object]:
        return [await self._offload(partial(attempt, job.work, self._files))]

    async def write(self, jobs: Sequence[Apply], *, large: bool) -> Sequence[object]:
        """Never abandoned: the next life must not look at a file that this one may still write."""

        def write_here() -> dict[Apply, object]:
            due = _due(jobs)
            return dict(zip(due, self._files.write([job.write for job in due]), strict=True))

        if self._writing and not large and self._writing.takes(len(jobs)):
            results = await self._write_far(_due(jobs))
        else:
            results = await self._offload(write_here)
        return [results.get(job) for job in jobs]

    def stop(self, job: Apply) -> bool:
        """True if the write can no longer land."""
        if job in self._races:
            race, number = self._races[job]
            return race.win(number)
        return job.write.latch.shut()

    def close(self) -> None:
        for channel in (self._looking, self._writing):
            if channel:
                channel.close()

    async def _write_far(self, jobs: list[Apply]) -> dict[Apply, object]:
        assert self._writing
        race = Race(self._writing.side)
        self._races = {job: (race, next(self._numbers)) for job in jobs}
        writes = [(job.write.change, job.write.ticket, number) for job, (_, number) in self._races.items()]
        # If the process dies, so does this life, and its chats ask the next one what has landed.
        results = await self._writing.run(partial(write_far, writes))
        self._races = {}
        with suppress(OSError):
            race.listen()  # or what the process said would fill the socket
        return dict(zip(jobs, results, strict=True))


def _due(jobs: Sequence[Apply]) -> list[Apply]:
    """One that has timed out is no longer in the journal, so a crash would strand its temp file."""
    return [job for job in jobs if not job.reply.done]
