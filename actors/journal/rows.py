"""What the journal stores. These types are the stored format: change them only with a migration."""

from typing import Literal

from msgspec import Struct

from stagedoor.actors.change import Change, ChangeSet, Transfer
from stagedoor.protocol.codec import EncodedEvent
from stagedoor.protocol.events import Event
from stagedoor.protocol.shapes import (
    ChatInfo,
    ChatStatus,
    DraftInfo,
    Mode,
    Need,
    Network,
    Outcome,
    PendingKind,
    Rule,
)
from stagedoor.runtime.quota import Taker

# held: waits for an answer. accepted: waits for its turn to be written. writing: may be on the disk.
ChangeState = Literal["held", "accepted", "writing", "applied", "undone", "expired"]
# read: a path's digest. receipt: what a message id was answered. history: an entry. chat: one-off state.
# turn: where the conversation stood when it began.
RecordKind = Literal["read", "receipt", "history", "chat", "turn"]


class ChatRow(Struct, kw_only=True, omit_defaults=True):
    id: str
    workspace: str
    root: str
    mode: Mode
    title: str
    created: float
    updated: float
    agent: str | None = None
    parent: str | None = None
    depth: int = 0
    by_agent_token: bool = False
    connection: str | None = None  # of the agent token, that created it
    seq: int = 0
    status: ChatStatus = "idle"
    pending_count: int = 0
    busy: bool = False  # it has open operations, so a crash leaves something to recover
    last_turn_failed: bool = False
    history_start: int = 0
    history_end: int = 0
    draft: DraftInfo | None = None  # set where `draft` is on
    draft_version: str = "0"  # that watchers were last told of
    owner: str | None = None  # of a child chat: the chat whose draft it works in
    network: Network | None = None
    cut_off: bool = False  # a restart ended its work, and it has started none since
    tokens: int = 0
    options: dict[str, str] = {}  # asked for with the chat, until its agent first starts

    @property
    def taker(self) -> Taker:
        """Whose share it draws on."""
        groups = ("agent token", f"connection {self.connection}") if self.by_agent_token else ()
        return Taker(self.owner or self.id, groups)

    @property
    def is_ready(self) -> bool:
        """Its draft has something to review, and is not being worked on."""
        return bool(self.draft and (self.draft.files or self.draft.commits)) and self.status != "working"

    @property
    def needs(self) -> Need | None:
        if self.parent or self.status == "working":
            return None
        if self.status == "waiting":
            return "waiting"
        if self.cut_off:
            return "cut_off"
        if self.status == "failed":
            return "failed"
        return "ready" if self.is_ready else None

    def info(self) -> ChatInfo:
        return ChatInfo(
            chat=self.id,
            workspace=self.workspace,
            mode=self.mode,
            title=self.title,
            status=self.status,
            pending_count=self.pending_count,
            seq=self.seq,
            created=self.created,
            updated=self.updated,
            agent=self.agent,
            parent=self.parent,
            draft=self.draft,
            network=self.network,
            tokens=self.tokens,
            needs=self.needs,
        )


class OpRow(Struct, frozen=True):
    op: str
    tool: str
    fingerprint: bytes
    outcome: Outcome | None = None


class ChangeRow(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An approval or a write. Its content is stored apart, so that a new state does not rewrite it."""

    id: str
    op: str
    state: ChangeState
    kind: PendingKind
    time: float
    seq: int = 0
    path: str | None = None
    command: str | None = None
    host: str | None = None
    undoes: str | None = None
    turn: str | None = None
    moved_from: str | None = None
    moved_to: str | None = None
    twin: str | None = None  # the other half of a move
    files: int = 0  # set where the content is a `ChangeSet`, whose first file is `path`
    settles: list[str] = []  # the changes that this write of a set applies, undoes or redoes
    swapped: bool = False  # the set is in place, and a crash no longer rolls it back
    way_back: list[Transfer] = []  # what its next undo or redo transfers

    @property
    def earlier(self) -> list[str]:
        """Empty for a write that is a change of its own."""
        return self.settles or ([self.undoes] if self.undoes else [])


class Step(Struct):
    """What one chat writes at once: all of it survives a crash, or none. None deletes a row."""

    events: list[Event] = []
    ops: dict[str, OpRow] = {}
    changes: dict[str, ChangeRow | None] = {}
    contents: dict[str, Change | ChangeSet] = {}
    records: dict[tuple[RecordKind, str], bytes | None] = {}
    rules: list[Rule] = []
    erase: bool = False

    def __bool__(self) -> bool:
        return bool(self.events or self.ops or self.changes or self.records or self.rules)


class Entry(Struct, frozen=True):
    """A step, ready to be stored and then published."""

    chat: ChatRow  # a copy, as it is after the step
    step: Step
    encoded: list[EncodedEvent]
    listing_changed: bool

    @property
    def size(self) -> int:
        """Roughly what it adds to the journal."""
        size = sum(len(event.json) for event in self.encoded)
        size += sum(content.size for content in self.step.contents.values())
        return size + sum(len(body) for body in self.step.records.values() if body)


class StoredChat(Struct, frozen=True, kw_only=True):
    """What a chat needs to come back into memory."""

    row: ChatRow
    known_ops: set[str] = set()
    receipts: set[str] = set()
    reads: dict[str, str] = {}
    state: dict[str, bytes] = {}
    open_ops: list[OpRow] = []
    open_changes: list[ChangeRow] = []  # of the open operations
