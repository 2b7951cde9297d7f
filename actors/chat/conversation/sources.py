"""Getting at the bytes of an attachment, without harm from a pipe, a device or a huge file."""

import itertools
import os
import stat

from stagedoor.actors.chat.conversation.content import SNIFF_BYTES, starts_as_media
from stagedoor.protocol.text import clean


class Unreadable(Exception):
    """The text says why."""


def read_start(real_path: str, max_bytes: int) -> tuple[bytes, int]:
    """The start of a regular file, and its whole size."""
    try:
        # Looked at first, since merely opening a device can act on it.
        if stat.S_ISREG(os.lstat(real_path).st_mode):
            with open(os.open(real_path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
                status = os.fstat(file.fileno())
                if stat.S_ISREG(status.st_mode):
                    data = file.read(min(max_bytes, status.st_size))
                    return data, status.st_size if len(data) == max_bytes else len(data)
    except OSError as error:
        raise Unreadable(f"cannot be read: {error.strerror}") from error
    raise Unreadable("not a regular file")


def is_image_or_pdf(path: str) -> bool:
    try:
        if not os.path.isfile(path):
            return False
        head, _ = read_start(os.path.realpath(path), SNIFF_BYTES)
    except (Unreadable, OSError):
        return False
    return starts_as_media(head)


def list_folder(real_path: str, max_entries: int) -> bytes:
    try:
        with os.scandir(real_path) as entries:
            names = sorted(
                clean(entry.name) + ("/" if entry.is_dir(follow_symlinks=False) else "")
                for entry in itertools.islice(entries, max_entries + 1)
            )
    except OSError as error:
        raise Unreadable(f"cannot be listed: {error.strerror}") from error
    if len(names) > max_entries:
        names[max_entries:] = [f"(more than {max_entries} entries)"]
    return "\n".join(names or ["(empty)"]).encode()
