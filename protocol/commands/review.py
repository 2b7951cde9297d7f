"""Commands that show, answer and undo changes."""

from stagedoor.protocol.commands.base import ChatCommand, Command, Done
from stagedoor.protocol.commands.chats import Count, Seq
from stagedoor.protocol.shapes import (
    Action,
    Answer,
    AppliedChange,
    Hunk,
    Pending,
    PendingDetail,
    PendingKind,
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
    """What waits in a chat and its child chats, oldest first.

    With `expired`, the chat's own changes that expired and can still be applied, without their hunks.
    """

    method = "pending.list"
    repeatable = urgent = True
    expired: bool = False


class PendingGet(ChatCommand[PendingDetail], kw_only=True):
    """An approval whole. A change that `expired` in a crash stays readable.

    With `rebased`, the change from the file as it is now: both are merged, and at a clash the proposal wins.
    An answer to that one gives its `base`.
    """

    method = "pending.get"
    repeatable = urgent = True
    id: str
    rebased: bool = False


class PendingCheck(ChatCommand[Standing], kw_only=True):
    """Whether the file has changed since the proposal: `pending.get` without the texts, for polling.

    With `hunks`, `text` or `base`, how an accept with those would fare.
    """

    method = "pending.check"
    repeatable = True
    id: str
    hunks: list[int] | None = None
    text: str | None = None
    base: str | None = None


class Answered(Shape, kw_only=True):
    id: str
    result: Result
    text: str = ""  # for a person: why it conflicted or failed, or what was merged
    waiting: bool = False  # it did not land, and goes on waiting
    unchanged: bool = False  # `applied`, with nothing to write and so nothing to undo
    moved_to: str | None = (
        None  # in the answer to a group: this is a move's delete, and counts with its create
    )


class PendingResolve(ChatCommand[Answered], kw_only=True):
    """Answer an approval; the result comes once it is true. Keeping no hunk is a reject.

    `trust_turn` lets the turn's further writes through. `always` stores the Pending's `suggested_rules`.
    A question is accepted with `answers`, by the names of its fields. With `keep_waiting` or `base`, a
    change that conflicts goes on waiting.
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
    keep_waiting: bool = False
    base: str | None = None


class PendingApply(ChatCommand[Answered], kw_only=True):
    """Apply a change that expired, as an operation `apply`. One that does not land can be tried again."""

    method = "pending.apply"
    id: str
    hunks: list[int] | None = None
    text: str | None = None
    base: str | None = None


class Results(Shape, kw_only=True):
    results: list[Answered]


class PendingResolveAll(ChatCommand[Results], kw_only=True):
    """Answer the chat's approvals, or those of `ids` that still wait. An accept passes over questions.

    `op` answers that operation's group, with the changes that had no room in the queue yet; of those, an
    accept passes over any that is held in every mode. With `keep_waiting`, a change that conflicts goes on
    waiting, and so do its group's deletes.
    """

    method = "pending.resolve_all"
    urgent = True
    action: Action
    ids: list[str] | None = None
    note: str | None = None
    op: str | None = None
    keep_waiting: bool = False


class Changes(Shape, kw_only=True):
    changes: list[AppliedChange]


class ChangeList(ChatCommand[Changes], kw_only=True):
    """The chat's applied changes, newest first; with `before`, those with a lower `seq`."""

    method = "change.list"
    repeatable = True
    before: Seq | None = None
    limit: Count | None = None


class ChangeDetail(Shape, kw_only=True):
    """One file of an applied change. A `binary` one, or one over `file_bytes`, has no hunks or texts."""

    path: str
    kind: PendingKind
    hunks: list[Hunk]
    old_text: str
    new_text: str
    binary: bool = False
    paths: list[str] = []  # all the files of a draft's accept


class ChangeGet(ChatCommand[ChangeDetail], kw_only=True):
    """What an applied change did. For the accept of a draft, to `path` or else its first file."""

    method = "change.get"
    repeatable = True
    id: str
    path: str | None = None


class ChangeUndo(ChatCommand[Results], kw_only=True):
    """Undo change `id`, or all that landed after event `since` (newest first), or else the last one.

    Later edits are kept, or the result is `conflict`. A change's id is that of its approval. `op`
    undoes all the changes of an operation or a turn, wholly or not at all.
    """

    method = "change.undo"
    id: str | None = None
    since: Seq | None = None
    op: str | None = None


class ChangeRedo(ChatCommand[Results], kw_only=True):
    """Apply again the undone change `id`, or those of an operation or a turn, wholly or not at all."""

    method = "change.redo"
    id: str | None = None
    op: str | None = None
