"""How paths relate to each other."""

import os
from collections.abc import Sequence
from pathlib import Path


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def parents(path: str) -> list[str]:
    """The folders above a path, outermost first."""
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in range(1, len(parts))]


def lies_in(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_under(real_path: str, folders: Sequence[str]) -> bool:
    """By identity too, since a file system may ignore letter case."""
    path = Path(real_path)
    if any(path.is_relative_to(os.path.realpath(folder)) for folder in folders):
        return True
    identities = {_identity(folder) for folder in folders} - {None}
    return any(_identity(ancestor) in identities for ancestor in (path, *path.parents))


def _identity(path: str | Path) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino
