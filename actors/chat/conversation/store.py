"""The bytes that go to a model, in a folder, each under its SHA-256."""

import os
import re
import tempfile
from pathlib import Path

from stagedoor.actors.workspace.disk import sync, sync_path
from stagedoor.protocol.shapes import Attachment


def save(store: str, sha256: str, data: bytes) -> None:
    """Durable on return."""
    folder = Path(store)
    new_folders = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=folder, prefix=".")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            sync(descriptor)
        os.replace(temporary, folder / sha256)
    except OSError:
        os.unlink(temporary)
        raise
    for changed in (folder, *(path.parent for path in new_folders)):
        sync_path(changed)


def load(store: str, attachment: Attachment) -> bytes | None:
    """What goes to the model: an image, a PDF, or UTF-8 text. None if it was dropped or is gone."""
    if attachment.dropped or not re.fullmatch("[0-9a-f]{64}", attachment.sha256):
        return None
    try:
        return Path(store, attachment.sha256).read_bytes()
    except OSError:
        return None
