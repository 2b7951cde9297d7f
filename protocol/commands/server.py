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


class ServerFacts(Shape, kw_only=True):
    version: str
    workspaces: list[WorkspaceInfo]
    agents: list[AgentInfo]  # the one to offer first comes first
    path_guard: bool
    protection: Protection
    limits: Limits
    agent_hint: str | None = None  # with no agent: how to get one


class ServerInfo(Command[ServerFacts], kw_only=True):
    """What the server offers, and how it is protected."""

    method = "server.info"
    for_agents = repeatable = True


class ActorStatus(Shape, kw_only=True):
    name: str
    mailbox: int
    restarts: int
    children: list["ActorStatus"] = []
    more_children: int = 0


class ServerState(Shape, kw_only=True):
    uptime_seconds: float
    actors: ActorStatus
    gauges: dict[str, float]


class ServerStatus(Command[ServerState], kw_only=True):
    """The live actor tree, with mailbox depths and restarts."""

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
