"""In a user namespace root's files seem to be nobody's, and ssh refuses to include such a file."""

import glob
import os
import re
from contextlib import suppress

SYSTEM_CONFIG = "/etc/ssh/ssh_config"
_INCLUDE = re.compile(rb"^[ \t]*include[ \t=]+([^#\n]*)", re.IGNORECASE | re.MULTILINE)


def copy_included(folder: str) -> dict[str, str]:
    """Blocks. For each file that the machine's config includes, a copy in `folder` to show in its place."""
    copies: dict[str, str] = {}
    waiting = [SYSTEM_CONFIG]
    while waiting:
        path = waiting.pop()
        with suppress(OSError), open(path, "rb") as file:
            text = file.read()
            if path != SYSTEM_CONFIG:
                copy = f"{folder}/ssh-{len(copies)}"
                with open(os.open(copy, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as written:
                    written.write(text)
                copies[path] = copy
            for word in b" ".join(_INCLUDE.findall(text)).split():
                pattern = os.path.join(os.path.dirname(SYSTEM_CONFIG), os.fsdecode(word.strip(b'"')))
                found = set(map(os.path.realpath, glob.glob(pattern)))
                waiting += found - {SYSTEM_CONFIG, *copies, *waiting}
    return copies
