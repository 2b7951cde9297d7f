"""All that a chat reaches outside itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import trio

from stagedoor.actors.agent.interface import Agent, Surroundings
from stagedoor.actors.agent.settings import AgentSettings
from stagedoor.actors.chat.budget import Budget
from stagedoor.actors.chat.disk_share import DiskShare
from stagedoor.actors.chat.messages import ChatMessage
from stagedoor.actors.draft.interface import Drafts
from stagedoor.actors.journal.actor import JournalMessage
from stagedoor.actors.journal.rows import ChatRow
from stagedoor.actors.shell.messages import ShellMessage
from stagedoor.actors.shell.rules.book import RuleBook
from stagedoor.actors.workspace.jobs import WorkspaceRef
from stagedoor.protocol.commands.server import AgentInfo
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.shapes import Protection
from stagedoor.runtime.actor import Mailbox
from stagedoor.runtime.offload import Offload
from stagedoor.runtime.reply import Reply
from stagedoor.runtime.sandbox.hosts import Host
from stagedoor.runtime.sandbox.processes import Processes

NO_PROTECTION = Protection(
    kind="none",
    confined=False,
    summary="Views are off: commands run on the real folder, and what they write is not reviewed.",
)


class Agents(Protocol):
    @property
    def settings(self) -> Mapping[str, AgentSettings]: ...

    def infos(self) -> list[AgentInfo]: ...

    def make(self, name: str, surroundings: Surroundings) -> Agent: ...


class Directory(Protocol):
    """The chats' supervisor, as a chat sees it."""

    draining: bool  # the server is stopping

    def post(self, chat: str, message: ChatMessage) -> None: ...

    def create(self, row: ChatRow, reply: Reply[None]) -> None: ...

    def nudge_soon(self, chat: str) -> None:
        """Send the chat a `Nudge` within a moment."""

    def rest(self, chat: str, seconds: float | None) -> None:
        """The chat may leave memory after `seconds`; None takes that back."""

    def retire(self, chat: str) -> None:
        """Take the chat out of memory now."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Services:
    limits: Limits
    journal: Mailbox[JournalMessage]
    workspaces: Mapping[str, WorkspaceRef]  # by root; the default comes first
    shell: Mailbox[ShellMessage]
    processes: Processes  # for agents that are processes
    drafts: Drafts | None
    agents: Agents
    rulebook: RuleBook
    budget: Budget
    disk_share: DiskShare
    offload: Offload
    now: Callable[[], float]
    new_id: Callable[[], str]
    environment: Mapping[str, str]  # for commands: it holds no token or key
    attachments: str  # a folder, with one for each chat in it
    displaced: str  # likewise: what accepted large files and folders replaced, for an undo
    hidden: Sequence[str]
    path_guard: bool
    door: Host | None  # where the server listens, if on a real port
    # Large images take seconds, and must leave some of `offload` to judge other chats' commands.
    attachment_slots: trio.CapacityLimiter = field(default_factory=lambda: trio.CapacityLimiter(2))

    def attachments_of(self, chat: str) -> str:
        return f"{self.attachments}/{chat}"

    @property
    def protection(self) -> Protection:
        return self.drafts.protection if self.drafts else NO_PROTECTION
