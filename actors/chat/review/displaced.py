"""What accepted large files and folders have replaced, kept for an undo: a folder for each chat and set."""

import os
from contextlib import suppress
from pathlib import Path

from msgspec import structs

from stagedoor.actors.change import Transfer
from stagedoor.actors.chat.services import Services
from stagedoor.actors.workspace.set_writing import remove_tree
from stagedoor.runtime.offload import Offload


def displaced_folder(services: Services, chat: str, ticket: str) -> str:
    return os.path.join(services.displaced, chat, ticket)


def kept_here(services: Services, way_back: Transfer) -> Transfer:
    """Its stored source names the state folder of that time, of which this one may be a copy."""
    if way_back.source is None:
        return way_back
    chat, ticket, name = Path(way_back.source).parts[-3:]
    return structs.replace(way_back, source=f"{displaced_folder(services, chat, ticket)}/{name}")


async def remove_displaced(top: str, offload: Offload, before: float) -> None:
    """Those of all chats that were made before that time."""

    def remove() -> None:
        with suppress(OSError):  # a chat was deleted meanwhile; the next pass goes on
            for folder in list(Path(top).glob("*/*")):
                if folder.stat().st_mtime < before:
                    remove_tree(str(folder))

    if os.path.isdir(top):
        await offload(remove)
