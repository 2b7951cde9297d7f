"""Drafts, as chats and agents use them.

A view is a process's way into its chat's draft. All views of a chat show the same files. A failure is a
`Refusal`, and calls on one draft take turns.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Protocol, TypeVar

from msgspec import Struct

from stagedoor.actors.change import Change
from stagedoor.actors.draft.draft import Draft, Role
from stagedoor.actors.draft.manifest import Landed
from stagedoor.actors.draft.settings import DraftKey
from stagedoor.actors.draft.surface import Access, Outlets
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.actors.workspace.disk import Disk
from stagedoor.protocol.commands.drafts import Entrance
from stagedoor.protocol.shapes import DraftInfo, Protection
from stagedoor.runtime.sandbox.processes import Launch

R = TypeVar("R")


class NeverRan(Refusal):
    """The view could not be set up around its process, whose exit code says nothing. From `collect`."""


class Collected(Struct, frozen=True):
    paths: list[str]  # to offer for review, in an order in which they can be applied; none with `draft` on
    kept: list[str] = []  # what stays in the draft: outermost git-ignored paths, and `.git`
    moves: dict[str, str] = {}  # for a new path, the deleted one that it was moved from; both are in `paths`
    cautions: dict[str, str] = {}  # paths that wait for a person in every mode, each with the reason
    notes: list[str] = []  # for the agent: what stays in the draft, in plain words
    remarks: list[str] = []  # for the agent and the person: what can never leave it
    changed: str = ""  # with `draft` on: a line that names what was written


class DraftNews(Struct, frozen=True):
    """For the draft's chat."""

    version: str
    info: DraftInfo | None  # with `draft` on
    for_agent: list[str]


class View(Protocol):
    @property
    def root(self) -> str:
        """Where a process in the view finds the workspace."""

    async def launch(self, launch: Launch, ports: Sequence[int] = ()) -> Launch:
        """How to run, in the view, what would otherwise run on the real folder. `ports` lead to its gate."""

    async def outlets(self) -> Outlets: ...

    async def entrance(self, visit: str) -> Entrance:
        """How a person's own program gets in."""

    def limit(self, stop: Callable[[str], None]) -> None:
        """Call `stop` with the cause, if the draft outgrows its room. Its new files are then removed."""

    async def check_room(self) -> None:
        """Once its processes have ended: raise `draft_full` if they took too much."""

    async def collect(self, edited: Collection[str] = ()) -> Collected:
        """What was written since the last `collect`. Files `edited` by name are reviewed even if ignored.

        But in a session, its processes have ended.
        """

    async def change(self, path: str) -> Change | None:
        """The change of a collected path, or None if there is none any more."""

    async def refresh(self, decided: Sequence[str] = ()) -> None:
        """While its process lives: show the real folder's later edits, and drop the `decided` changes."""

    async def close(self) -> None:
        """Once its processes are gone. With `draft` off, what it wrote and nobody accepted is dropped.

        No cancellation stops this, and a failure is only logged: by now its outcome must be told.
        """


class Drafts(Protocol):
    tell: Callable[[str, DraftNews], None]  # gives the news to a chat

    @property
    def protection(self) -> Protection: ...

    @property
    def sizes(self) -> Mapping[str, int]:
        """The bytes of each chat's draft and temp folder, as last counted."""

    def exists(self, chat: str) -> bool:
        """If not, the chat sees just the real folder."""

    async def open(self, key: DraftKey, role: Role, access: Access) -> View:
        """A cancellation stops the making of a copy, and leaves no view."""

    async def disk(self, key: DraftKey) -> Disk:
        """The draft as it is now, for file tools to read."""

    async def ask(self, key: DraftKey, step: Callable[[Draft], R]) -> R:
        """Run a step in a thread. It may raise an `RpcError` too. A cancellation waits for it."""

    async def others(self, key: DraftKey) -> dict[str, set[str]]:
        """The paths that each other draft of the workspace changes."""

    async def fork(self, key: DraftKey, chat: str, turn: str | None, landed: Landed) -> DraftInfo:
        """Give a new chat a copy of the draft, as it is or as it was just before the turn."""

    async def forget(self, chat: str) -> None:
        """Remove a chat's draft. A failure is only logged."""
