"""What does not keep a folder from giving way to a file of its name."""

from collections.abc import Container

from stagedoor.actors.workspace.disk import Disk

# Tools make these again whenever they are missing or stale.
CACHES = frozenset(("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"))


def holds_only_leftovers(disk: Disk, folder: str, gone: Container[str] = ()) -> bool:
    """Whether it has nothing but caches and empty folders, once the absolute paths `gone` are."""
    waiting = [folder]
    for each in waiting:
        for name in disk.names(each):
            if (path := f"{each}/{name}") not in gone and (entry := disk.stat(path)):
                if entry.kind != "folder":
                    return False
                waiting += [path] * (name not in CACHES)
    return True
