"""The `[shell]` and `[network]` tables of the config."""

from stagedoor.runtime.config import Section
from stagedoor.runtime.sandbox.hosts import check_rules


class ShellSection(Section, frozen=True, kw_only=True):
    allow: list[str] = []
    deny: list[str] = []


class NetworkSection(Section, frozen=True, kw_only=True):
    allow: list[str] = []
    deny: list[str] = []

    def __post_init__(self) -> None:
        check_rules([*self.allow, *self.deny])
