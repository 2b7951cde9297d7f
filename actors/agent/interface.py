"""What a chat and its agent ask of each other."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Literal, Protocol, runtime_checkable

import trio
from msgspec import Struct

from stagedoor.actors.agent.history import AssistantEntry, Call, Entry, ResultEntry, SummaryEntry, UserEntry
from stagedoor.actors.agent.host import Host
from stagedoor.actors.agent.settings import AcpSettings, AgentSettings, ModelSettings
from stagedoor.protocol.events import Notice, PlanChanged, Usage
from stagedoor.protocol.shapes import AgentCommand, Attachment, Controls

Stream = Literal["text", "reasoning"]

# What every agent is told in a chat with `draft` on.
IN_DRAFT = """\
You work in a private draft of the project. Your writes go into it at once, and your commands see them. The \
person's own folder stays as it is until they review the net change, which they do later, keeping all, some \
or none of it. So do not wait or ask for approval of a change: do the whole task, test it, mend what fails, \
remove your scratch files, and finish. You may commit with git; commits stay in the draft, and the person \
can take them as a branch. You are told what they kept, and of any edit of theirs that clashes with yours. A \
command may still wait for their permission. Do not repeat or work around a rejected one."""


class TurnFailed(Exception):
    """Ends the turn as `failed`. The text is shown to people and journalled, so it holds no key."""

    def __init__(self, code: str, text: str) -> None:
        super().__init__(text)
        self.code = code
        self.text = text


class OptionRefused(Exception):
    """The text says why, and what could be set."""


class Turn(Protocol):
    """One turn, as its agent sees it. Each method is a message to the chat."""

    @property
    def op(self) -> str: ...

    def new_op(self) -> str:
        """An unused id for a tool call."""

    async def history(self) -> list[Entry]:
        """The stored entries from the last summary on, each call followed by its result."""

    async def take_input(self) -> list[UserEntry]:
        """Move what waits for this turn into the history, and return it. Call it before each step."""

    async def input_waits(self) -> None:
        """Return once `take_input` has a person's message to give."""

    def record(self, entry: AssistantEntry | SummaryEntry) -> None:
        """Add to the history. Works after a cancellation too."""

    async def call(self, calls: Sequence[Call]) -> list[ResultEntry]:
        """Run the calls of a recorded entry. Writes that follow each other are staged together."""

    def stream(self, stream: Stream, text: str) -> None: ...

    def report(self, event: Usage | Notice | PlanChanged) -> None: ...


class Agent(Protocol):
    async def run(self, turn: Turn) -> str:
        """Work until done, and return the last answer. A cancel of the turn cancels this call.

        Input that arrives after the last `take_input` makes the chat call this again, in the same turn.
        """


@runtime_checkable
class Adjustable(Protocol):
    """An agent with options of its own. Both methods are for any time, in a task of its `nursery`."""

    async def adjust(self, change: tuple[str, str] | None) -> None:
        """Tell the host its controls, after the `change`. Raises `OptionRefused` or `TurnFailed`."""

    async def follow_mode(self) -> None:
        """The chat's mode has changed."""


_COMPACT = AgentCommand(
    name="compact", description="summarise the conversation, to make room", hint="[WHAT TO KEEP]"
)
_BUILT_IN_CONTROLS, _NO_CONTROLS = Controls(commands=[_COMPACT]), Controls()


def fixed_controls(settings: AgentSettings | None) -> Controls | None:
    """None for an agent that tells its own. All chats share the result."""
    if isinstance(settings, AcpSettings):
        return None
    return _BUILT_IN_CONTROLS if isinstance(settings, ModelSettings) else _NO_CONTROLS


class Surroundings(Struct, frozen=True, kw_only=True):
    """What an agent is given when its chat first needs it."""

    chat: str
    root: str
    draft: bool  # writes go into the chat's draft at once, and are reviewed later
    may_delegate: bool
    host: Callable[[], Host]  # for operations that the agent carries out itself
    nursery: Callable[[], Awaitable[trio.Nursery]]  # it ends when the chat leaves memory
    instructions: Callable[[], Awaitable[str | None]]  # the project's AGENTS.md, or else its CLAUDE.md
    attachment_data: Callable[[Attachment], Awaitable[bytes | None]]  # None if it is gone
    # These two fit and store an image or a PDF, by name and content or by path. None if it is neither.
    attach: Callable[[str, bytes], Awaitable[Attachment | None]]
    attach_file: Callable[[str], Awaitable[Attachment | None]]
