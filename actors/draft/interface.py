"""The interface to copy-on-write views.

Each command, and each ACP process, gets a view of its own, so that every change has one author. A view
shows the real folder with the chat's layer over it: the git-ignored output and `.git` changes of earlier
views. A failure is a `Refusal`. Calls on a chat's views take turns.
"""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from stagedoor.actors.change import Change
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.protocol.shapes import Protection
from stagedoor.runtime.sandbox.processes import Launch


class NeverRan(Refusal):
    """The view could not be set up around its process, whose exit code says nothing. From `collect`."""


class Collected(Struct, frozen=True):
    paths: list[str]  # to offer for review, in an order in which they can be applied
    kept: list[str] = []  # what stays in the layer: topmost git-ignored and .git paths, new empty folders
    moves: dict[str, str] = {}  # for a new path, the deleted one that it was moved from; both are in `paths`
    cautions: dict[str, str] = {}  # paths that wait for a person in every mode, each with the reason
    notes: list[str] = []  # plain sentences, for the agent and the person


class View(Protocol):
    @property
    def root(self) -> str:
        """Where a process in the view finds the workspace."""

    def launch(self, launch: Launch) -> Launch:
        """How to run, in the view, what would otherwise run on the real folder. Called once."""

    async def collect(self) -> Collected:
        """What differs from the real folder, and has changed since the last `collect`."""

    async def change(self, path: str) -> Change | None:
        """The change of a collected path, or None if there is none any more."""

    async def own_version(self, path: str) -> bytes | None:
        """A regular file's content, if the view shows another than the real folder's. Refused if deleted."""

    async def refresh(self, decided: Sequence[str] = ()) -> None:
        """While its process lives: show the real folder's later edits, and drop the `decided` changes."""

    async def close(self, *, keep: bool) -> None:
        """Remove the view once its processes are gone. With `keep`, what stays goes to the chat's layer.

        A failure is only logged: by now its changes are decided, and their outcome must be told.
        """


class Views(Protocol):
    @property
    def protection(self) -> Protection: ...

    async def open(
        self,
        chat: str,
        root: str,
        *,
        network: bool,
        writable: Sequence[str] = (),
        readable: Sequence[str] = (),
    ) -> View:
        """A new view of `root`. `writable` adds paths outside it to those that the config lists.

        `readable` names paths that must stay in sight even if they lie in the machine's temp folder.
        """

    async def forget(self, chat: str) -> None:
        """Remove a chat's layer and whatever views it left. A failure is only logged."""
