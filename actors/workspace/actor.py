"""The workspace actor: runs disk jobs in batches, one write to a path at a time, each under a timeout."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, cast

import trio

from stagedoor.actors.workspace.batches import Fault
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.actors.workspace.files import Files, Heavy
from stagedoor.actors.workspace.heavy import LIGHT_BYTES
from stagedoor.actors.workspace.jobs import Apply, DiskJob, Look, Rewrite
from stagedoor.actors.workspace.runner import Runner
from stagedoor.protocol.limits import Limits
from stagedoor.runtime.actor import Actor, Mailbox
from stagedoor.runtime.io_process import IoProcess
from stagedoor.runtime.offload import Offload

log = logging.getLogger(__name__)

_BATCH_JOBS = 32
# Jobs gather while a batch of their kind runs, so that the next one shares its syncs among many.
# They wait no longer than this for one that is slow.
_GATHER_SECONDS = 0.05


class Workspace(Actor[DiskJob]):
    def __init__(
        self,
        mailbox: Mailbox[DiskJob],
        files: Files,
        offload: Offload,
        limits: Limits,
        io_process: IoProcess | None = None,
    ) -> None:
        super().__init__(mailbox)
        self._runner = Runner(files, offload, io_process)
        self._limits = limits
        self._quick: list[Look[Any]] = []
        self._slow: list[Look[Any]] = []
        self._writes: list[Apply | Rewrite[Any]] = []
        self._paths_in_use: set[str] = set()
        self._threads = 0
        self._slow_threads = 0
        self._deadlines: dict[Look[Any] | Apply, float] = {}  # in the order in which they pass
        self._timing = False
        self._gathering: dict[Literal["writes", "looks"], float] = {}  # until when
        self._alarm_set = False

    def receive(self, job: DiskJob) -> None:
        if isinstance(job, Look):
            (self._slow if job.slow else self._quick).append(job)
        else:
            self._writes.append(job)
        if not isinstance(job, Rewrite):
            self._deadlines[job] = trio.current_time() + self._limits.workspace_seconds

    def after_batch(self) -> None:
        if self._deadlines and not self._timing:
            self._timing = True
            self.nursery.start_soon(self._enforce_deadlines)
        threads = self._limits.workspace_threads
        while self._threads < threads:
            if self._writes and self._is_due("writes") and (writes := self._take_writes()):
                if not _goes_alone(writes[0]):
                    self._gathering["writes"] = trio.current_time() + _GATHER_SECONDS
                self.nursery.start_soon(self._write, writes)
            elif self._quick and self._is_due("looks"):
                self._gathering["looks"] = trio.current_time() + _GATHER_SECONDS
                looks, self._quick = self._quick[:_BATCH_JOBS], self._quick[_BATCH_JOBS:]
                self.nursery.start_soon(self._look, looks)
            elif self._slow and self._slow_threads < max(1, threads // 2):
                self._slow_threads += 1
                self.nursery.start_soon(self._look, [self._slow.pop(0)])
            else:
                break
            self._threads += 1

    def ended(self) -> None:
        self._runner.close()

    def _is_due(self, kind: Literal["writes", "looks"]) -> bool:
        if self._gathering.get(kind, 0) <= trio.current_time():
            return True
        if not self._alarm_set:
            self._alarm_set = True
            self.nursery.start_soon(self._look_again, self._gathering[kind])
        return False

    async def _look_again(self, when: float) -> None:
        await trio.sleep_until(when)
        self._alarm_set = False
        self.after_batch()

    def _take_writes(self) -> list[Apply | Rewrite[Any]]:
        """The oldest jobs whose paths are free."""
        batch: list[Apply | Rewrite[Any]] = []
        left: list[Apply | Rewrite[Any]] = []
        passed_over: set[str] = set()
        full = False
        for job in self._writes:
            paths, alone = _paths_of(job), _goes_alone(job)
            is_free = self._paths_in_use.isdisjoint(paths) and passed_over.isdisjoint(paths)
            if full or not is_free or (alone and batch):
                passed_over.update(paths)
                left.append(job)
            else:
                self._paths_in_use.update(paths)
                batch.append(job)
                full = alone or len(batch) == _BATCH_JOBS
        self._writes = left
        return batch

    async def _look(self, jobs: list[Look[Any]]) -> None:
        results = await self._runner.look(jobs)
        if jobs[0].slow:
            self._slow_threads -= 1
        else:
            self._gathering.pop("looks", None)
        self._finish(jobs, results)

    async def _write(self, jobs: list[Apply | Rewrite[Any]]) -> None:
        if isinstance(jobs[0], Rewrite):
            results = await self._runner.rewrite(jobs[0])
        else:
            results = await self._runner.write(cast(list[Apply], jobs), large=_goes_alone(jobs[0]))
        if not _goes_alone(jobs[0]):
            self._gathering.pop("writes", None)
        self._paths_in_use.difference_update(*map(_paths_of, jobs))
        self._finish(jobs, results)

    def _finish(self, jobs: Sequence[DiskJob], results: Sequence[Any]) -> None:
        self._threads -= 1
        for job, result in zip(jobs, results, strict=True):
            if isinstance(result, Heavy) and isinstance(job, Look):
                job.work, job.slow = partial(_finish_heavy, result.finish), True
                self._slow.append(job)
                continue
            if not isinstance(job, Rewrite):
                self._deadlines.pop(job, None)
            if isinstance(result, Fault):
                log.error("a disk job failed\n%s", result.trace)
                job.reply.fail(
                    Refusal("internal", f"Stagedoor failed while it read the folder: {result.name}.")
                )
            elif isinstance(result, Exception):
                job.reply.fail(result)
            else:
                job.reply.send(result)
        self.after_batch()

    async def _enforce_deadlines(self) -> None:
        seconds = self._limits.workspace_seconds
        while self._deadlines:
            job, deadline = next(iter(self._deadlines.items()))
            if deadline > trio.current_time():
                await trio.sleep_until(deadline)
                continue
            del self._deadlines[job]
            if isinstance(job, Apply) and not self._runner.stop(job):
                job.on_overdue()
                continue
            job.reply.fail(
                Refusal("timed_out", f"The disk did not answer in {seconds:g} s. Nothing changed.")
            )
            queues: list[list[Any]] = [self._quick, self._slow, self._writes]
            for queue in queues:
                if job in queue:
                    queue.remove(job)
        self._timing = False


def _goes_alone(job: Apply | Rewrite[Any]) -> bool:
    """It may take long, so no other write waits for it."""
    return isinstance(job, Rewrite) or job.write.change.size > LIGHT_BYTES


def _paths_of(job: Apply | Rewrite[Any]) -> list[str]:
    # Two spellings of a new file's name are one file on some disks.
    return [path.casefold() for path in ([job.write.change.path] if isinstance(job, Apply) else job.paths)]


def _finish_heavy(finish: Callable[[], object], _files: Files) -> object:
    return finish()
