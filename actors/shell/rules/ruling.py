"""Whether a command is refused, held or run unasked: the one place that decides it."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from stagedoor.actors.shell.rules.judge import Verdict
from stagedoor.protocol.shapes import Mode

_UNCONFINED = "Asked although the chat is sandboxed: this server cannot confine commands."
_NETWORKED = "Asked although the chat is sandboxed: the agent runs this itself, with the network."
_UNCHECKED = "Asked in every mode: it is too tangled to be checked against the deny rules."


class Ruling(NamedTuple):
    action: Literal["refuse", "hold", "run"]
    reasons: list[str]  # for a refusal; or for a hold that the mode alone does not explain


def rule_on(verdict: Verdict, modes: Collection[Mode], *, confined: bool, networked: bool = False) -> Ruling:
    """Of the `modes` that the chat has had since it asked, the stricter counts.

    A `networked` command has the network even in a sandboxed chat.
    """
    if verdict.decision == "deny":
        return Ruling("refuse", [f"The user's rule `{verdict.rule}` forbids this command."])
    reasons = []
    if "sandboxed" in modes and (networked or not confined):
        reasons.append(_NETWORKED if networked else _UNCONFINED)
    if verdict.unchecked:
        reasons.append(_UNCHECKED)
    if verdict.decision == "allow" or not (reasons or "supervised" in modes):
        return Ruling("run", [])
    return Ruling("hold", reasons)
