"""What the config struct of each package builds on."""

from msgspec import Struct


class StartError(Exception):
    """The server cannot start. The text names the cause, and what to do."""


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass
