"""A disk that ignores letter case and refuses some names."""

import os
import shutil

import pytest

_MOUNT = 'truncate -s 16M "$0.img"; mkfs.exfat "$0.img"; mount -t exfat-fuse -o loop "$0.img" "$0"; exec "$@"'


def with_exfat(folder):
    """What to put before a command, which then finds that disk there, in a namespace of its own."""
    if os.geteuid() or not os.path.exists("/dev/fuse") or not shutil.which("mount.exfat-fuse"):
        pytest.skip("needs root, and exfat-fuse")
    return ["unshare", "--mount", "--pid", "--kill-child", "--mount-proc", "sh", "-ec", _MOUNT, folder]
