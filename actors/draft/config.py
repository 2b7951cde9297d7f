"""The `[view]` table of the config."""

from typing import Literal

from stagedoor.runtime.config import Section


class ViewSection(Section, frozen=True, kw_only=True):
    kind: Literal["auto", "overlay", "copy", "none"] = "auto"
    writable: list[str] = []
