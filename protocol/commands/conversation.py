"""Commands that talk to a chat's agent."""

from msgspec import Struct

from stagedoor.protocol.commands.base import ChatCommand, Done
from stagedoor.protocol.shapes import Attachment, Controls, Message, Route, Shape


class Attach(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A `path` on the server, or uploaded `data` (base64 in JSON) with a `name`."""

    path: str | None = None
    allow_outside: bool = False
    data: bytes | None = None
    name: str | None = None


class Parsed(Shape, kw_only=True):
    route: Route
    reason: str
    text: str
    attachments: list[Attachment]
    attachment_only: bool


class InputParse(ChatCommand[Parsed], kw_only=True):
    """How a text would be routed, and what it would attach. Changes nothing."""

    method = "input.parse"
    repeatable = True
    text: str
    route: Route | None = None
    attachments: list[Attach] = []


class Sent(Parsed, kw_only=True):
    id: str
    op: str  # the turn or command that it went to; a queued turn has its id before it starts


class InputSend(ChatCommand[Sent], kw_only=True):
    """Send a message. With an `id`, a resend gives the same result and is not delivered twice."""

    method = "input.send"
    urgent = True
    text: str
    route: Route | None = None
    attachments: list[Attach] = []
    id: str | None = None
    in_draft: bool = False  # a `$` command runs in the chat's draft, not on the real folder


class Queue(Shape, kw_only=True):
    queue: list[Message]
    paused: bool


class QueueList(ChatCommand[Queue], kw_only=True):
    """The messages that wait, whole."""

    method = "queue.list"
    repeatable = True


class QueueEdit(ChatCommand[Done], kw_only=True):
    """Replace the text of a message that waits."""

    method = "queue.edit"
    id: str
    text: str


class QueueRemove(ChatCommand[Done], kw_only=True):
    """Take a message out of the queue."""

    method = "queue.remove"
    id: str


class QueuePromote(ChatCommand[Done], kw_only=True):
    """Deliver a queued message now: it steers the turn, or starts one."""

    method = "queue.promote"
    id: str


class QueueResume(ChatCommand[Done], kw_only=True):
    """Go on with a queue that a cancel, a failure or a restart paused."""

    method = "queue.resume"


class AgentControls(ChatCommand[Controls], kw_only=True):
    """The agent's options and slash commands. An ACP agent that has not yet told them is started."""

    method = "agent.controls"
    repeatable = True


class AgentSetOption(ChatCommand[Controls], kw_only=True):
    """Set one of the agent's options, named by its id or category, to a choice's value or title."""

    method = "agent.set_option"
    repeatable = True
    option: str
    value: str
