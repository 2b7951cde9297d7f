"""Commands that make, list, watch and end chats."""

from typing import Annotated, Any

from msgspec import Meta

from stagedoor.protocol.commands.base import ChatCommand, Command, Done
from stagedoor.protocol.commands.server import WorkspaceInfo
from stagedoor.protocol.shapes import (
    ChatInfo,
    ChatStatus,
    Controls,
    Message,
    Mode,
    Network,
    OpenOp,
    Pending,
    Protection,
    Shape,
)

Seq = Annotated[int, Meta(ge=0, le=2**53)]
Count = Annotated[int, Meta(ge=1, le=2**53)]


class ChatCreated(Shape, kw_only=True):
    chat: str


class ChatCreate(Command[ChatCreated], kw_only=True):
    """Make a chat: by default supervised, in the first workspace, with no agent."""

    method = "chat.create"
    for_agents = True
    workspace: str | None = None
    agent: str | None = None
    mode: Mode | None = None
    title: str | None = None
    draft: bool = False  # changes gather in the draft, in place of waiting one by one
    network: Network | None = None  # while `sandboxed`, ask about each host, in place of having no network
    options: dict[str, str] = {}  # as for `agent.set_option`; a wrong one fails the first turn
    key: str | None = None  # picked by the client: a call with the same key gives the same chat


class ChatPage(Shape, kw_only=True):
    chats: list[ChatInfo]
    next: str | None = None


class ChatList(Command[ChatPage], kw_only=True):
    """List chats, newest first. Pass a result's `next` as `cursor` for the following page."""

    method = "chat.list"
    repeatable = True
    cursor: str | None = None
    limit: Count | None = None
    query: str | None = None  # plain words, all in the chat's title or messages; the last may be unfinished
    status: ChatStatus | None = None
    workspace: str | None = None  # a name or a path
    needs_first: bool = False  # chats with `needs` come before all others


class ChatsChanged(Shape, kw_only=True):
    """The params of the `chats` notification."""

    changed: list[ChatInfo] = []
    deleted: list[str] = []
    workspaces: list[WorkspaceInfo] | None = None  # all that are served, after one was added or removed


class ChatsWatch(Command[ChatPage], kw_only=True):
    """The first page of `chat.list`; then `chats` notifications as statuses and titles change."""

    method = "chats.watch"
    repeatable = True
    needs_first: bool = False


class ChatsUnwatch(Command[Done], kw_only=True):
    """Stop the `chats` notifications."""

    method = "chats.unwatch"
    repeatable = urgent = True


class Snapshot(Shape, kw_only=True):
    """A chat as it is after event `seq`."""

    seq: int
    pending: list[Pending]
    info: ChatInfo
    ops: list[OpenOp]
    queue: list[Message]
    queue_paused: bool
    protection: Protection
    path_guard: bool
    controls: Controls | None = None  # none until an ACP agent has been started, as by `agent.controls`


class ChatWatch(ChatCommand[Snapshot], kw_only=True):
    """A snapshot; then every event past `after` (default: past the snapshot), once and in order."""

    method = "chat.watch"
    repeatable = urgent = True
    after: Seq | None = None


class ChatUnwatch(ChatCommand[Done], kw_only=True):
    """Stop a chat's events."""

    method = "chat.unwatch"
    repeatable = urgent = True


class EventPage(Shape, kw_only=True):
    events: list[dict[str, Any]]  # not typed, so that an event from a newer server does no harm
    more: bool


class ChatEvents(ChatCommand[EventPage], kw_only=True):
    """Stored events, oldest first: the first ones past `after`, or else the last ones before `before`."""

    method = "chat.events"
    repeatable = True
    after: Seq | None = None
    before: Seq | None = None
    limit: Count | None = None


class ChatRename(ChatCommand[Done], kw_only=True):
    """Set the title."""

    method = "chat.rename"
    title: str


class ChatSetMode(ChatCommand[Done], kw_only=True):
    """Set the mode for later operations. What already waits goes on waiting."""

    method = "chat.set_mode"
    urgent = True
    mode: Mode


class ChatDismiss(ChatCommand[Done], kw_only=True):
    """A person has seen that the chat failed or was cut off, so it no longer `needs` one for that."""

    method = "chat.dismiss"


class ChatCancel(ChatCommand[Done], kw_only=True):
    """Ask to cancel every open operation."""

    method = "chat.cancel"
    for_agents = urgent = True


class ChatDelete(ChatCommand[Done], kw_only=True):
    """Cancel all, wait for the outcomes, and remove the chat with its history and its child chats."""

    method = "chat.delete"
    urgent = True
