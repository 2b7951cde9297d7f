"""Commands about the server as a whole."""

from typing import Literal

from stagedoor.protocol.commands.base import Command, Done
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.shapes import Protection, Rule, Shape


class WorkspaceInfo(Shape, kw_only=True):
    name: str
    path: str


class AgentInfo(Shape, kw_only=True):
    name: str
    kind: str  # openai, anthropic, acp or scripted
    model: str | None = None
    title: str | None = None  # the name that people know, for an agent that the server found


class AgentSought(Shape, kw_only=True):
    """An agent that the server looked for and did not find."""

    name: str  # what it will be called in `agents`
    title: str  # the name that people know
    how: str  # how to get it, in a sentence or two
    program: str | None = None  # looked for on PATH, again at each `server.info`
    install: str | None = None  # the command that installs `program`
    key: str | None = None  # the environment variable, which is read at the start


class ServerFacts(Shape, kw_only=True):
    version: str
    workspaces: list[WorkspaceInfo]
    agents: list[AgentInfo]  # the one to offer first comes first
    path_guard: bool
    protection: Protection
    limits: Limits
    agent_hint: str | None = None  # with no agent: how to get one
    agents_sought: list[AgentSought] = []  # with no agent: what was looked for


class ServerInfo(Command[ServerFacts], kw_only=True):
    """What the server offers, and how it is protected."""

    method = "server.info"
    for_agents = repeatable = True


class WorkspaceAdded(Shape, kw_only=True):
    name: str


class WorkspaceAdd(Command[WorkspaceAdded], kw_only=True):
    """Serve a folder, also after restarts. `path` is absolute or starts with `~`."""

    method = "workspace.add"
    repeatable = True
    path: str


class WorkspaceRemove(Command[Done], kw_only=True):
    """Stop serving a folder, unless a chat is at work in it. Its chats and their drafts stay."""

    method = "workspace.remove"
    name: str


class ActorStatus(Shape, kw_only=True):
    name: str
    mailbox: int
    restarts: int
    children: list["ActorStatus"] = []
    more_children: int = 0


class ChatUsage(Shape, kw_only=True):
    """What a chat and its children take of what all chats share."""

    chat: str
    takes: dict[str, int]  # by the name of the gauge that has the total


class ServerState(Shape, kw_only=True):
    uptime_seconds: float
    actors: ActorStatus
    gauges: dict[str, float]
    chats: list[ChatUsage] = []  # those that take the most of anything


class ServerStatus(Command[ServerState], kw_only=True):
    """The live actor tree, with mailbox depths and restarts, and what each chat takes."""

    method = "server.status"
    repeatable = urgent = True


class Tokens(Shape, kw_only=True):
    token: str
    agent_token: str


class TokenRotate(Command[Tokens], kw_only=True):
    """Replace tokens, and close the other connections that used them."""

    method = "token.rotate"
    which: Literal["token", "agent_token", "both"] = "both"


class Rules(Shape, kw_only=True):
    rules: list[Rule]


class RuleList(Command[Rules], kw_only=True):
    """The rules that allow or deny commands."""

    method = "rule.list"
    repeatable = True


class RuleRemove(Command[Done], kw_only=True):
    """Remove a rule that an answer stored."""

    method = "rule.remove"
    id: str
