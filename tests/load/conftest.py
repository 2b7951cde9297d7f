import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.server import STAGEDOOR


class SmallDisk:
    """A tmpfs in a private namespace: at `path` behind `entrance`, and at `seen` for tests."""

    def __init__(self, path, holder):
        self.path = path
        self.seen = Path(f"/proc/{holder}/root{path}")
        self.entrance = ["nsenter", f"--target={holder}", "--user", "--mount", "--preserve-credentials"]

    @property
    def free(self):
        return shutil.disk_usage(self.seen).free

    def cli(self, *args):
        command = [*self.entrance, STAGEDOOR, *args, "--state", self.path / "state"]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    def fill(self):
        """As another program would."""
        with pytest.raises(OSError, match="No space"), open(self.seen / "filler", "ab", 0) as file:
            while True:
                file.write(bytes(65536))


@pytest.fixture
def small_disk():
    """40 MB. Ask for it before `serve`, so that it outlasts the servers."""
    path = Path(tempfile.mkdtemp(prefix="disk-"))  # short, or copies would be kept on another disk
    script = 'mount -t tmpfs -o size=40m disk "$0" && echo ready && exec cat'
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(["unshare", "-Urm", "sh", "-c", script, path], **pipes) as holder:
        assert holder.stdout.readline() == b"ready\n"
        yield SmallDisk(path, holder.pid)
    path.rmdir()
