"""What all drafts of a server have in common, and what tells one from another."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from stagedoor.protocol.limits import Limits

OWN_FILES = "files"  # in a draft's folder


class Settings(Struct, frozen=True, kw_only=True):
    kind: Literal["overlay", "copy"]
    folder: str  # has one for each draft, named as its chat
    copies: str  # likewise
    confines: bool
    hidden: Sequence[str]
    writable: Sequence[str]
    credentials: Sequence[str]  # stores, which are hidden from what runs unasked
    shown: Sequence[str]  # but for these
    limits: Limits
    sizes: dict[str, int] = {}  # the bytes of each draft, as last counted


class DraftKey(Struct, frozen=True):
    chat: str  # its owner, whose child chats work in it too
    root: str
    is_on: bool  # changes stay in it until a person reviews them, and are not offered step by step
    groups: tuple[str, ...] = ()  # of its owner's `Taker`
