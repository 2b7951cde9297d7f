"""Runs a Python command as on another kind of machine: `other_machine.py [nobody] [no-namespaces] -- ARGS`.

All that it changes is in namespaces of its own.
"""

import os
import sys
from pathlib import Path

from stagedoor.runtime.sandbox import launcher

NOBODY = 65534


def become_nobody():
    """Python or the project may lie in a folder that only root can enter, so such a folder is rebuilt."""
    needed = {Path(path).resolve() for path in (sys.base_prefix, sys.prefix, os.getcwd())}
    closed = {parent for path in needed for parent in path.parents if not parent.stat().st_mode & 0o001}
    launcher.call("unshare", "unshare", launcher.NEWNS)
    launcher.mount("none", "/", launcher.RECURSIVE | launcher.PRIVATE)
    trees = {path: launcher.clone(str(path)) for path in sorted(needed) if closed.intersection(path.parents)}
    for folder in closed - {folder for folder in closed if closed.intersection(folder.parents)}:
        launcher.mount("tmpfs", str(folder), 0, "mode=755")
    os.umask(0o022)
    for path, tree in trees.items():
        path.mkdir(parents=True, exist_ok=True)
        launcher.attach(tree, str(path))
    os.chdir(os.getcwd())
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    launcher.prctl(launcher.PR_SET_DUMPABLE, 1)
    reachable = [folder for folder in os.environ["PATH"].split(":") if os.access(folder, os.X_OK)]
    os.environ |= {"PATH": ":".join(reachable), "USER": "nobody", "LOGNAME": "nobody"}


def refuse_namespaces():
    user, group = os.geteuid(), os.getegid()
    launcher.call("unshare", "unshare", launcher.NEWUSER)
    launcher.write("/proc/self/setgroups", "deny")
    launcher.write("/proc/self/uid_map", f"{user} {user} 1")
    launcher.write("/proc/self/gid_map", f"{group} {group} 1")
    launcher.write("/proc/sys/user/max_user_namespaces", "0")  # the limit of this namespace alone


if __name__ == "__main__":
    end = sys.argv.index("--")
    for change in sys.argv[1:end]:
        {"nobody": become_nobody, "no-namespaces": refuse_namespaces}[change]()
    os.execv(sys.executable, [sys.executable, *sys.argv[end + 1 :]])
