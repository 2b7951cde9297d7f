"""Recognising a delete and a create as the two halves of a move."""

import os
from collections.abc import Callable, Mapping

from stagedoor.actors.change import Content
from stagedoor.actors.draft.contents import Version

_MOST_PAIRS = 40_000  # past this, only files of one name are compared by their lines
_LEAST_LIKENESS = 0.5


def find_moves(
    deleted: Mapping[str, Version], created: Mapping[str, Version], load: Callable[[str], Content | None]
) -> dict[str, str]:
    """For each created path that is a deleted file, as it was or edited, the path that it had."""
    moves: dict[str, str] = {}
    for key in (
        lambda path, version: (version.digest, os.path.basename(path)),
        lambda path, version: version.size and version.digest,
    ):
        sources: dict[object, list[str]] = {}
        for path in sorted(deleted.keys() - moves.values(), reverse=True):
            sources.setdefault(key(path, deleted[path]), []).append(path)
        for path in sorted(created.keys() - moves.keys()):
            if (mark := key(path, created[path])) and sources.get(mark):
                moves[path] = sources[mark].pop()
    old = sorted(path for path in deleted.keys() - moves.values() if deleted[path].kind == "file")
    new = sorted(path for path in created.keys() - moves.keys() if created[path].kind == "file")
    return moves | _edited_moves(old, new, load)


def _edited_moves(old: list[str], new: list[str], load: Callable[[str], Content | None]) -> dict[str, str]:
    if len(old) * len(new) <= _MOST_PAIRS:
        pairs = [(source, target) for source in old for target in new]
    else:
        by_name = {os.path.basename(path): path for path in old}
        pairs = [(by_name[name], path) for path in new if (name := os.path.basename(path)) in by_name]
    lines = {path: _lines(load(path)) for path in {path for pair in pairs for path in pair}}
    scored = [(_likeness(lines[source], lines[target]), source, target) for source, target in pairs]
    moves: dict[str, str] = {}
    taken = set()
    for likeness, source, target in sorted(scored, reverse=True):
        if likeness >= _LEAST_LIKENESS and source not in taken and target not in moves:
            moves[target] = source
            taken.add(source)
    return moves


def _lines(content: Content | None) -> set[int]:
    return {hash(line) for line in content.data.split(b"\n") if line.strip()} if content else set()


def _likeness(one: set[int], other: set[int]) -> float:
    return len(one & other) / max(len(one), len(other), 1)
