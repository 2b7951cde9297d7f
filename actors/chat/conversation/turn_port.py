"""A turn as its agent holds it: each method becomes a message to the chat."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Protocol

import msgspec
import trio

from stagedoor.actors.agent.history import (
    AssistantEntry,
    Call,
    Entry,
    ResultEntry,
    SummaryEntry,
    UserEntry,
    result_of,
)
from stagedoor.actors.agent.interface import Stream
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.review.landing import FILE_TOOLS
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.events import Notice, PlanChanged, Usage
from stagedoor.protocol.shapes import Outcome
from stagedoor.protocol.text import clean
from stagedoor.runtime.reply import Future, Reply

# Streamed text is gathered for this long, so that a fast model does not cost a commit a token.
_GATHER_SECONDS = 0.05


class Turns(Protocol):
    """The other end, which runs in the chat's loop."""

    def history(self, reply: Reply[list[Entry]]) -> None: ...
    def take_input(self, reply: Reply[list[UserEntry]]) -> None: ...
    def when_input_waits(self, reply: Reply[None]) -> None: ...
    def record(self, entry: AssistantEntry | SummaryEntry) -> None: ...
    def report(self, event: Usage | Notice | PlanChanged) -> None: ...
    def streamed(self, stream: str, text: str) -> None: ...
    def call(self, call: Call, reply: Reply[Outcome]) -> None: ...


class TurnPort:
    def __init__(self, op: str, turns: Turns, ports: Ports, nursery: trio.Nursery) -> None:
        self.op = op
        self._turns = turns
        self._ports = ports
        self._nursery = nursery
        self._stream = "text"
        self._gathered: list[str] = []
        self._gathering = False
        self._gather_until = -math.inf

    def new_op(self) -> str:
        return f"call-{self._ports.services.new_id()}"

    async def history(self) -> list[Entry]:
        return await self._ports.ask(self._turns.history)

    async def take_input(self) -> list[UserEntry]:
        self.flush()
        return await self._ports.ask(self._turns.take_input)

    async def input_waits(self) -> None:
        await self._ports.ask(self._turns.when_input_waits)

    def record(self, entry: AssistantEntry | SummaryEntry) -> None:
        self.flush()
        self._ports.resume(partial(self._turns.record, entry))

    def report(self, event: Usage | Notice | PlanChanged) -> None:
        self.flush()
        self._ports.resume(partial(self._turns.report, event))

    async def call(self, calls: Sequence[Call]) -> list[ResultEntry]:
        self.flush()
        results = []
        for batch in _batches(calls, self._ports.limits.children_at_once):
            await trio.lowlevel.checkpoint_if_cancelled()
            futures: list[Future[Outcome]] = [Future() for _ in batch]
            for call, future in zip(batch, futures, strict=True):
                self._ports.resume(partial(self._turns.call, call, future.reply))
            for call, future in zip(batch, futures, strict=True):
                results.append(result_of(call, await self._outcome(call, future)))
        return results

    def stream(self, stream: Stream, text: str) -> None:
        if stream != self._stream:
            self.flush()
            self._stream = stream
        self._gathered.append(text)
        if self._gathering:
            return
        if trio.current_time() < self._gather_until:
            self._gathering = True
            self._nursery.start_soon(self._gather)
        else:
            self._send_gathered()

    def flush(self) -> None:
        text, self._gathered = "".join(self._gathered), []
        if text:
            self._ports.resume(partial(self._turns.streamed, self._stream, clean(text)))

    async def _gather(self) -> None:
        await trio.sleep_until(self._gather_until)
        self._gathering = False
        self._send_gathered()

    def _send_gathered(self) -> None:
        self._gather_until = trio.current_time() + _GATHER_SECONDS
        self.flush()

    async def _outcome(self, call: Call, future: Future[Outcome]) -> Outcome:
        while True:
            try:
                return await future.wait()
            except RpcError as error:
                if error.code != "still_running":
                    return Outcome(op=call.op, status="failed", text=f"Not run: {error.message}.")
            future = Future()
            self._ports.resume(partial(self._turns.call, call, future.reply))


def _batches(calls: Sequence[Call], children_at_once: int) -> Iterator[list[Call]]:
    """Neighbouring writes to different files go together, and so do delegations. All else goes alone."""
    batch: list[Call] = []
    targets: set[object] = set()
    for call in calls:
        target = _target(call)
        full = call.tool == "delegate" and len(batch) == children_at_once
        if batch and (full or target is None or target in targets or _family(call) != _family(batch[0])):
            yield batch
            batch, targets = [], set()
        batch.append(call)
        targets.add(target)
    if batch:
        yield batch


def _family(call: Call) -> str:
    return "write" if call.tool in FILE_TOOLS else call.tool


class _PathOnly(msgspec.Struct):
    path: str


def _target(call: Call) -> str | None:
    if call.tool not in FILE_TOOLS:
        return call.op if call.tool == "delegate" else None
    try:
        return msgspec.json.decode(call.arguments, type=_PathOnly).path
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None
