"""Amending a text in the person's own editor."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path, PurePosixPath

from stagedoor.ui.cli.failure import Failure

MAX_NAME_CHARS = 50


class ScratchFile:
    """A private file named like the real one, so that the editor knows its language."""

    def __init__(self, path: str, text: str) -> None:
        name = "".join(c if c.isalnum() or c in "._-" else "_" for c in PurePosixPath(path).name)
        self._original = text.encode()
        try:
            self.path = Path(tempfile.mkdtemp(prefix="stagedoor-")) / name[-MAX_NAME_CHARS:]
            self.path.write_bytes(self._original)
        except OSError as error:
            raise Failure(f"cannot write a file for the editor: {error.strerror}") from error

    def edit(self) -> None:
        """Blocks until the editor ends. As with git, the variable may hold arguments too."""
        editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
        # Ctrl-C belongs to the editor meanwhile. A handler, unlike SIG_IGN, is not inherited.
        previous = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            code = subprocess.call(["sh", "-c", f'{editor} "$@"', editor, self.path])
        finally:
            signal.signal(signal.SIGINT, previous)
        if code:
            raise Failure(f"the editor ({editor}) exited with {code}")

    def read(self) -> str:
        try:
            return self.path.read_bytes().decode()
        except OSError as error:
            raise Failure(f"cannot read {self.path}: {error.strerror}") from error
        except UnicodeDecodeError as error:
            raise Failure(f"{self.path} is not UTF-8 at byte {error.start}") from error

    def changed(self) -> bool:
        return self.path.is_file() and self.path.read_bytes() != self._original

    def discard(self) -> None:
        with suppress(OSError):
            shutil.rmtree(self.path.parent)
