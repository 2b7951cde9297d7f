"""The I/O process: where a busy server sends its batches of disk work.

A thread hands the GIL to the event loop and back at every system call, which under load costs more than the
work. A process does not, and has a core to itself. It takes memory and time to start, so it runs only while
jobs come fast, and for a while after.
"""

import logging
import math
import pickle
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, Generic, TypeVar

import trio

from stagedoor.runtime.io_child import COMMAND, LENGTH
from stagedoor.runtime.supervisor import Policy, Task

T = TypeVar("T")
R = TypeVar("R")
log = logging.getLogger(__name__)

IDLE_SECONDS = 60
PAUSE_SECONDS = 10  # after it failed
_WINDOW_SECONDS = 2  # over which jobs are counted
_RETRY_SECONDS = 0.1
_READ_BYTES = 64 * 1024


class ChannelBroken(Exception):
    """The work may have been done, wholly or in part. No more of it will be."""


class IoProcess(Task):
    """The process holds the descriptor `lock` until it is gone, so that a later server can wait for that."""

    def __init__(self, lock: int, busy_jobs_a_second: int) -> None:
        super().__init__("io process", Policy())
        self._lock = lock
        self._busy_jobs = busy_jobs_a_second * _WINDOW_SECONDS
        self._jobs = 0
        self._window_end = self._wanted_until = -math.inf
        self._wanted = trio.Event()
        self._life: _Life | None = None

    def channel(self, make: Callable[[socket.socket], T]) -> "Channel[T]":
        """`make` runs in each life of the process. Its socket is the other end of the channel's `side`."""
        return Channel(self, make)

    def count(self, jobs: int) -> "_Life | None":
        """Note jobs that are about to be done, here or elsewhere, and give the process if it runs."""
        now = trio.current_time()
        if now > self._window_end:
            self._window_end, self._jobs = now + _WINDOW_SECONDS, 0
        self._jobs += jobs
        if self._jobs >= self._busy_jobs:
            self._wanted_until = now + IDLE_SECONDS
            self._wanted.set()
        return self._life

    async def work(self) -> None:
        while True:
            await self._wanted.wait()
            try:
                await self._run_until_idle()
            except* OSError as errors:
                log.warning("the I/O process failed, so threads do its work: %s", errors.exceptions[0])
                await trio.sleep(PAUSE_SECONDS)
            self._wanted = trio.Event()

    async def _run_until_idle(self) -> None:
        control, theirs = socket.socketpair()
        with control:
            with theirs:  # in a group of its own, so that the terminal's signals are the server's alone
                process = await trio.lowlevel.open_process(
                    COMMAND, stdin=theirs.fileno(), pass_fds=[self._lock], process_group=0
                )
            try:
                async with trio.open_nursery() as nursery:
                    self._life = life = _Life(control, nursery)
                    try:
                        while self._is_needed(life):
                            with trio.move_on_at(
                                max(self._wanted_until, trio.current_time() + _RETRY_SECONDS)
                            ):
                                raise OSError(f"it ended with status {await process.wait()}")
                    finally:
                        self._life = None
                        for channel in list(life.channels):
                            channel.close()
            finally:
                process.kill()
                with trio.CancelScope(shield=True):
                    await process.wait()

    def _is_needed(self, life: "_Life") -> bool:
        return trio.current_time() < self._wanted_until or any(channel.in_use for channel in life.channels)


class _Life:
    def __init__(self, control: socket.socket, nursery: trio.Nursery) -> None:
        self.control = control
        self.nursery = nursery
        self.channels: set[Channel[Any]] = set()


class Channel(Generic[T]):
    """A thread of the I/O process, with a subject that it works on. It takes one call at a time."""

    side: socket.socket  # for words between the server and a call that is under way; it never blocks

    def __init__(self, process: IoProcess, make: Callable[[socket.socket], T]) -> None:
        self.in_use = False
        self._process = process
        self._make = make
        self._life: _Life | None = None
        self._calls: socket.socket | None = None
        self._sockets = ExitStack()

    def takes(self, jobs: int) -> bool:
        """Whether `run` may be called now, with so many jobs. If not, use a thread."""
        life = self._process.count(jobs)
        if self.in_use:
            return False
        if life and self._life is None:
            self._life, self.in_use = life, True
            life.channels.add(self)
            life.nursery.start_soon(self._open, life)
            return False
        return self._calls is not None

    async def run(self, work: Callable[[T], R], *, abandon: bool = False) -> R:
        """Run `work`, which must pickle, and return its result or raise its error, or `ChannelBroken`.

        A cancellation waits for it, unless `abandon` leaves it running.
        """
        assert self._life and not self.in_use
        with trio.CancelScope(shield=not abandon):
            result: R = await self._call(work)
        return result

    def close(self) -> None:
        """A call that is under way still gets its answer."""
        if self._life:
            self._life.channels.remove(self)
        self._life = None
        if not self.in_use:
            self._hang_up()

    async def _open(self, life: _Life) -> None:
        try:
            with ExitStack() as sent:
                (calls, their_calls), (self.side, their_side) = self._pair(sent), self._pair(sent)
                socket.send_fds(life.control, [b"+"], [their_calls.fileno(), their_side.fileno()])
            self.side.setblocking(False)
            calls.setblocking(False)
            self._calls = calls
            await self._call(self._make)
        except Exception as error:  # it stays a member of this life, so only the next one tries again
            log.warning("the I/O process could not take on some work, so threads do it: %s", error)
            self.in_use = False
            self._hang_up()

    async def _call(self, work: Callable[[Any], Any]) -> Any:
        assert self._calls
        request = pickle.dumps(work, pickle.HIGHEST_PROTOCOL)
        self.in_use = True
        try:
            answer = await _exchange(self._calls, request)
        except BaseException:
            self.close()
            raise
        finally:
            self.in_use = False
            if self._life is None:
                self._hang_up()
        result, error = pickle.loads(answer)
        if error:
            raise error
        return result

    def _pair(self, sent: ExitStack) -> tuple[socket.socket, socket.socket]:
        ours, theirs = socket.socketpair()
        return self._sockets.enter_context(ours), sent.enter_context(theirs)

    def _hang_up(self) -> None:
        self._calls = None
        self._sockets.close()


async def _exchange(calls: socket.socket, request: bytes) -> memoryview:
    """Not through a `SocketStream`, whose checkpoints would add two rounds of a busy loop to every batch."""
    unsent, answer = memoryview(request), bytearray()
    with suppress(ConnectionError):
        while unsent:
            try:
                unsent = unsent[calls.send(unsent) :]
            except BlockingIOError:
                await trio.lowlevel.wait_writable(calls)
        while len(answer) < LENGTH.size or len(answer) < LENGTH.size + LENGTH.unpack_from(answer)[0]:
            await trio.lowlevel.wait_readable(calls)
            if not (data := calls.recv(_READ_BYTES)):
                break
            answer += data
        else:
            return memoryview(answer)[LENGTH.size :]
    raise ChannelBroken("the I/O process ended")
