"""The rules that allow or deny commands and hosts: those of the config, and those that answers stored."""

import hashlib
from collections.abc import Iterable
from typing import Literal

from stagedoor.actors.shell.config import NetworkSection, ShellSection
from stagedoor.protocol.shapes import Rule


def make_rule(
    action: Literal["allow", "deny"], pattern: str, root: str | None = None, *, host: bool = False
) -> Rule:
    """An answer's rule holds for one folder. Equal rules get equal ids."""
    kind = f"{action} host" if host else action
    return Rule(
        id=hashlib.sha256(f"{kind}\0{root}\0{pattern}".encode()).hexdigest()[:12],
        action=action,
        pattern=pattern,
        source="config" if root is None else "answer",
        workspace=root,
        host=host,
    )


class RuleBook:
    """Follows the journal: a stored rule counts from the moment that it is published."""

    def __init__(self, section: ShellSection, network: NetworkSection, stored: Iterable[Rule]) -> None:
        self.rules: dict[str, Rule] = {}
        self.add(make_rule("deny", pattern) for pattern in section.deny)
        self.add(make_rule("allow", pattern) for pattern in section.allow)
        self.add(make_rule("deny", pattern, host=True) for pattern in network.deny)
        self.add(make_rule("allow", pattern, host=True) for pattern in network.allow)
        self.add(stored)

    def add(self, rules: Iterable[Rule]) -> None:
        self.rules.update((rule.id, rule) for rule in rules)

    def patterns(self, action: Literal["allow", "deny"], root: str, *, host: bool = False) -> list[str]:
        rules = (rule for rule in self.rules.values() if rule.workspace in (None, root))
        return [rule.pattern for rule in rules if rule.action == action and rule.host == host]
