"""What a draft knows about its own files. These types are stored: change them only with a migration."""

import os
import time
from typing import Any, TypeVar

from msgspec import DecodeError, Struct, msgpack

from stagedoor.actors.change import Change
from stagedoor.actors.draft.contents import Contents, Version
from stagedoor.actors.draft.tree import UNSURE, Stamp

T = TypeVar("T")
# A chat's work that has reached the real folder, oldest first, with False for what is undone.
Landed = list[tuple[Change, bool]]


class Clash(Struct, frozen=True, array_like=True):
    """The real file's lines, and the draft's that would replace them. It lasts while a hunk has both."""

    theirs: str
    ours: str


class Summary(Struct, frozen=True, array_like=True):
    """What a listing says of a change, which takes a diff to find out."""

    of: tuple[Version | None, Version | None]
    added: int = 0
    removed: int = 0
    whole: bool = False
    remarks: tuple[str, ...] = ()
    warning: str | None = None


class Entry(Struct, omit_defaults=True):
    """A file of which the draft has a version of its own.

    Where that equals the base, it is only a copy for the sake of a mount, and follows the real file.
    """

    base: Version | None  # the real file, as last seen
    draft: Version | None
    own_stamp: Stamp = UNSURE
    real_stamp: Stamp = UNSURE
    # When, by the draft's clock, its author last changed it; the real file did; and that moved its hunks.
    revision: int = 0
    rebased: int = 0
    reshaped: int = 0
    clashes: list[Clash] = []
    agreed: tuple[
        Version | None, ...
    ] = ()  # the base before they came; they go if the real file returns to it
    contested: bool = False  # the real file changed while a command wrote it, so the true base is unknown
    caution: str | None = None
    summary: Summary | None = None

    @property
    def is_change(self) -> bool:
        return self.base != self.draft

    @property
    def in_conflict(self) -> bool:
        return self.is_change and (self.contested or bool(self.clashes))


class Count(Struct, frozen=True, array_like=True):
    """What it would do to take an output."""

    files: int
    bytes: int
    deleted: int  # real files


class Output(Struct, omit_defaults=True):
    """A git-ignored file or folder."""

    own_mark: bytes = b""
    real_mark: bytes = b""
    revision: int = 0
    count: Count | None = None
    counted_mark: bytes = b""  # of all that was last counted, however deep
    spent: bool = False  # it was taken or discarded, and stays only for the sake of a mount


class GitRecord(Struct, omit_defaults=True):
    pinned: bool = False  # it has its own HEAD, branch and index, whatever the person's become
    own_mark: bytes = b""
    real_mark: bytes = b""
    revision: int = 0
    reviewed: str | None = None  # its tip when its last file was decided
    origins: dict[
        str, str | None
    ] = {}  # for each commit that a branch took home, the real one that it stood on


class Manifest(Struct, omit_defaults=True):
    clock: int = 0  # counts the draft's changes, and is its version
    revision: int = 0  # when its author last changed any file
    entries: dict[str, Entry] = {}
    outputs: dict[str, Output] = {}
    covers: set[str] = set()
    git: GitRecord | None = None
    branch: str | None = None  # of the real folder, when the draft got its first change
    set_aside: dict[
        str, Entry
    ] = {}  # changes that another real branch already has, while that is checked out
    live_since: int | None = None  # nanoseconds; set while processes may be writing
    turns: list[str] = []
    landing: set[str] = set()  # paths of an accept, whose real files may yet be rolled back

    def tick(self) -> int:
        self.clock += 1
        return self.clock


def store(path: str, value: object, *, unless: bytes = b"") -> bytes:
    """Gives what the file now holds. It is not written if that is `unless`."""
    if (data := msgpack.encode(value)) != unless:
        with open(f"{path}.new", "wb") as file:
            file.write(data)
        os.replace(f"{path}.new", path)
    return data


def load(path: str, kind: type[T] | Any) -> T | None:
    try:
        with open(path, "rb") as file:
            value: T = msgpack.decode(file.read(), type=kind)
    except FileNotFoundError:
        return None
    return value


def inherited(folder: str) -> Landed:
    """What had landed of the chats from which a draft was forked."""
    return load(f"{folder}/inherited", Landed) or []


def load_manifest(path: str, contents: Contents) -> Manifest:
    """A power cut can damage it, or the contents. Files then count as written on an unknown base."""
    try:
        manifest: Manifest = load(path, Manifest) or Manifest()
    except DecodeError:
        return Manifest(clock=int(time.time()), live_since=1)  # a version that nobody has been given
    for name, entry in list(manifest.entries.items()):
        if any(side and side.has_content and not contents.has(side) for side in (entry.base, entry.draft)):
            del manifest.entries[name]
            manifest.live_since = 1
    return manifest
