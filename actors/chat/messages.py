"""What a chat's mailbox takes."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from stagedoor.actors.draft.interface import DraftNews
from stagedoor.protocol.commands.base import ChatCommand
from stagedoor.protocol.events import PendingAdded, PendingResolved
from stagedoor.runtime.reply import Reply


class Caller(Struct, frozen=True, eq=False):
    """One connection, or the server itself."""

    name: str
    agent_token: bool = False
    connection: str | None = None  # tells the clients of the agent token apart


class Request(Struct, frozen=True):
    command: ChatCommand[Any]
    caller: Caller
    reply: Reply[Any]
    fingerprint: bytes = b""  # of a tool call
    # How the chat's last life died with this tool call. It gets its outcome, and never starts.
    crash: str | None = None


class Disconnected(Struct, frozen=True):
    caller: Caller


class Mirror(Struct, frozen=True):
    """A child chat's approval came or went."""

    event: PendingAdded | PendingResolved


class Sync(Struct, frozen=True):
    """Answered once the chat is stored as it stands: after its creation, or its recovery."""

    reply: Reply[None]


class Drain(Struct, frozen=True):
    """The server is stopping: answered once every operation has its outcome."""

    reply: Reply[None]


class Nudge(Struct, frozen=True):
    """Commit the step now, if it still waits for a result to join it."""


class Resume(Struct, frozen=True):
    """A result that this chat waited for, or a word from one of its tasks. Void if `life` has ended."""

    life: object
    work: Callable[[], object]


ChatMessage = Request | Disconnected | Mirror | Sync | Drain | Nudge | Resume | DraftNews
