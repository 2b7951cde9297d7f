"""A batch of jobs at work, in a thread or in the I/O process. It imports no trio, to keep that one small."""

import socket
import struct
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from stagedoor.actors.change import Change
from stagedoor.actors.workspace.changes import Latch, Refusal
from stagedoor.actors.workspace.files import Files, Heavy, Write

_NUMBER = struct.Struct("Q")


class Fault(NamedTuple):
    """A job failed in a way that it never should."""

    name: str
    trace: str


def attempt(work: Callable[[Files], object], files: Files) -> object:
    """One job's fault is that job's result, and leaves the rest of its batch alone."""
    try:
        return work(files)
    except (Refusal, Heavy) as result:
        return result.with_traceback(None)  # its frames would keep whole files in a reference cycle
    except Exception as error:
        return Fault(type(error).__name__, traceback.format_exc())


class Race:
    """The race between numbered writes and their timeouts, as one of two processes sees it.

    Each side says that it takes a number, and then listens. So both may lose, but never both win.
    """

    def __init__(self, side: socket.socket) -> None:
        self._side = side
        self._heard: set[int] = set()

    def win(self, number: int) -> bool:
        try:
            self._side.send(_NUMBER.pack(number))
            self.listen()
        except OSError:
            return False
        return number not in self._heard

    def listen(self) -> None:
        with suppress(BlockingIOError):
            while said := self._side.recv(512 * _NUMBER.size, socket.MSG_DONTWAIT):
                self._heard.update(number for (number,) in _NUMBER.iter_unpack(said))


class _RacedLatch(Latch):
    __slots__ = ("_number", "_race")

    def __init__(self, race: Race, number: int) -> None:
        super().__init__()
        self._race = race
        self._number = number

    def enter(self) -> bool:
        if not self._race.win(self._number):
            self.shut()
        return super().enter()


class FarFolder(NamedTuple):
    """The subject of a workspace's channel to the I/O process."""

    files: Files
    side: socket.socket


def look_far(works: Sequence[Callable[[Files], object]], far: FarFolder) -> list[object]:
    return [attempt(work, far.files) for work in works]


def write_far(writes: Sequence[tuple[Change, str, int]], far: FarFolder) -> list[bool | Refusal]:
    race = Race(far.side)
    return far.files.write(
        [Write(change, ticket, _RacedLatch(race, number)) for change, ticket, number in writes]
    )
