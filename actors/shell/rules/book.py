"""The rules that allow or deny commands: those of the config, and those that answers stored."""

import hashlib
from collections.abc import Iterable
from typing import Literal

from stagedoor.actors.shell.config import ShellSection
from stagedoor.protocol.shapes import Rule


def make_rule(action: Literal["allow", "deny"], pattern: str, root: str | None = None) -> Rule:
    """An answer's rule holds for one folder. Equal rules get equal ids."""
    return Rule(
        id=hashlib.sha256(f"{action}\0{root}\0{pattern}".encode()).hexdigest()[:12],
        action=action,
        pattern=pattern,
        source="config" if root is None else "answer",
        workspace=root,
    )


class RuleBook:
    """Follows the journal: a stored rule counts from the moment that it is published."""

    def __init__(self, section: ShellSection, stored: Iterable[Rule]) -> None:
        self.rules: dict[str, Rule] = {}
        self.add(make_rule("deny", pattern) for pattern in section.deny)
        self.add(make_rule("allow", pattern) for pattern in section.allow)
        self.add(stored)

    def add(self, rules: Iterable[Rule]) -> None:
        self.rules.update((rule.id, rule) for rule in rules)

    def patterns(self, action: Literal["allow", "deny"], root: str) -> list[str]:
        return [r.pattern for r in self.rules.values() if r.action == action and r.workspace in (None, root)]
