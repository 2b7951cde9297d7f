"""The values that results and events share."""

from typing import Any, Literal

from msgspec import Struct

from stagedoor.protocol.lifecycle import OpenState, Status

Mode = Literal["supervised", "sandboxed", "auto"]
Network = Literal["ask"]
Action = Literal["accept", "reject"]
Resolution = Literal["accepted", "merged", "rejected", "withdrawn", "expired"]
Result = Literal["applied", "started", "rejected", "conflict", "failed"]
PendingKind = Literal["create", "edit", "delete", "command"]
DiskState = Literal["unchanged", "mergeable", "conflict"]
ChatStatus = Literal["idle", "working", "waiting", "failed"]
# Why a chat needs a person. ready: its draft can be reviewed. cut_off: a restart ended its work.
Need = Literal["waiting", "cut_off", "failed", "ready"]
Route = Literal["steer", "queue", "interrupt", "coalesce", "shell"]
AttachmentKind = Literal["image", "pdf", "text", "binary", "directory", "secret"]
Answer = str | int | float | bool | list[str]


class Shape(Struct, kw_only=True, omit_defaults=True):
    """Sent by the server. A field at its default is left out; unknown fields are ignored."""


class Tally(Shape, kw_only=True):
    """What became of the files that a command changed. A rename counts once."""

    files: int
    applied: int = 0
    unchanged: int = 0  # accepted, with nothing left to write
    rejected: int = 0
    conflicts: int = 0
    failed: int = 0
    withdrawn: int = 0


class Outcome(Shape, kw_only=True):
    """How an operation ended. `text` is written for a model to read."""

    op: str
    status: Status
    text: str
    code: str | None = None
    path: str | None = None
    diff: str | None = None  # of what landed
    merged: bool = False  # what landed differs from the proposal; `text` says how
    note: str | None = None
    changes: list[str] = []  # ids of the changes that landed, for `change.undo`
    exit_code: int | None = None
    signal: int | None = None
    stdout: str | None = None
    stderr: str | None = None
    truncated: bool | None = None
    latest: str | None = None  # where it wrote to both streams: the end of the two, in the order written
    tally: Tally | None = None
    remarks: list[str] = []  # for a person: processes that were killed, writes discarded, what stayed behind
    kept: list[str] = []  # what stayed in the draft: ignored output, and `.git` for commits and stashes
    job: str | None = None  # the operation that a background command goes on as
    attachments: "list[Attachment]" = []  # images and PDFs that the built-in agent's model was shown


class Hunk(Shape, kw_only=True):
    """A maximal run of changed lines.

    It replaces `old_count` lines from line `old_start` (from 1) with `new_count` lines. With a count of 0
    the start is the line before which the gap lies. Texts keep their line endings. `before` and `after`
    are up to three unchanged lines around it, which stop at a neighbouring hunk.
    """

    index: int
    old_start: int
    old_count: int
    new_start: int
    new_count: int
    old_text: str
    new_text: str
    before: str = ""
    after: str = ""


class Choice(Shape, kw_only=True):
    value: str
    title: str
    description: str = ""


class Field(Shape, kw_only=True):
    """One thing that a question asks. `one` takes a `value` of its choices, and `many` a list of them."""

    name: str
    kind: Literal["text", "number", "integer", "boolean", "one", "many"]
    title: str
    description: str = ""
    required: bool = False
    choices: list[Choice] = []
    default: Answer | None = None
    # Of a number, of a text's length, or of how many are chosen.
    minimum: int | float | None = None
    maximum: int | float | None = None


class Question(Shape, kw_only=True):
    """What an agent asks a person: to fill in `fields`, or to visit `url`."""

    text: str
    fields: list[Field] = []
    url: str | None = None


class Group(Shape, kw_only=True):
    """The changes of one operation, which share its `op`. A long `command` is cut."""

    files: int  # with those that are answered, or wait for room in the queue; a rename counts once
    command: str | None = None
    exit_code: int | None = None


class Pending(Shape, kw_only=True):
    """An approval that waits. Answer it in its own `chat`, also where a parent chat shows it."""

    id: str
    chat: str
    op: str
    kind: PendingKind
    hunks: list[Hunk]
    truncated: bool
    time: float = 0
    path: str | None = None
    command: str | None = None
    host: str | None = None  # `name:port`: the question is whether `command`, which runs, may reach it
    hunk_count: int = 0
    added: int = 0
    removed: int = 0
    binary: bool = False  # it has no hunks, and is taken whole or not at all
    remarks: list[str] = []  # what the diff does not show: a new mode, a link, why it is held
    turn: str | None = None  # set where `trust_turn` applies
    suggested_rules: list[str] = []  # what `always` would store; empty where it cannot
    # A move is a create and a delete. An answer to either half counts for both.
    moved_from: str | None = None
    moved_to: str | None = None
    group: Group | None = None
    # With either of these nothing runs: `kind` is `command`, and `command` says the same in plain text.
    question: Question | None = None
    plan: str | None = None  # in Markdown; the agent asks whether to carry it out


class PendingDetail(Pending, kw_only=True):
    """A Pending whole, with every hunk. Binary sides come as `old_data` and `new_data`."""

    old_text: str
    new_text: str
    old_data: bytes | None = None
    new_data: bytes | None = None
    disk: DiskState | None = None  # the file now, against the base
    conflict: str | None = None
    clashes: list[int] = []  # the hunks that conflict with the disk; with `base`, that replace an edit there
    move_hunks: list[Hunk] | None = None  # with `moved_from`: how the file differs from what was there
    base: str | None = None  # of a `rebased` change: names the file that `old_text` shows
    resolution: Resolution | None = None  # set once it no longer waits


class Standing(Shape, kw_only=True):
    """How a change stands to its file now. `conflict` is the cause, for a person."""

    disk: DiskState
    conflict: str | None = None
    clashes: list[int] = []  # the indexes of all hunks that conflict with the disk


class Protection(Shape, kw_only=True):
    """How an agent's commands are really confined."""

    kind: Literal["overlay", "copy", "none"]
    confined: bool  # the rest of the machine is read-only, and the network can be cut
    summary: str


class DraftInfo(Shape, kw_only=True):
    """What a draft holds. It is ready for review if it has files or commits, and its chat is not working."""

    files: int
    added: int = 0
    removed: int = 0
    conflicts: int = 0
    commits: int = 0


class ChatInfo(Shape, kw_only=True):
    chat: str
    workspace: str
    mode: Mode
    title: str
    status: ChatStatus
    pending_count: int
    seq: int
    created: float
    updated: float
    agent: str | None = None
    parent: str | None = None
    draft: DraftInfo | None = None  # set where `draft` is on
    network: Network | None = None
    tokens: int = 0  # input and output, over all its `usage` events
    needs: Need | None = None  # never set for a child chat, whose parent speaks for it


class AgentOption(Shape, kw_only=True):
    """A setting of the agent's own. Among the categories are `model`, `effort` and `mode`."""

    id: str
    title: str
    value: str
    choices: list[Choice]
    category: str = ""


class AgentCommand(Shape, kw_only=True):
    """The agent carries it out when a message begins with `/` and its name."""

    name: str
    description: str = ""
    hint: str = ""  # what may follow the name


class Controls(Shape, kw_only=True):
    options: list[AgentOption] = []
    commands: list[AgentCommand] = []


class OpenOp(Shape, kw_only=True):
    op: str
    tool: str
    state: OpenState
    seq: int  # of its `op_started`
    args: dict[str, Any] = {}
    parent: str | None = None
    cancel_requested: bool = False
    text: str = ""  # of a turn: the answer so far
    reasoning: str = ""


class AppliedChange(Shape, kw_only=True):
    id: str
    op: str
    path: str
    kind: PendingKind
    seq: int  # the chat's `seq` when it landed
    time: float
    undone: bool = False
    files: int | None = None  # set for the accept of a draft, whose first file is `path`
    turn: str | None = None
    command: str | None = None  # that made it; a long one is cut
    moved_from: str | None = None  # the two halves of a move are undone and redone together
    moved_to: str | None = None


class Attachment(Shape, kw_only=True):
    """An attached file. With `dropped`, which says why, it does not reach the model."""

    name: str
    kind: AttachmentKind
    media_type: str
    sha256: str
    size: int
    source: Literal["pasted", "path", "upload"]
    path: str | None = None
    span: tuple[int, int] | None = None  # where it was pasted, in code points of the routed text
    dropped: str | None = None


class Message(Shape, kw_only=True):
    """Something that a person sent."""

    id: str
    text: str
    route: Route
    attachments: list[Attachment] = []


class Rule(Shape, kw_only=True):
    id: str
    action: Literal["allow", "deny"]
    pattern: str
    source: Literal["config", "answer"]
    workspace: str | None = None  # none: every workspace
    host: bool = False  # `pattern` names a host for the network gate, not a command


class Port(Shape, kw_only=True):
    """What a job listens on, and where a person on the server's machine reaches it."""

    port: int
    url: str


class Job(Shape, kw_only=True):
    """A background command. `job` is also its `op`."""

    job: str
    command: str
    running: bool
    ports: list[Port] = []
