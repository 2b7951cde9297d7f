"""Choosing the kind of view that this machine allows."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import trio

from stagedoor.actors.draft.config import ViewSection
from stagedoor.actors.draft.overlay import Overlay
from stagedoor.actors.draft.picture import Picture
from stagedoor.actors.draft.settings import Settings
from stagedoor.actors.draft.surface import Access
from stagedoor.actors.draft.tree import remove_folder
from stagedoor.actors.draft.views import StoredDrafts
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.shapes import Protection
from stagedoor.runtime.config import StartError
from stagedoor.runtime.offload import Threads
from stagedoor.runtime.sandbox.processes import Launch

VIEW_THREADS = 8
TRIAL_SECONDS = 20
CLEARING_WAIT_SECONDS = 0.2  # large leftovers go on being removed while the server starts

OVERLAY_SUMMARY = "Commands run in an overlay of the workspace, and the rest of the machine is read-only."
COPY_SUMMARY = (
    "Commands run in a copy of the workspace, at another path. They are not confined: they can write "
    "anywhere by an absolute path, the real workspace included, read Stagedoor's state, and use the network."
)
# A kernel setting, the value at which it forbids views, and how to mend that.
_SETTINGS = (
    ("user/max_user_namespaces", "0", "run `sysctl user.max_user_namespaces=15000`"),
    ("kernel/unprivileged_userns_clone", "0", "run `sysctl kernel.unprivileged_userns_clone=1`"),
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "give Stagedoor's Python an AppArmor profile that allows `userns`, "
        "or run `sysctl kernel.apparmor_restrict_unprivileged_userns=0`",
    ),
)


async def open_drafts(
    section: ViewSection, state: str, hidden: Sequence[str], limits: Limits
) -> StoredDrafts | None:
    """The drafts in a state folder, with the kind of view that `section` asks for."""
    offload = Threads(VIEW_THREADS)
    folder = os.path.realpath(f"{state}/drafts")
    for path in section.writable:
        if not os.path.isabs(os.path.expanduser(path)):
            raise StartError(f"[view] writable: {path!r} must be an absolute path, or start with ~")
    try:
        if os.path.lexists(f"{state}/layers"):  # where 0.1 kept what no restart was to outlive
            with trio.move_on_after(CLEARING_WAIT_SECONDS), suppress(OSError):
                await offload(lambda: remove_folder(f"{state}/layers"), abandon=True)
        if section.kind == "none":
            return None
        os.makedirs(folder, mode=0o700, exist_ok=True)
        obstacle = None if section.kind == "copy" else await offload(lambda: _overlay_obstacle(folder))
    except OSError as error:
        raise StartError(f"cannot keep drafts in {folder}: {error.strerror}") from error
    if obstacle and section.kind == "overlay":
        raise StartError(f'[view] kind is "overlay", but there is none: {obstacle}. {_remedy()}')
    if obstacle or section.kind == "copy":
        why = f" There is no overlay: {obstacle}." if obstacle else ""
        protection = Protection(kind="copy", confined=False, summary=COPY_SUMMARY + why)
    else:
        protection = Protection(kind="overlay", confined=True, summary=OVERLAY_SUMMARY)
    settings = Settings(
        kind="copy" if protection.kind == "copy" else "overlay",
        folder=folder,
        hidden=[folder, *map(os.path.realpath, hidden)],
        writable=section.writable,
        limits=limits,
    )
    return StoredDrafts(protection, settings, offload)


def diagnose() -> list[tuple[bool, str]]:
    """Findings about this machine: whether each is fine, and a line that says how to mend it if not."""
    with tempfile.TemporaryDirectory(prefix="stagedoor-") as folder:
        obstacle = _overlay_obstacle(os.path.realpath(folder))
    if obstacle:
        findings = [(False, f"There is no overlay: {obstacle}. {COPY_SUMMARY} {_remedy()}")]
    else:
        findings = [(True, f"Overlay views work. {OVERLAY_SUMMARY}")]
    if shutil.which("git"):
        findings.append((True, "git is there to say which output is ignored."))
    else:
        findings.append((False, "git is missing, so ignored output is offered for review too. Install git."))
    return findings


def _overlay_obstacle(folder: str) -> str | None:
    if sys.platform != "linux":
        return "only Linux has overlayfs"
    trial = f"{folder}/trial"
    try:
        remove_folder(trial)
        for name in ("real", "own", "temp"):
            os.makedirs(f"{trial}/{name}")
        picture = Picture(f"{trial}/real", f"{trial}/own")
        overlay = Overlay(trial, [picture], temp=f"{trial}/temp", hidden=[], beside=[])
        overlay.open()
        try:
            argv, env = ["/bin/sh", "-c", "mkdir x && rmdir x"], {"PATH": os.environ.get("PATH", os.defpath)}
            launch = overlay.launch(Launch(argv, overlay.root, env), Access(network=False), f"{trial}/report")
            done = subprocess.run(
                launch.argv,
                input=b"",
                capture_output=True,
                cwd=launch.cwd,
                env=launch.env,
                timeout=TRIAL_SECONDS,
            )
        finally:
            overlay.close()
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return (last_line or f"exit code {done.returncode}") if done.returncode else None
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error.__cause__ or error)
    finally:
        remove_folder(trial)


def _remedy() -> str:
    if sys.platform != "linux":
        return "For confinement, run Stagedoor in a Linux virtual machine."
    for name, forbidding, remedy in _SETTINGS:
        with suppress(OSError):
            if Path("/proc/sys", name).read_text().strip() == forbidding:
                return f"To mend it, {remedy}."
    return (
        "It needs Linux 5.12 or later with user namespaces, and the state folder on a local file system "
        "such as ext4, XFS or Btrfs. A container must allow `unshare` and `mount`, and leave /proc unmasked."
    )
