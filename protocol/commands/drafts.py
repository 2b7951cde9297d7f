"""Commands that show a chat's draft, and bring it home."""

from typing import Literal

from msgspec import Struct, field

from stagedoor.protocol.commands.base import ChatCommand, Done
from stagedoor.protocol.commands.chats import ChatCreated
from stagedoor.protocol.shapes import Hunk, Shape


class DraftFile(Shape, kw_only=True):
    """A file that differs from the real folder. A rename is named by its new path."""

    path: str
    kind: Literal["create", "edit", "delete", "rename"]
    moved_from: str | None = field(name="from", default=None)
    added: int = 0
    removed: int = 0
    conflict: bool = False  # it clashes with an edit in the real folder
    whole: bool = False  # it has no hunks: it is binary, a symlink or over `file_bytes`
    remarks: list[str] = []  # what the diff does not show
    warning: str | None = None  # it holds credentials, or would run code on the person's machine unasked
    revision: str = ""  # opaque; differs once the draft's author has changed this file again
    overlaps: list[str] = []  # other chats whose drafts change it too


class DraftCommit(Shape, kw_only=True):
    id: str
    subject: str


class IgnoredOutput(Shape, kw_only=True):
    """A git-ignored folder or file that only the draft has in this state."""

    path: str
    files: int
    bytes: int
    advice: str | None = None  # why it would not work in the real folder, and what to run instead
    warning: str | None = None  # it is a credential or can run code, or to take it deletes real files


class DraftPage(Shape, kw_only=True):
    version: str
    files: list[DraftFile]
    commits: list[DraftCommit]  # oldest first
    ignored: list[IgnoredOutput]
    next: str | None = None
    stashes: int = 0
    branches: list[str] = []  # besides its current one, with commits that only the draft has
    switched: str | None = None  # for a person: the real folder is on another branch than the draft began on
    turns: list[str] = []  # that have a checkpoint, oldest first


class DraftGet(ChatCommand[DraftPage], kw_only=True):
    """The draft's net change, by path. With `turn`, the files that this turn changed, for reading only."""

    method = "draft.get"
    for_agents = repeatable = True
    cursor: str | None = None
    turn: str | None = None


class DraftDetail(Shape, kw_only=True):
    """Sides with no hunks come as `old_data` and `new_data`, unless they are over `file_bytes`."""

    version: str
    hunks: list[Hunk]
    old_text: str
    new_text: str
    file: DraftFile
    clashes: list[int] = []  # hunks that would replace an edit made in the real folder
    old_data: bytes | None = None
    new_data: bytes | None = None


class DraftFileGet(ChatCommand[DraftDetail], kw_only=True):
    """One file, against the real file as it is now. With `turn`, what that turn did to it."""

    method = "draft.file"
    repeatable = True
    path: str
    turn: str | None = None


class Patch(Shape, kw_only=True):
    version: str
    patch: bytes
    left_out: list[str] = []  # files over `file_bytes`


class DraftPatch(ChatCommand[Patch], kw_only=True):
    """The net change of all files, or of `paths`, as a patch that `git apply` takes."""

    method = "draft.patch"
    repeatable = True
    paths: list[str] | None = None


class FileChoice(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A whole file, some of its `hunks`, or a `text` in its place."""

    path: str
    hunks: list[int] | None = None
    text: str | None = None


class Accepted(Shape, kw_only=True):
    result: Literal["applied", "conflict", "failed"]
    id: str | None = None  # for `change.undo`; none where there was nothing to write
    conflicts: list[str] = []
    text: str = ""  # for a person


class DraftAccept(ChatCommand[Accepted], kw_only=True):
    """Land `files` (default: all) and `ignored` output, wholly or not at all. The rest stays in the draft.

    A file that clashes lands only as `hunks` or a `text`.
    """

    method = "draft.accept"
    urgent = True
    version: str
    files: list[FileChoice] | None = None
    ignored: list[str] = []
    note: str | None = None


class DraftDiscard(ChatCommand[Done], kw_only=True):
    """Drop `files` (default: all), or some of their hunks, and `ignored` output from the draft."""

    method = "draft.discard"
    urgent = True
    version: str
    files: list[FileChoice] | None = None
    ignored: list[str] = []
    note: str | None = None


class Branched(Shape, kw_only=True):
    commit: str
    left_out: list[str] = []  # changed files of submodules and nested repositories


class DraftBranch(ChatCommand[Branched], kw_only=True):
    """Make a real branch of the agent's commits, and one more for what it left uncommitted."""

    method = "draft.branch"
    version: str
    name: str
    message: str | None = None


class Entrance(Shape, kw_only=True):
    """On the server's machine, run `argv` followed by a program, in `cwd`, with `env` added."""

    visit: str
    argv: list[str]
    cwd: str
    env: dict[str, str]


class DraftEnter(ChatCommand[Entrance], kw_only=True):
    """Keep the draft open for a person's own program, until `draft.leave` or the end of the connection."""

    method = "draft.enter"


class DraftLeave(ChatCommand[Done], kw_only=True):
    """End a visit. What it wrote is part of the draft."""

    method = "draft.leave"
    urgent = True
    visit: str


class ChatRewind(ChatCommand[Done], kw_only=True):
    """Put the draft and the conversation back to just before the turn `op`. Ignored output stays."""

    method = "chat.rewind"
    op: str
    only: Literal["files", "conversation"] | None = None


class ChatFork(ChatCommand[ChatCreated], kw_only=True):
    """A new chat with the conversation and draft of now, or of just before the turn `op`."""

    method = "chat.fork"
    op: str | None = None
