"""Watching the size of drafts, and stopping the processes that make one too large.

Walking a large draft is slow, and asking for the disk's free space is not. So a draft is walked at once only
if the disk is low, or has lost enough for that draft to be past its limit. Else it is walked now and then.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import trio

from stagedoor.actors.draft import space
from stagedoor.actors.draft.settings import Settings
from stagedoor.actors.draft.tree import CLOCK_TICK_NANOSECONDS
from stagedoor.runtime.offload import Offload

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.1
_WORTH_A_WALK_BYTES = 256 * 1024
_RECOUNT_SECONDS = 1
_REST_FACTOR = 50  # recounts take no more than this part of the time


class Overflow(NamedTuple):
    cause: str
    since: int  # nanoseconds: what was written since is not part of any operation that has ended


@dataclass(slots=True)
class _Busy:
    """A draft with processes in it."""

    place: space.Place
    settled: int  # nanoseconds: when its first process began, or an operation last ended
    roomy: int  # when it last had room
    lost_when_settled: int  # what the disk had lost by then
    lost_when_walked: int
    stops: list[Callable[[Overflow], None]] = field(default_factory=list)

    def stop(self, cause: str) -> None:
        for stop in list(self.stops):
            stop(Overflow(cause, self.settled))


class Room:
    def __init__(self, settings: Settings, offload: Offload) -> None:
        self._settings = settings
        self._offload = offload
        self._busy: dict[str, _Busy] = {}
        self._changed: dict[str, space.Place] = {}
        self._work_came = trio.Event()
        self._free = 0
        self._lost = 0  # the sum of every fall in the free space

    def changed(self, place: space.Place) -> None:
        self._changed[place.key.chat] = place
        self._work_came.set()

    def watch(self, place: space.Place, stop: Callable[[Overflow], None]) -> None:
        self._look_at_disk()
        busy = _Busy(place, now := time.time_ns(), now, self._lost, self._lost)
        self._busy.setdefault(place.key.chat, busy).stops.append(stop)
        self._work_came.set()

    def unwatch(self, chat: str, stop: Callable[[Overflow], None]) -> None:
        if (busy := self._busy.get(chat)) and stop in busy.stops:
            busy.stops.remove(stop)
            if not busy.stops:
                del self._busy[chat]

    def forget(self, chat: str) -> None:
        self._changed.pop(chat, None)
        self._settings.sizes.pop(chat, None)

    async def settle(self, chat: str) -> None:
        """An operation is ending. What it wrote stays, unless that is too much: then all processes stop."""
        if (busy := self._busy.get(chat)) is None:
            return
        disk = self._look_at_disk()
        cause, written = await self._excess(busy, disk), self._lost - busy.lost_when_settled
        if not cause and written > _WORTH_A_WALK_BYTES and disk.free - 2 * written < disk.margin:
            with suppress(OSError):
                cause = await self._offload(
                    partial(space.lack_of_room_to_note, busy.place, busy.settled, disk)
                )
        if cause:
            busy.stop(cause)
        busy.settled, busy.lost_when_settled = time.time_ns(), self._lost

    async def _excess(self, busy: _Busy, disk: space.Disk) -> str | None:
        settings, now, cause = self._settings, time.time_ns(), None
        lost = self._lost - busy.lost_when_walked
        at_most = settings.sizes.get(busy.place.key.chat, 0) + lost
        if not disk.is_low and at_most <= settings.limits.draft_bytes:
            busy.roomy = now
        elif lost > _WORTH_A_WALK_BYTES:
            walked = self._lost
            taken = await self._count(busy.place, max(busy.roomy - CLOCK_TICK_NANOSECONDS, busy.settled))
            busy.lost_when_walked, cause = walked, space.excess(taken, disk, settings)
            if cause or (not disk.is_low and taken.total <= settings.limits.draft_bytes):
                busy.roomy = now
        return cause

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._keep_counting)
            while True:
                await self._work(lambda: bool(self._busy))
                await trio.sleep(_LOOK_SECONDS)
                for busy in list(self._busy.values()):
                    if cause := await self._excess(busy, self._look_at_disk()):
                        busy.stop(cause)

    async def _keep_counting(self) -> None:
        while True:
            await self._work(lambda: bool(self._changed or self._busy))
            await trio.sleep(_RECOUNT_SECONDS)
            began = trio.current_time()
            for chat in [*self._changed.keys() | self._busy.keys()]:
                place = self._changed.pop(chat, None)
                if place := self._busy[chat].place if chat in self._busy else place:
                    await self._count(place, 0)
            await trio.sleep(min((trio.current_time() - began) * _REST_FACTOR, _REST_FACTOR))

    async def _work(self, is_there: Callable[[], bool]) -> None:
        while not is_there():
            if self._work_came.is_set():
                self._work_came = trio.Event()
            await self._work_came.wait()

    async def _count(self, place: space.Place, since: int) -> space.Taken:
        sizes, chat = self._settings.sizes, place.key.chat
        sizes.setdefault(chat, 0)
        try:
            taken = await self._offload(partial(space.measure, place, since), abandon=True)
        except OSError as error:
            log.warning("a draft could not be measured: %s", error, extra={"chat": chat})
            return space.Taken(0, 0)
        if chat in sizes:  # or else it has been deleted meanwhile
            sizes[chat] = taken.total
        return taken

    def _look_at_disk(self) -> space.Disk:
        try:
            disk = space.tightest_disk(self._settings)
        except OSError:  # its folder is gone, as each step of a draft will say
            return space.Disk(self._free, 0)
        self._lost += max(self._free - disk.free, 0)
        self._free = disk.free
        return disk
