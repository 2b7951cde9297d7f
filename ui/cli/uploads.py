"""Attaching a file of this machine, which the server may not be able to see."""

import stat
from pathlib import Path

from stagedoor.protocol.commands.conversation import Attach
from stagedoor.protocol.limits import Limits
from stagedoor.ui.cli.failure import Failure


def upload(path: Path, limits: Limits) -> Attach:
    try:
        facts = path.stat()
        if stat.S_ISDIR(facts.st_mode):
            return Attach(path=str(path.absolute()))  # the server lists it, if it is in the workspace
        if not stat.S_ISREG(facts.st_mode):
            raise Failure(f"cannot attach {path}: it is not a regular file")
        if facts.st_size > limits.frame_bytes:
            raise Failure(f"cannot attach {path}: it is over the server's {limits.frame_bytes:,} bytes")
        return Attach(name=path.name, data=path.read_bytes())
    except OSError as error:
        raise Failure(f"cannot attach {path}: {error.strerror}") from error
    except ValueError as error:
        raise Failure(f"cannot attach {path}: {error}") from error
