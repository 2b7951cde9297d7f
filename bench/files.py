"""The 2 KB files that the benchmarks write, and the check that they landed."""

import itertools
import os
from pathlib import Path

from bench.run import expect

FILE_BYTES = 2048
_PREFIX = "file-"
_BODY = "".join(f'    total = combine(total, "item {n:02}", weight={n:02})\n' for n in range(50))


def content_of(name: str) -> str:
    return f"# {name}\n{_BODY}"[: FILE_BYTES - 1] + "\n"


class Files:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.accepted: set[str] = set()
        self._numbers = itertools.count()

    def new_name(self) -> str:
        return f"{_PREFIX}{next(self._numbers)}.py"

    def check(self) -> None:
        """Exactly the accepted files are on the disk, each with its own bytes, and no temporary one."""
        found = {name for name in os.listdir(self.root) if name.startswith((_PREFIX, ".stagedoor"))}
        expect(found >= self.accepted, f"{len(self.accepted - found)} accepted files did not land")
        expect(found <= self.accepted, f"{len(found - self.accepted)} files landed that nobody accepted")
        for name in found:
            expect((self.root / name).read_text() == content_of(name), f"{name} has the wrong content")
