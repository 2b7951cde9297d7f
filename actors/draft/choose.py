"""Choosing the kind of view that this machine allows."""

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import trio

from stagedoor.actors.draft.config import ViewSection
from stagedoor.actors.draft.git import make_blank_repository
from stagedoor.actors.draft.interface import Views
from stagedoor.actors.draft.layer import Layer
from stagedoor.actors.draft.overlay import Overlay
from stagedoor.actors.draft.tree import Tree, remove_folder
from stagedoor.actors.draft.views import FolderViews
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.shapes import Protection
from stagedoor.runtime.config import StartError
from stagedoor.runtime.offload import Threads

VIEW_THREADS = 8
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


async def open_views(
    section: ViewSection, layers: str, hidden: Sequence[str], limits: Limits
) -> Views | None:
    """Clear what an earlier server left in `layers`, and set up the kind of view that `section` asks for."""
    offload = Threads(VIEW_THREADS)
    layers = os.path.realpath(layers)
    for path in section.writable:
        if not os.path.isabs(os.path.expanduser(path)):
            raise StartError(f"[view] writable: {path!r} must be an absolute path, or start with ~")
    try:
        earlier = os.listdir(layers) if os.path.isdir(layers) else []
        with trio.move_on_after(CLEARING_WAIT_SECONDS):
            await offload(lambda: _clear(layers, earlier), abandon=True)
        if section.kind == "none":
            return None
        os.makedirs(layers, mode=0o700, exist_ok=True)
        folder = tempfile.mkdtemp(prefix="run-", dir=layers)
        make_blank_repository(f"{folder}/blank.git")
        obstacle = None if section.kind == "copy" else await offload(lambda: _overlay_obstacle(folder))
    except OSError as error:
        raise StartError(f"cannot keep views in {layers}: {error.strerror}") from error
    if obstacle and section.kind == "overlay":
        raise StartError(f'[view] kind is "overlay", but there is none: {obstacle}. {_remedy()}')
    if obstacle or section.kind == "copy":
        why = f" There is no overlay: {obstacle}." if obstacle else ""
        protection = Protection(kind="copy", confined=False, summary=COPY_SUMMARY + why)
    else:
        protection = Protection(kind="overlay", confined=True, summary=OVERLAY_SUMMARY)
    return FolderViews(
        protection,
        folder,
        f"{folder}/blank.git",
        hidden=[layers, *map(os.path.realpath, hidden)],
        writable=section.writable,
        limits=limits,
        offload=offload,
    )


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


def _clear(layers: str, names: Sequence[str]) -> None:
    for name in names:
        with suppress(OSError):  # the next start tries again
            remove_folder(f"{layers}/{name}")


def _overlay_obstacle(folder: str) -> str | None:
    if sys.platform != "linux":
        return "only Linux has overlayfs"
    trial = f"{folder}/trial"
    try:
        for name in ("real", "temp"):
            os.makedirs(f"{trial}/{name}")
        layer = Layer(f"{trial}/layer", Tree(f"{trial}/real"), whiteouts=True)
        return Overlay(f"{trial}/view", layer, f"{trial}/temp", hidden=[], writable=[], network=False).probe()
    except OSError as error:
        return str(error)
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
