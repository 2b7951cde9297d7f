"""Copying a state folder, whether or not a server runs on it."""

import os
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from stagedoor.actors.draft.forks import copy_stored, standing_still, unless_overtaken
from stagedoor.actors.draft.tree import Tree, is_folder
from stagedoor.actors.journal import damage
from stagedoor.actors.server.state import JOURNAL
from stagedoor.actors.workspace.disk import sync_path

_PLAIN_FOLDERS = ("attachments", "displaced")


class BackupError(Exception):
    """Nothing was left at the target."""


def back_up(state: Path, target: Path) -> int:
    """Make `target` a state that holds all that had ended when this began, and give its number of chats.

    The journal goes first, since all that it names was stored before it. The tokens stay behind: commands
    cannot read the state, but they might read its copy.
    """
    if not (state / JOURNAL).is_file():
        raise BackupError(f"{state} holds no journal; name the server's state with --state")
    if target.resolve().is_relative_to(state.resolve()):
        raise BackupError(f"{target} lies in the state folder; name a place outside it")
    try:
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise BackupError(f"{target} exists; name a new or empty folder")
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as scratch:
            copy = Path(scratch, "state")
            copy.mkdir(mode=0o700)
            chats = _copy_journal(state / JOURNAL, copy / JOURNAL)
            for chat in chats:
                _copy_draft(state / "drafts" / chat, copy / "drafts" / chat)
                for name in _PLAIN_FOLDERS:
                    _copy_plain(state / name / chat, copy / name / chat)
            _sync_all(copy)
            copy.rename(target)
        sync_path(target.parent)
    except (OSError, sqlite3.Error) as error:
        cause = damage.describe(error) if damage.is_damage(error) else getattr(error, "strerror", None)
        raise BackupError(f"no copy was made at {target}: {cause or error}") from error
    return len(chats)


def _copy_journal(source: Path, target: Path) -> list[str]:
    target.touch(mode=0o600)
    with closing(damage.open_to_read(source)) as original, closing(sqlite3.connect(target)) as copy:
        original.backup(copy)  # in one step, and so of one moment
        if fault := damage.find_fault(copy):
            raise BackupError(f"no copy was made: {damage.describe(fault)}")
        return [chat for (chat,) in copy.execute("SELECT id FROM chats")]


def _copy_draft(source: Path, target: Path) -> None:
    """As it is between two of its steps. A chat may have none, or be deleted meanwhile, as below."""
    with suppress(FileNotFoundError), standing_still(str(source)):
        target.mkdir(parents=True)
        copy_stored(str(source), str(target))


def _copy_plain(source: Path, target: Path) -> None:
    original, copy = Tree(str(source)), Tree(str(target), ours=True)
    for path, status in original.walk(""):
        target.mkdir(parents=True, exist_ok=True)
        with unless_overtaken(original, path, status):
            copy.make_folder(path) if is_folder(status) else copy.copy(original, path, status)


def _sync_all(top: Path) -> None:
    for folder, _, names in os.walk(top):
        for path in (*(Path(folder, name) for name in names), Path(folder)):
            if not path.is_symlink() and (path.is_file() or path.is_dir()):
                with suppress(PermissionError):  # a command's file that its owner may not read
                    sync_path(path)
