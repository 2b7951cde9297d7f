"""What a chat says to the shell runner."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from stagedoor.runtime.quota import Taker
from stagedoor.runtime.reply import Reply
from stagedoor.runtime.sandbox.processes import Launch


class Captured(Struct, frozen=True):
    """Output, head and tail. A gap is marked in the text."""

    stdout: str = ""
    stderr: str = ""
    truncated: bool = False
    latest: str | None = None  # where both streams were used: their end, in the order written


class Finished(Struct, frozen=True, kw_only=True):
    """Sent once every process is gone. `ending` says what the runner did, never what a signal suggests."""

    ending: Literal["exited", "stopped", "timed_out", "never_started"]
    output: Captured = Captured()
    exit_code: int | None = None
    signal: int | None = None
    leftovers: int = 0
    error: str | None = None  # why it could not start


class Reserve(Struct, frozen=True, kw_only=True):
    """Wait for a slot. Slots go round the chats in turn. A `Stop` frees the slot, or the place in line.

    A background job waits for nothing: the answer is False at once where it may have no job slot.
    """

    key: str  # unique on the server
    chat: str
    taker: Taker
    background: bool
    reply: Reply[bool]


class Run(Struct, frozen=True, kw_only=True):
    """Run in the slot reserved for `key`, and free it. After a `Stop` of that key it never starts."""

    key: str
    launch: Launch
    timeout_seconds: float
    on_output: Callable[[str, str], None]  # stream and text: batched, and within `output_event_bytes`
    reply: Reply[Finished]


class Peek(Struct, frozen=True):
    """The output so far; None if `key` does not run."""

    key: str
    reply: Reply[Captured | None]


class Listening(Struct, frozen=True):
    """The ports that it listens on, each with an address; none if `key` does not run."""

    key: str
    reply: Reply[dict[int, str]]


class Pause(Struct, frozen=True):
    """Stop the clock of its timeout, or let it go on."""

    key: str
    paused: bool


class Stop(Struct, frozen=True):
    key: str


ShellMessage = Reserve | Run | Peek | Listening | Pause | Stop
