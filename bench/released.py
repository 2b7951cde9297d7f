"""The released commit, under build/. It runs on this Python and these libraries, so only our code differs."""

import compileall
import io
import subprocess
import tarfile
from pathlib import Path

from bench.process import REPOSITORY
from bench.run import Broken

COMMIT = "7cf4217"
_SOURCES = ("protocol", "runtime", "actors", "ui")


def check_out() -> Path:
    """A folder for `PYTHONPATH`, in which `stagedoor` is the released one."""
    folder = REPOSITORY / "build" / f"released-{COMMIT}"
    marker = folder / "stagedoor" / "__init__.py"  # with it, no part of the installed package is found
    if not marker.exists():
        command = ["git", "archive", "--prefix=stagedoor/", COMMIT, *_SOURCES]
        archive = subprocess.run(command, cwd=REPOSITORY, capture_output=True)
        if archive.returncode:
            raise Broken(f"cannot check out {COMMIT} (is this a full clone?): {archive.stderr.decode()}")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as sources:
            sources.extractall(folder, filter="data")
        compileall.compile_dir(folder, quiet=1)
        marker.touch()
    return folder
