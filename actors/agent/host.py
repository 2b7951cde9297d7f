"""A chat, as an agent with tools of its own knows it."""

import shlex
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple, Protocol, TypeVar

from msgspec import Struct

from stagedoor.actors.change import Change
from stagedoor.actors.draft.interface import Collected, View
from stagedoor.actors.draft.surface import Access
from stagedoor.actors.shell.messages import Captured
from stagedoor.actors.workspace.files import Files
from stagedoor.protocol.lifecycle import Status
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.shapes import (
    AgentCommand,
    AgentOption,
    Answer,
    Mode,
    Outcome,
    Protection,
    Question,
    Tally,
)
from stagedoor.protocol.text import clean, shorten
from stagedoor.runtime.offload import Offload
from stagedoor.runtime.sandbox.hosts import Host as NetworkHost
from stagedoor.runtime.sandbox.processes import Launch, Processes

R = TypeVar("R")

_REPORT_CHARS = 32_000


class Changes(Protocol):
    """What a review needs of a view."""

    async def collect(self) -> Collected: ...

    async def change(self, path: str) -> Change | None: ...


class Report(Struct):
    """What became of a view's changes."""

    lines: list[str] = []
    surprises: list[str] = []  # the lines about what did not land as it was written
    applied: list[str] = []  # change ids
    decided: list[str] = []  # paths
    statuses: list[Status] = []  # of the changes that were offered
    notes: list[str] = []
    kept: list[str] = []  # what stayed in the draft
    withdrawn: int = 0
    merged: bool = False
    remarks: list[str] = []  # the lines that a person should see too
    tally: Tally | None = None

    @property
    def text(self) -> str:
        whole = "\n".join(self.lines)
        if len(whole) <= _REPORT_CHARS:
            return whole
        return shorten("\n".join([f"{len(self.applied)} changes landed.", *self.surprises]), _REPORT_CHARS)

    def add(self, line: str, *, surprise: bool = True) -> None:
        self.lines.append(line)
        if surprise:
            self.surprises.append(line)


class Permit(Struct, frozen=True, kw_only=True):
    allowed: bool
    news: str = ""  # for the agent
    urgent: bool = False  # the news asks for something
    answers: dict[str, Answer] = {}  # to a question


class Bounds(NamedTuple):
    """How an agent's process must be confined, for the commands that its chat lets it run unasked."""

    gated: bool
    credentials: bool


def mcp_rule(server: str, tool: str) -> str:
    """An MCP tool, as the rules for commands see it."""
    return clean(shlex.join(["mcp", server, tool]))


class AgentOp(Protocol):
    """An operation that the agent carries out itself."""

    id: str
    refused: bool
    ended: bool

    def begin(self) -> None: ...

    def output(self, text: str) -> None: ...

    def end(self, status: Status, text: str, **details: Any) -> None: ...

    def refuse(self, code: str, text: str, *, urgent: bool = False) -> Permit: ...

    def withdraw(self) -> None:
        """Take back its question, if it has one."""

    def call_off(self) -> None:
        """Take back whatever it has put before a person, and let it put nothing more."""

    def abandon(self) -> None:
        """Its task has failed, and will not end it."""

    async def ask(self, question: Question) -> Permit:
        """Held in every mode."""

    async def permit_plan(self, plan: str) -> Permit:
        """Held in every mode."""

    async def permit_tool(
        self, description: str, remarks: list[str], *, in_every_mode: bool, rule: str | None = None
    ) -> Permit:
        """The rules for commands see it as the command `rule`."""

    async def permit_command(
        self, command: str, *, networked: bool, exact: bool, remarks: list[str]
    ) -> Permit:
        """A `networked` one shares the agent's open network. No allow rule trusts one that is not `exact`."""

    async def review(self, changes: Changes) -> Report: ...

    async def run_command(self, command: str) -> Outcome:
        """Run a permitted command for the agent, as any other."""

    async def peek(self) -> Captured: ...

    def stop_command(self) -> None:
        """What a command that has ended wrote stays up for review."""


class HostServices(Protocol):
    @property
    def limits(self) -> Limits: ...

    @property
    def offload(self) -> Offload: ...

    @property
    def processes(self) -> Processes: ...

    @property
    def protection(self) -> Protection: ...

    @property
    def environment(self) -> Mapping[str, str]: ...


class Host(Protocol):
    @property
    def services(self) -> HostServices: ...

    def start(self, turn: str, id: str, tool: str, args: dict[str, Any]) -> AgentOp: ...

    async def look(self, work: Callable[[Files], R]) -> R:
        """At the files as the chat's draft has them."""

    def note_read(self, path: str, digest: str) -> None:
        """The agent has seen this file, so the chat's tools may replace or delete it."""

    async def open_view(self, access: Access) -> View | None:
        """For the agent's own process. None where views are off."""

    async def bounds(self) -> Bounds: ...

    def gate(
        self,
        view: View,
        launch: Launch,
        hosts: Sequence[NetworkHost],
        rules: Sequence[str],
        tell: Callable[[str], None],
    ) -> AbstractAsyncContextManager[Launch]:
        """How to run the agent behind a gate, which lets it reach these unasked. `tell` hears of refusals."""

    async def keep_links(self, view: View, listening: Callable[[], Awaitable[dict[int, str]]]) -> None:
        """Tell people where they reach these ports, until cancelled."""

    async def write_or_rebase(self, change: Change) -> Change | None:
        """Put a change into the draft. If it must wait for a person, give it as one to the real file."""

    async def mode(self) -> Mode: ...

    async def caught_up(self) -> None:
        """Return once all that was reported so far is stored."""

    def tell_agent(self, news: str) -> None:
        """Keep it for the agent's next input."""

    async def stored_session(self) -> str | None:
        """Empty if there was one that no longer fits the conversation."""

    def store_session(self, id: str) -> None: ...

    async def options(self) -> tuple[list[AgentOption], dict[str, str]]:
        """Those that the agent last had, and the values that were asked for with the chat and are not set."""

    def show_options(self, options: list[AgentOption]) -> None: ...

    def show_commands(self, commands: list[AgentCommand]) -> None: ...
