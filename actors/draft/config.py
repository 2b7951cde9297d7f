"""The `[view]` table of the config."""

import os
from typing import Literal

from stagedoor.runtime.config import Section


class ViewSection(Section, frozen=True, kw_only=True):
    kind: Literal["auto", "overlay", "copy", "none"] = "auto"
    confine: bool = True  # a copy; an overlay always is
    writable: list[str] = []
    hide: list[str] = []  # from commands that run unasked, besides the usual credential stores
    show: list[str] = []  # those of the stores that they may read

    def relative_paths(self) -> list[tuple[str, str]]:
        """Each with its key."""
        named = [(key, path) for key in ("writable", "hide", "show") for path in getattr(self, key)]
        return [(key, path) for key, path in named if not os.path.isabs(os.path.expanduser(path))]
