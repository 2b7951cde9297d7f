"""Commands that start, wait for and cancel operations."""

from typing import Any, Literal

from stagedoor.protocol.commands.base import ChatCommand
from stagedoor.protocol.shapes import Job, Outcome, Shape


class ToolCall(ChatCommand[Outcome], kw_only=True):
    """Run a tool, and answer when it ends. A repeat of `op` never runs twice. A disconnect cancels it."""

    method = "tool.call"
    for_agents = repeatable = True
    op: str
    tool: str
    args: dict[str, Any] = {}


class OpWait(ChatCommand[Outcome], kw_only=True):
    """The outcome of an operation, also long after it ended."""

    method = "op.wait"
    for_agents = repeatable = True
    op: str


class CancelState(Shape, kw_only=True):
    state: Literal["cancelled", "cancel_requested", "ended"]


class OpCancel(ChatCommand[CancelState], kw_only=True):
    """Cancel an operation that has not started, or ask a running one to stop.

    A turn that is still queued loses its message.
    """

    method = "op.cancel"
    for_agents = urgent = repeatable = True
    op: str


class Jobs(Shape, kw_only=True):
    jobs: list[Job]


class JobList(ChatCommand[Jobs], kw_only=True):
    """The chat's background jobs that run."""

    method = "job.list"
    for_agents = repeatable = True


class JobOutput(Shape, kw_only=True):
    running: bool
    stdout: str
    stderr: str
    truncated: bool
    latest: str = ""  # the end of both streams, in the order written


class JobRead(ChatCommand[JobOutput], kw_only=True):
    """A job's output so far, head and tail."""

    method = "job.read"
    for_agents = repeatable = True
    job: str


class JobStop(ChatCommand[Outcome], kw_only=True):
    """Stop a job, and answer once all its processes are gone."""

    method = "job.stop"
    for_agents = urgent = repeatable = True
    job: str
