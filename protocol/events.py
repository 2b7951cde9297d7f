"""What happens in a chat. `seq` counts a chat's events from 1 with no gap, across restarts."""

from typing import Any, Literal

from stagedoor.protocol.shapes import (
    AgentCommand,
    AgentOption,
    DraftInfo,
    Message,
    Mode,
    Outcome,
    Pending,
    PendingKind,
    Port,
    Resolution,
    Shape,
)


class BaseEvent(Shape, kw_only=True, tag_field="type"):
    # The chat fills these in as it emits the event.
    chat: str = ""
    seq: int = 0
    time: float = 0


class OpStarted(BaseEvent, kw_only=True, tag="op_started"):
    """`tool` is a tool's name, `turn`, `undo`, `job`, or a name of an ACP agent's. Long `args` are cut."""

    op: str
    tool: str
    args: dict[str, Any] = {}
    parent: str | None = None
    by: str | None = None


class OpRunning(BaseEvent, kw_only=True, tag="op_running"):
    """A command left the queue and started."""

    op: str


class PendingAdded(BaseEvent, kw_only=True, tag="pending_added"):
    """An approval waits."""

    pending: Pending


class PendingResolved(BaseEvent, kw_only=True, tag="pending_resolved"):
    """An approval no longer waits. Whether it then landed is in its operation's outcome."""

    id: str
    resolution: Resolution
    by: str | None = None
    note: str | None = None
    hunks: list[int] | None = None


class Output(BaseEvent, kw_only=True, tag="output"):
    """`stream` is `stdout` or `stderr` for a command, and `text` or `reasoning` for a turn."""

    op: str
    stream: str
    text: str


class CancelRequested(BaseEvent, kw_only=True, tag="cancel_requested"):
    """A running operation was asked to stop. At most once, and never after its end."""

    op: str
    by: str | None = None


class OpEnded(BaseEvent, kw_only=True, tag="op_ended"):
    """Exactly once for each operation."""

    op: str
    outcome: Outcome


class ChangeApplied(BaseEvent, kw_only=True, tag="change_applied"):
    """A change landed, or was redone. A file tool's only change is told by its `op_ended`."""

    op: str
    id: str
    path: str
    kind: PendingKind | None = None
    moved_from: str | None = None
    moved_to: str | None = None


class ChangeUndone(BaseEvent, kw_only=True, tag="change_undone"):
    """An applied change was taken back by the undo operation `op`."""

    op: str
    id: str
    path: str


class InputReceived(BaseEvent, kw_only=True, tag="input_received"):
    """A message is stored. It waits in the queue until `input_delivered` names it."""

    message: Message
    by: str | None = None


class InputDelivered(BaseEvent, kw_only=True, tag="input_delivered"):
    """The agent was given these messages, in turn `op`. They belong in the transcript here."""

    op: str
    messages: list[Message]


class QueueChanged(BaseEvent, kw_only=True, tag="queue_changed"):
    """All messages that now wait, steers too. Long texts are cut; `queue.list` has them whole."""

    queue: list[Message]
    paused: bool


class Usage(BaseEvent, kw_only=True, tag="usage"):
    """Tokens of one model request. `input_tokens` includes the cached ones."""

    op: str
    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    context_tokens: int | None = None  # the size of the model's window
    spent_tokens: int | None = None  # in and out, where this stands for several requests and shows the last


class Notice(BaseEvent, kw_only=True, tag="notice"):
    """A line for people. After `kind` `retry`, the text streamed by the failed request is void."""

    op: str
    kind: str
    text: str
    attachments: list[str] = []  # for `kind` `attachment`: the `sha256` of each that the model does not see


class PlanEntry(Shape, kw_only=True):
    text: str
    status: Literal["pending", "in_progress", "completed"]


class PlanChanged(BaseEvent, kw_only=True, tag="plan_changed"):
    """The agent's whole plan."""

    op: str
    entries: list[PlanEntry]


class ChildStarted(BaseEvent, kw_only=True, tag="child_started"):
    """Operation `op` handed a task to the chat `child`."""

    op: str
    child: str


class HostReached(BaseEvent, kw_only=True, tag="host_reached"):
    """The network gate let `op` through to `host`, as `name:port`. Once for each command or turn."""

    op: str
    host: str


class PortsChanged(BaseEvent, kw_only=True, tag="ports_changed"):
    """All that the job `op` now listens on. The links end with the job."""

    op: str
    ports: list[Port]


class DraftChanged(BaseEvent, kw_only=True, tag="draft_changed"):
    """The draft has a new version."""

    version: str
    draft: DraftInfo


class Rewound(BaseEvent, kw_only=True, tag="rewound"):
    """The draft, the conversation or both are as they were just before the turn `op`."""

    op: str
    files: bool
    conversation: bool
    by: str | None = None


class ChatChanged(BaseEvent, kw_only=True, tag="chat_changed"):
    """The title or the mode changed, or a person dismissed how the chat ended."""

    title: str
    mode: Mode
    by: str | None = None


class OptionsChanged(BaseEvent, kw_only=True, tag="options_changed"):
    """All of the agent's options, with their values."""

    options: list[AgentOption]


class CommandsChanged(BaseEvent, kw_only=True, tag="commands_changed"):
    """All of the agent's slash commands."""

    commands: list[AgentCommand]


class ChatDeleted(BaseEvent, kw_only=True, tag="chat_deleted"):
    """The chat's last event."""


Event = (
    OpStarted
    | OpRunning
    | PendingAdded
    | PendingResolved
    | Output
    | CancelRequested
    | OpEnded
    | ChangeApplied
    | ChangeUndone
    | InputReceived
    | InputDelivered
    | QueueChanged
    | Usage
    | Notice
    | PlanChanged
    | ChildStarted
    | HostReached
    | PortsChanged
    | DraftChanged
    | Rewound
    | ChatChanged
    | OptionsChanged
    | CommandsChanged
    | ChatDeleted
)
