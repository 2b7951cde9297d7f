"""The `[shell]` table of the config."""

from stagedoor.runtime.config import Section


class ShellSection(Section, frozen=True, kw_only=True):
    allow: list[str] = []
    deny: list[str] = []
