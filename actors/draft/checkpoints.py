"""A draft as each turn found it and left it. Ignored output and files over `file_bytes` are left out."""

import hashlib
import os
from contextlib import suppress

from msgspec import Struct, structs

from stagedoor.actors.draft import manifest as stored
from stagedoor.actors.draft.contents import Version, examine, has_content
from stagedoor.actors.draft.draft import Draft
from stagedoor.actors.draft.manifest import Entry
from stagedoor.actors.draft.tree import UNSURE
from stagedoor.protocol.errors import RpcError

_INDEX_BYTES = 256 << 20


class Checkpoint(Struct):
    clock: int
    changes: dict[str, Entry]
    refs: dict[str, Version | None]
    pinned: bool


def begin_turn(draft: Draft, turn: str) -> None:
    draft.refresh()
    turns = draft.manifest.turns
    if turn not in turns:
        os.makedirs(f"{draft.folder}/turns", exist_ok=True)
        stored.store(_file(draft, turn, "start"), _now(draft))
        turns.append(turn)
        _forget(draft, turns[: -draft.settings.limits.draft_checkpoints])


def end_turn(draft: Draft, turn: str) -> None:
    draft.refresh()
    if turn in draft.manifest.turns:
        stored.store(_file(draft, turn, "end"), _now(draft))


def changes_of(draft: Draft, turn: str) -> dict[str, Entry]:
    """What the turn did, each file from how it found it to how it left it."""
    start = _start_of(draft, turn)
    end = stored.load(_file(draft, turn, "end"), Checkpoint) or _now(draft)
    changes = {}
    for path, entry in end.changes.items():
        if entry.revision > start.clock:
            found = start.changes[path].draft if path in start.changes else entry.base
            changes[path] = Entry(found, entry.draft, revision=entry.revision)
    for path in start.changes.keys() - end.changes.keys():
        entry = start.changes[path]
        if draft.edits.real_version(path) == entry.base:  # or else it was accepted meanwhile
            changes[path] = Entry(entry.draft, entry.base, revision=end.clock)
    return {path: entry for path, entry in changes.items() if entry.is_change}


def rewind(draft: Draft, turn: str) -> None:
    """To just before the turn. What the real folder has become since is merged in, as ever."""
    start, edits, manifest = _start_of(draft, turn), draft.edits, draft.manifest
    draft.refresh()
    wanted = {path: each for path, each in start.changes.items() if has_content(each.draft)}
    now = edits.changes()
    same = {path for path, entry in now.items() if path in start.changes and entry.revision <= start.clock}
    for new, old in edits.moves_among(start.changes).items():
        if new not in wanted and new not in same:  # it is too large to come back, so its move is taken back
            del wanted[old]
            same.discard(old)
    edits.revert(now.keys() - same)
    manifest.set_aside = {path: each for path, each in manifest.set_aside.items() if path in start.changes}
    for path in sorted(wanted.keys() - same, key=lambda path: wanted[path].draft is not None):
        entry = wanted[path]
        if entry.draft or edits.real_version(path):
            edits.write(path, draft.contents.load(entry.draft))
        unsure = {"own_stamp": UNSURE, "real_stamp": UNSURE, "revision": manifest.tick()}
        edits.entries[path] = structs.replace(entry, **unsure)
    manifest.revision = manifest.tick()
    if draft.repository:
        refs = {path: draft.contents.load(version) for path, version in start.refs.items()}
        draft.repository.restore(refs, pinned=start.pinned)
    draft.refresh(everything=True)


def forget_from(draft: Draft, turn: str) -> None:
    """The turn and all later ones are no longer part of the conversation."""
    if turn in (turns := draft.manifest.turns):
        _forget(draft, turns[turns.index(turn) :])


def _now(draft: Draft) -> Checkpoint:
    refs: dict[str, Version | None] = {}
    if repository := draft.repository:
        picture = repository.picture
        # Until it is pinned, the person's HEAD and index are the draft's.
        for path in (path for path in repository.refs() if repository.record.pinned or "refs/" in path):
            found = examine(picture.own, path, picture.status(path), _INDEX_BYTES)
            refs |= {path: draft.contents.keep(*found)} if has_content(found[0]) else {}
    changes = {path: structs.replace(entry, summary=None) for path, entry in draft.edits.changes().items()}
    return Checkpoint(draft.manifest.clock, changes, refs, bool(repository and repository.record.pinned))


def _start_of(draft: Draft, turn: str) -> Checkpoint:
    start: Checkpoint | None = stored.load(_file(draft, turn, "start"), Checkpoint)
    if start is None or turn not in draft.manifest.turns:
        most = draft.settings.limits.draft_checkpoints
        raise RpcError(
            "unknown_op", f"the draft has no checkpoint of {turn!r}; it keeps its last {most} turns"
        )
    return start


def _forget(draft: Draft, turns: list[str]) -> None:
    for turn in turns:
        draft.manifest.turns.remove(turn)
        for moment in ("start", "end"):
            with suppress(FileNotFoundError):
                os.unlink(_file(draft, turn, moment))


def _file(draft: Draft, turn: str, moment: str) -> str:
    return f"{draft.folder}/turns/{hashlib.sha256(turn.encode()).hexdigest()[:24]}.{moment}"
