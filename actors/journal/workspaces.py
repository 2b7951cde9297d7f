"""The names of workspaces, and which of them were added to be served at every start."""

import sqlite3
from collections.abc import Collection, Iterator
from pathlib import PurePath


def name_workspaces(db: sqlite3.Connection, roots: Collection[str]) -> dict[str, str]:
    """The name of each root. A new one gets the shortest end of its path that tells it from all others."""
    names: dict[str, str] = dict(db.execute("SELECT root, name FROM workspaces").fetchall())
    for root in roots:
        if root not in names:
            taken = {end for other in (*names, *roots) if other != root for end in _ends(other)}
            names[root] = next(end for end in _ends(root) if end not in (*taken, *names.values()))
            db.execute("INSERT INTO workspaces VALUES (?, ?, 0)", (root, names[root]))
    return {root: names[root] for root in roots}


def forget_unused(db: sqlite3.Connection, served: Collection[str]) -> None:
    """Free the names that no chat bears and no start will serve."""
    borne = "SELECT 1 FROM chats WHERE chats.root = workspaces.root"
    sql = f"SELECT root FROM workspaces WHERE NOT added AND NOT EXISTS ({borne})"
    unused = [row for row in db.execute(sql).fetchall() if row[0] not in served]
    db.executemany("DELETE FROM workspaces WHERE root = ?", unused)


def find_root(db: sqlite3.Connection, name_or_root: str) -> str | None:
    rows = db.execute("SELECT root FROM workspaces WHERE ? IN (name, root)", (name_or_root,)).fetchall()
    return rows[0][0] if rows else None


def added_roots(db: sqlite3.Connection) -> list[str]:
    return [root for (root,) in db.execute("SELECT root FROM workspaces WHERE added ORDER BY rowid")]


def mark_added(db: sqlite3.Connection, root: str, added: bool) -> None:
    db.execute("UPDATE workspaces SET added = ? WHERE root = ?", (added, root))


def _ends(root: str) -> Iterator[str]:
    parts = PurePath(root).parts[1:] or ("root",)
    yield from ("/".join(parts[-count:]) for count in range(1, len(parts) + 1))
    yield root
