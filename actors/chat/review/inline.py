"""Async functions that run in the chat's own loop, and not as tasks.

Between two awaits such a function is one message's work: it may touch the chat's state, and all that it
does there is committed together. It awaits only what this module gives, and nothing cancels it. If the chat
crashes, it is never resumed.
"""

from collections.abc import Callable, Coroutine, Generator
from functools import partial
from typing import Any, Generic, TypeVar

from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.journal.store import Store
from stagedoor.actors.workspace.files import Files
from stagedoor.actors.workspace.jobs import DiskJob
from stagedoor.runtime.reply import Reply

R = TypeVar("R")
Work = Coroutine[Any, Any, None]


class Until(Generic[R]):
    """Awaits what `request` sends to its reply, which it must do in the chat's loop."""

    __slots__ = ("request",)

    def __init__(self, request: Callable[[Reply[R]], object]) -> None:
        self.request = request

    def __await__(self) -> Generator[Any, Any, R]:
        result: R = yield self
        return result


def run(work: Work, value: object = None, *, error: Exception | None = None) -> None:
    """Start `work`, or resume it. What it raises is a fault, and crashes the chat."""
    try:
        until: Until[object] = work.throw(error) if error else work.send(value)
    except StopIteration:
        return
    until.request(Reply(partial(run, work), lambda error: run(work, error=error)))


def answer(ports: Ports, request: Callable[[Reply[R]], object]) -> Until[R]:
    """For a reply that is sent outside the chat's loop."""
    return Until(lambda reply: request(ports.reply(reply.send, reply.fail)))


def disk(ports: Ports, job: Callable[[Reply[R]], DiskJob]) -> Until[R]:
    return answer(ports, lambda reply: ports.disk(job(reply)))


def look(ports: Ports, work: Callable[[Files], R], *, slow: bool = False) -> Until[R]:
    """Raises a `Refusal`, and nothing else."""
    return Until(lambda reply: ports.look(work, reply.send, reply.fail, slow=slow))


def query(ports: Ports, work: Callable[[Store], R]) -> Until[R]:
    """A failure crashes the chat."""
    return Until(lambda reply: ports.query(work, reply.send))
