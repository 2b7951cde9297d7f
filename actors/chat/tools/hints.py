"""What a confined command's errors may mean, and which key of the config would mend them."""

import re

from stagedoor.protocol.shapes import Protection

_REFUSED_WRITE = {
    "overlay": re.compile("Read-only file system|EROFS"),
    "copy": re.compile("Permission denied(?! \\()|EACCES|Operation not permitted"),  # not ssh's "(publickey)"
}
_WRITABLE = (
    "Outside the workspace and $TMPDIR, the machine is read-only for commands. If one must write there, "
    "the user can list the folder under `[view] writable` in Stagedoor's config."
)
_NO_LOGIN = re.compile(r"Permission denied \(publickey|Host key verification failed|could not read Username")
_SHOW = (
    "The user's credential stores are hidden from commands that run unasked. "
    "The user can list one under `[view] show` in Stagedoor's config."
)


def hints(output: str, protection: Protection, *, has_credentials: bool) -> list[str]:
    if not protection.confined:
        return []
    found = [_WRITABLE] * bool(_REFUSED_WRITE[protection.kind].search(output))
    return found + [_SHOW] * bool(not has_credentials and _NO_LOGIN.search(output))
