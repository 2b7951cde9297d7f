"""What a chat asks of its workspace. A job that did nothing fails with a `Refusal`."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from msgspec import Struct

from stagedoor.actors.change import Change
from stagedoor.actors.workspace.files import Files, Write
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


class Recover(Struct, eq=False):
    """Whether a write whose answer was lost has landed. Waits for that write, and never times out.

    Fails with a `Refusal` where the file does not tell.
    """

    change: Change
    ticket: str
    reply: Reply[bool]


Job = Look[Any] | Apply | Recover


class WorkspaceRef(Struct, frozen=True):
    name: str
    root: str
    mailbox: Mailbox[Job]
