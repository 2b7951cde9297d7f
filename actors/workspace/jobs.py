"""What a chat asks of its workspace. A job that did nothing fails with a `Refusal`."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from msgspec import Struct

from stagedoor.actors.change import Change, ChangeSet, Transfer
from stagedoor.actors.workspace.files import Files, Write, finished
from stagedoor.runtime.actor import Mailbox
from stagedoor.runtime.reply import Reply

R = TypeVar("R")


class Look(Struct, Generic[R], eq=False):
    """One call of `Files` that changes nothing. Unless it is `slow`, it shares a thread with other such."""

    work: Callable[[Files], R]
    reply: Reply[R]
    slow: bool = False


class Apply(Struct, eq=False):
    """Answered True if the write landed, and False if the file is no longer its `before`.

    A write that hangs is refused with `timed_out` only if it can no longer land. Otherwise `on_overdue` is
    called, and the answer still comes.
    """

    write: Write
    reply: Reply[bool]
    on_overdue: Callable[[], None]


class Rewrite(Struct, Generic[R], eq=False):
    """Work that may write to `paths`: it waits for earlier writes to them, goes alone and never times out."""

    paths: Sequence[str]
    work: Callable[[Files], R]
    reply: Reply[R]


DiskJob = Look[Any] | Apply | Rewrite[Any]


def recover(change: Change, ticket: str, reply: Reply[bool]) -> Rewrite[bool]:
    """Whether a write whose answer was lost has landed. A `Refusal` where the file does not tell."""

    def work(files: Files) -> bool:
        landed = files.recover(change, ticket)
        # Others may have changed the file too. What landed can be undone, and what did not can still be made.
        finished(lambda: files.plan(change.reversed() if landed else change))
        return landed

    return Rewrite([change.path], work, reply)


def swap_set(
    change_set: ChangeSet, ticket: str, keep: str, reply: Reply[list[Transfer] | None]
) -> Rewrite[list[Transfer] | None]:
    return Rewrite(change_set.paths, lambda files: files.swap_set(change_set, ticket, keep), reply)


def conclude_set(
    change_set: ChangeSet, ticket: str, keep: str, stands: bool, reply: Reply[None]
) -> Rewrite[None]:
    return Rewrite(
        change_set.paths, lambda files: files.conclude_set(change_set, ticket, keep, stands=stands), reply
    )


class WorkspaceRef(Struct, frozen=True):
    name: str
    root: str
    mailbox: Mailbox[DiskJob]
