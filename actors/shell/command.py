"""One command, from its start until its last process is gone."""

import math
from typing import Literal

import trio

from stagedoor.actors.shell.messages import Captured, Finished, Run
from stagedoor.actors.shell.output import Capture, LiveOutput
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.text import clean
from stagedoor.runtime.sandbox.processes import Processes, Tree

_BATCH_SECONDS = 0.05
# A process outside the tree that was handed a pipe (an ssh master, say) can keep it open for ever.
_DRAIN_SECONDS = 2


class Command:
    def __init__(self, request: Run, limits: Limits, processes: Processes) -> None:
        self.request = request
        self._processes = processes
        self._capture = Capture(limits.output_bytes)
        self._live = LiveOutput(limits.output_event_bytes, request.on_output)
        self._output_waits = trio.Event()
        self._tree: Tree | None = None
        self._reason: Literal["stopped", "timed_out"] | None = None
        self._clock = trio.CancelScope()
        self._paused = False
        self._seconds_left = request.timeout_seconds  # when its clock last stood still

    async def listening(self) -> dict[int, str]:
        return await self._tree.listening() if self._tree else {}

    def pause(self, paused: bool) -> None:
        self._paused = paused
        if self._clock.deadline < math.inf:
            self._seconds_left = self._clock.deadline - trio.current_time()
        self._clock.deadline = math.inf if paused else trio.current_time() + self._seconds_left

    def output(self) -> Captured:
        return self._capture.captured(final=False)

    def stop(self, reason: Literal["stopped", "timed_out"] = "stopped") -> None:
        """The first reason counts."""
        if self._reason is None:
            self._reason = reason
            if self._tree is not None:
                self._tree.stop()

    async def run(self) -> Finished:
        if self._reason is not None:
            return Finished(ending="never_started")
        try:
            async with self._processes.spawn(self.request.launch) as self._tree:
                return await self._follow(self._tree)
        except OSError as error:
            if self._tree is not None:
                raise
            return Finished(ending="never_started", error=clean(error.strerror or str(error)))

    async def _follow(self, tree: Tree) -> Finished:
        if self._reason is not None:
            tree.stop()
        self.pause(self._paused)
        async with trio.open_nursery() as timers:
            timers.start_soon(self._time_out)
            timers.start_soon(self._send_batches)
            async with trio.open_nursery() as readers:
                readers.start_soon(self._read, "stdout", tree.stdout)
                readers.start_soon(self._read, "stderr", tree.stderr)
                exit = await tree.wait()
                readers.cancel_scope.deadline = trio.current_time() + _DRAIN_SECONDS
            timers.cancel_scope.cancel()
        self._live.flush(final=True)
        return Finished(
            ending=self._reason if exit.stopped and self._reason else "exited",
            output=self._capture.captured(final=True),
            exit_code=exit.code,
            signal=exit.signal,
            leftovers=exit.leftovers,
        )

    async def _time_out(self) -> None:
        with self._clock:
            await trio.sleep_forever()
        self.stop("timed_out")

    async def _read(self, name: str, stream: trio.abc.ReceiveStream) -> None:
        async for data in stream:
            self._capture.add(name, bytes(data))
            if self._live.add(name, bytes(data)):
                self._output_waits.set()

    async def _send_batches(self) -> None:
        while True:
            await self._output_waits.wait()
            self._output_waits = trio.Event()
            self._live.flush()
            await trio.sleep(_BATCH_SECONDS)
