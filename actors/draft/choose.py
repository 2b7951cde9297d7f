"""Choosing the kind of view that this machine allows. Only what a trial has shown is claimed."""

import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio
from msgspec import structs

from stagedoor.actors.draft import places
from stagedoor.actors.draft.config import ViewSection
from stagedoor.actors.draft.copy import Copy
from stagedoor.actors.draft.overlay import Overlay
from stagedoor.actors.draft.picture import Picture
from stagedoor.actors.draft.settings import Settings
from stagedoor.actors.draft.surface import Access
from stagedoor.actors.draft.thread_shares import VIEW_THREADS
from stagedoor.actors.draft.tree import remove_folder
from stagedoor.actors.draft.views import StoredDrafts
from stagedoor.actors.journal.reserve import is_disk_full
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.shapes import Protection
from stagedoor.runtime.config import StartError
from stagedoor.runtime.offload import Threads
from stagedoor.runtime.sandbox.apparmor import INSTALL_COMMAND
from stagedoor.runtime.sandbox.credentials import STORES, credential_paths
from stagedoor.runtime.sandbox.probe import TRIAL_NEEDS, probe

CLEARING_WAIT_SECONDS = 0.2  # large leftovers go on being removed while the server starts

OVERLAY_SUMMARY = "Commands run in an overlay of the workspace, and the rest of the machine is read-only."
CONFINED_SUMMARY = (
    "Commands run in a copy of the workspace, at another path, and "
    f"{'Seatbelt' if sys.platform == 'darwin' else 'Landlock'} keeps the rest of the machine read-only."
)
UNCONFINED_SUMMARY = (
    "Commands run in a copy of the workspace, at another path. They are not confined: they can write "
    "anywhere by an absolute path, the real workspace included, read Stagedoor's state, and use the network."
)
# A kernel setting, the value at which it forbids overlays, and the command that mends that.
_SETTINGS = (
    ("user/max_user_namespaces", "0", "sudo sysctl user.max_user_namespaces=15000"),
    ("kernel/unprivileged_userns_clone", "0", "sudo sysctl kernel.unprivileged_userns_clone=1"),
    ("kernel/apparmor_restrict_unprivileged_userns", "1", INSTALL_COMMAND),
)


async def open_drafts(
    section: ViewSection, state: str, hidden: Sequence[str], limits: Limits, roots: Sequence[str] = ()
) -> StoredDrafts | None:
    """The drafts in a state folder, with the kind of view that `section` asks for, tried on `roots`."""
    offload = Threads(VIEW_THREADS)
    for key, path in section.relative_paths():
        raise StartError(f"[view] {key}: {path!r} must be an absolute path, or start with ~")
    with trio.move_on_after(CLEARING_WAIT_SECONDS), suppress(OSError):
        await offload(partial(_clear_up, state), abandon=True)
    if section.kind == "none":
        return None
    try:
        settings, protection = await offload(partial(_choose, section, state, hidden, limits, roots))
    except OSError as error:
        raise StartError(f"cannot keep drafts in {error.filename or state}: {error.strerror}") from error
    return StoredDrafts(protection, settings, offload)


def diagnose(
    section: ViewSection, state: str, hidden: Sequence[str], roots: Sequence[str]
) -> list[tuple[bool, str]]:
    """What `serve` would find: whether each is fine, and a line that says how to mend it if not."""
    if section.kind == "none":
        return [(False, 'Views are off ([view] kind = "none"): commands write the real folder, unreviewed.')]
    try:
        os.makedirs(state, mode=0o700, exist_ok=True)
        if is_disk_full(Path(state)):  # a server would make room for the trial from its reserve
            return [(False, "Views cannot be tried while the state's disk is full.")]
        settings, protection = _choose(section, state, hidden, Limits(), roots)
    except (OSError, StartError) as error:
        return [(False, f"No view can be made: {error}")]
    if protection.kind == "overlay":
        findings = [(True, f"Overlay views work. {protection.summary}")]
    else:
        findings = [(protection.confined, protection.summary)]
        if section.kind == "auto" and sys.platform == "linux":
            findings.append((False, f"An overlay starts sooner, and keeps the workspace's path. {_remedy()}"))
    if protection.confined:
        stores = credential_paths(settings.credentials, os.environ, settings.shown)
        findings.append((True, f"Hidden from commands that run unasked: {', '.join(stores) or 'none found'}"))
    if shutil.which("git"):
        findings.append((True, "git is there, for a draft's commits and branches."))
    else:
        findings.append((False, "git is missing, so a draft cannot become a branch. Install git."))
    return findings


def _clear_up(state: str) -> None:
    remove_folder(f"{state}/layers")  # where 0.1 kept what no restart was to outlive
    places.remove_orphans(os.path.realpath(state), f"{state}/drafts")


def _choose(
    section: ViewSection, state: str, hidden: Sequence[str], limits: Limits, roots: Sequence[str]
) -> tuple[Settings, Protection]:
    state = os.path.realpath(state)
    settings = Settings(
        kind="overlay",
        folder=f"{state}/drafts",
        copies=places.copies_folder(state),
        confines=True,
        hidden=sorted({state, *map(os.path.realpath, hidden)}),
        writable=section.writable,
        credentials=[*STORES, *section.hide],
        shown=section.show,
        limits=limits,
    )
    os.makedirs(settings.folder, mode=0o700, exist_ok=True)
    why = ""
    if section.kind != "copy":
        obstacle = _try(settings, roots) if sys.platform == "linux" else "only Linux has overlayfs"
        if obstacle is None:
            return settings, Protection(kind="overlay", confined=True, summary=OVERLAY_SUMMARY)
        if section.kind == "overlay":
            raise StartError(f'[view] kind is "overlay", but there is none: {obstacle}. {_remedy()}')
        why = f" There is no overlay: {obstacle}."
    copies = places.make_copies_folder(state)
    hidden = [*settings.hidden, *filter(places.is_ours, [places.elsewhere()])]
    settings = structs.replace(settings, kind="copy", copies=copies, hidden=hidden)
    if leak := _try(settings, roots) if section.confine else "[view] confine is false":
        summary = f"{UNCONFINED_SUMMARY} The cause: {leak}.{why}"
        return structs.replace(settings, confines=False), Protection(
            kind="copy", confined=False, summary=summary
        )
    return settings, Protection(kind="copy", confined=True, summary=CONFINED_SUMMARY + why)


def _try(settings: Settings, roots: Sequence[str]) -> str | None:
    """Make a draft where drafts will be, and try in it what is forbidden. Gives what is amiss."""
    name = f"trial-{os.getpid()}"  # `doctor` may run beside a server
    trial = f"{settings.folder}/{name}"
    try:
        for each in ("real", "own"):
            os.makedirs(f"{trial}/{each}", exist_ok=True)
        # To copy the workspace would take seconds.
        real = roots[0] if roots and settings.kind == "overlay" else f"{trial}/real"
        kind = Overlay if settings.kind == "overlay" else Copy
        surface = kind(name, [Picture(real, f"{trial}/own")], None, settings)
        surface.open()
        try:
            access = Access(network=False, readable=TRIAL_NEEDS)
            wrap = partial(surface.launch, access=access, report=f"{trial}/report")
            outside = [*roots, os.path.expanduser("~")]
            return probe(wrap, inside=surface.root, outside=outside, hidden=settings.hidden)
        finally:
            surface.close()
    except OSError as error:
        return str(error.__cause__ or error)
    finally:
        remove_folder(trial)
        remove_folder(f"{settings.copies}/{name}")


def _remedy() -> str:
    if sys.platform != "linux":
        return 'Set kind = "auto" for a confined copy.'
    for name, forbidding, command in _SETTINGS:
        with suppress(OSError):
            if Path("/proc/sys", name).read_text().strip() == forbidding:
                return f"To allow it, run: {command}"
    return (
        "It needs Linux 5.13 or later with user namespaces, and the state folder on a local file system "
        "such as ext4, XFS or Btrfs. A container must allow `unshare` and `mount`, and leave /proc unmasked."
    )
