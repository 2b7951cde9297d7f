"""Commands that show, answer and undo changes."""

from stagedoor.protocol.commands.base import ChatCommand, Command, Done
from stagedoor.protocol.commands.chats import Count, Seq
from stagedoor.protocol.shapes import (
    Action,
    Answer,
    AppliedChange,
    Pending,
    PendingDetail,
    Result,
    Shape,
    Standing,
)


class Pendings(Shape, kw_only=True):
    pending: list[Pending]


class InboxWatch(Command[Pendings], kw_only=True):
    """What waits in all chats, oldest first; then their `pending_added` and `pending_resolved` events."""

    method = "inbox.watch"
    repeatable = urgent = True


class InboxUnwatch(Command[Done], kw_only=True):
    """Stop the inbox's events."""

    method = "inbox.unwatch"
    repeatable = urgent = True


class PendingList(ChatCommand[Pendings], kw_only=True):
    """What waits in a chat and its child chats, oldest first."""

    method = "pending.list"
    repeatable = urgent = True


class PendingGet(ChatCommand[PendingDetail], kw_only=True):
    """An approval whole. A change that `expired` in a crash stays readable."""

    method = "pending.get"
    repeatable = urgent = True
    id: str


class PendingCheck(ChatCommand[Standing], kw_only=True):
    """Whether the file has changed since the proposal: `pending.get` without the texts, for polling."""

    method = "pending.check"
    repeatable = True
    id: str


class Answered(Shape, kw_only=True):
    id: str
    result: Result
    text: str = ""  # for a person: why it conflicted or failed, or what was merged


class PendingResolve(ChatCommand[Answered], kw_only=True):
    """Answer an approval; the result comes once it is true. Keeping no hunk is a reject.

    `trust_turn` lets the turn's further writes through. `always` stores the Pending's `suggested_rules`.
    A question is accepted with `answers`, by the names of its fields.
    """

    method = "pending.resolve"
    urgent = True
    id: str
    action: Action
    hunks: list[int] | None = None
    text: str | None = None
    note: str | None = None
    trust_turn: bool = False
    always: bool = False
    answers: dict[str, Answer] | None = None


class Results(Shape, kw_only=True):
    results: list[Answered]


class PendingResolveAll(ChatCommand[Results], kw_only=True):
    """Answer the chat's approvals, or those of `ids` that still wait. An accept passes over questions."""

    method = "pending.resolve_all"
    urgent = True
    action: Action
    ids: list[str] | None = None
    note: str | None = None


class Changes(Shape, kw_only=True):
    changes: list[AppliedChange]


class ChangeList(ChatCommand[Changes], kw_only=True):
    """The chat's applied changes, newest first; with `before`, those with a lower `seq`."""

    method = "change.list"
    repeatable = True
    before: Seq | None = None
    limit: Count | None = None


class ChangeUndo(ChatCommand[Results], kw_only=True):
    """Undo change `id`, or all that landed after event `since` (newest first), or else the last one.

    Later edits are kept, or the result is `conflict`. A change's id is that of its approval.
    """

    method = "change.undo"
    id: str | None = None
    since: Seq | None = None
