"""Which files each draft changes, so that two that touch the same one can say so without being loaded."""

import os
import threading
from contextlib import suppress

from msgspec import DecodeError

from stagedoor.actors.draft import manifest as stored
from stagedoor.actors.draft.settings import DraftKey


class Overlaps:
    """Its methods block, and any thread may call them."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._turn = threading.Lock()
        self._changed: dict[str, tuple[str, set[str]]] | None = None  # by chat: its root, and the paths

    def note(self, key: DraftKey, paths: set[str]) -> None:
        with self._turn:
            if self._all().get(key.chat, (key.root, set())) != (key.root, paths):
                stored.store(self._file(key.chat), (key.root, paths))
                self._all()[key.chat] = key.root, paths

    def others(self, key: DraftKey) -> dict[str, set[str]]:
        with self._turn:
            every = self._all().items()
            return {
                chat: paths
                for chat, (root, paths) in every
                if paths and root == key.root and chat != key.chat
            }

    def forget(self, chat: str) -> None:
        with self._turn:
            self._all().pop(chat, None)

    def _all(self) -> dict[str, tuple[str, set[str]]]:
        if self._changed is None:
            self._changed = {}
            for chat in os.listdir(self._folder):
                with suppress(OSError, DecodeError):  # it is written again when that draft is next used
                    if found := stored.load(self._file(chat), tuple[str, set[str]]):
                        self._changed[chat] = found
        return self._changed

    def _file(self, chat: str) -> str:
        return f"{self._folder}/{chat}/changed"
