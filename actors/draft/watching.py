"""Hearing of edits in a real folder, for as long as some draft of it has a lasting process."""

import logging
import os
import threading
from collections.abc import Callable
from typing import Any

log = logging.getLogger(__name__)

Listener = Callable[[str], None]  # called in the watcher's thread, with a path in the folder


class Watchers:
    """One for each folder, however many listen. Its methods block."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._watched: dict[str, tuple[Any, list[Listener]]] = {}

    def listen(self, root: str, listener: Listener) -> bool:
        """False where the machine can watch no more folders."""
        with self._turn:
            if root not in self._watched:
                listeners: list[Listener] = []
                try:
                    self._watched[root] = _observe(root, listeners), listeners
                except OSError as error:
                    log.warning("cannot watch %s, so jobs will not hear of edits there: %s", root, error)
                    return False
            self._watched[root][1].append(listener)
            return True

    def leave(self, root: str, listener: Listener) -> None:
        with self._turn:
            observer, listeners = self._watched[root]
            listeners.remove(listener)
            if not listeners:
                del self._watched[root]
                observer.stop()
                observer.join()


def _observe(root: str, listeners: list[Listener]) -> Any:
    from watchdog import events  # slow to import
    from watchdog.observers import Observer

    class Handler(events.FileSystemEventHandler):
        def on_any_event(self, event: events.FileSystemEvent) -> None:
            for path in map(os.fsdecode, (event.src_path, event.dest_path)):
                for listener in tuple(listeners) if path.startswith(f"{root}/") else ():
                    listener(path[len(root) + 1 :])

    kinds: list[type[events.FileSystemEvent]] = [
        events.FileCreatedEvent,
        events.FileModifiedEvent,
        events.FileDeletedEvent,
        events.FileMovedEvent,
        events.DirCreatedEvent,
        events.DirDeletedEvent,
        events.DirMovedEvent,
    ]
    observer = Observer()
    observer.schedule(Handler(), root, recursive=True, event_filter=kinds)
    observer.start()
    return observer
