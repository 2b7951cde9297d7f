"""Refusals that several tools share."""

import errno
import os
import re

from stagedoor.actors.workspace.changes import Refusal
from stagedoor.protocol.text import shorten

SHOWN_PATH_CHARS = 500

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_BY_ERRNO = {
    errno.ENOENT: ("not_found", "Check the path with list_directory or search."),
    errno.ENOTDIR: ("not_a_directory", "A part of the path is a file."),
    errno.EISDIR: ("is_directory", "Name a file."),
    errno.ENAMETOOLONG: ("bad_path", "Use a shorter name."),
    errno.EILSEQ: ("bad_path", "Use another name."),
    errno.ELOOP: ("bad_path", "Check where its symlinks point."),
    errno.ENOSPC: ("disk_full", "Ask the user to free some space."),
    errno.EDQUOT: ("disk_full", "Ask the user to free some space."),
    errno.EFBIG: ("disk_full", "The disk takes no file of this size."),
    errno.EROFS: ("read_only", "Ask the user to make it writable."),
}


def shown(path: str) -> str:
    """A path on one line, with control characters and bytes that are not UTF-8 as `\\xNN`."""
    return _UNPRINTABLE.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", shorten(path, SHOWN_PATH_CHARS))


def from_os_error(error: OSError, path: str, *, writing: bool = False) -> Refusal:
    if error.errno in (errno.EACCES, errno.EPERM):
        code, advice = "read_only" if writing else "permission_denied", "Ask the user for access."
    else:
        code, advice = _BY_ERRNO.get(error.errno or 0, ("io_error", "Tell the user if it happens again."))
    cause = os.strerror(error.errno) if error.errno else "I/O error"
    if writing:
        return Refusal(code, f"Cannot write {shown(path)}: {cause}. Nothing was changed. {advice}")
    return Refusal(code, f"Cannot open {shown(path)}: {cause}. {advice}")


def not_found(path: str) -> Refusal:
    return Refusal(
        "not_found", f"{shown(path)} does not exist. Check the path with list_directory or search."
    )


def read_only(path: str) -> Refusal:
    return Refusal(
        "read_only", f"{shown(path)} is read-only, and was not changed. Ask the user to unlock it."
    )


def too_large(path: str, size: int, max_bytes: int, advice: str = "") -> Refusal:
    text = f"{shown(path)}: {size:,} bytes is over the limit of {max_bytes:,} (limits.file_bytes). {advice}"
    return Refusal("too_large", text.rstrip())


def secret(path: str) -> Refusal:
    return Refusal(
        "secret", f"{shown(path)} holds credentials, so its content is kept from you. Ask the user instead."
    )


def binary(path: str) -> Refusal:
    return Refusal("not_text", f"{shown(path)} is a binary file, not text.")


def conflict(path: str, reason: str) -> Refusal:
    """Worded to fit a proposal and an undo alike."""
    advice = (
        "Nothing was written. Read the file as it is now, and make the change anew if it is still needed."
    )
    text = f"Conflict in {shown(path)}: {reason}. {advice}"
    return Refusal("conflict", text, cause=f"{reason}.")
