"""The config file."""

import codecs
import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from stagedoor.actors.agent.settings import AgentSettings
from stagedoor.protocol.limits import Limits


class StartError(Exception):
    """The server cannot start. The text names the cause, and what to do."""


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class ServerSection(Section, frozen=True, kw_only=True):
    tls_cert: str | None = None
    tls_key: str | None = None
    behind_proxy: bool = False  # a proxy in front provides TLS
    allowed_hosts: list[str] = []  # names that clients may use, besides loopback and the listening address
    allowed_origins: list[str] = []  # pages that may connect, besides the server's own
    path_guard: bool = True


class ShellSection(Section, frozen=True, kw_only=True):
    allow: list[str] = []
    deny: list[str] = []


class ViewSection(Section, frozen=True, kw_only=True):
    kind: Literal["auto", "overlay", "copy", "none"] = "auto"
    writable: list[str] = []


class NotifySection(Section, frozen=True, kw_only=True):
    command: list[str] = []
    on: tuple[Literal["waiting", "turn_ended"], ...] = ("waiting", "turn_ended")


class Config(Section, frozen=True, kw_only=True):
    limits: Limits = Limits()
    server: ServerSection = ServerSection()
    shell: ShellSection = ShellSection()
    view: ViewSection = ViewSection()
    notify: NotifySection = NotifySection()
    agents: dict[str, AgentSettings] = {}


def load_config(path: Path, *, required: bool) -> Config:
    try:
        raw = path.read_bytes()
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not required:
            return Config()
        raise StartError(f"cannot read the config {path}: {error.strerror}") from error
    try:
        utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        table = tomllib.loads(raw.decode("utf-16" if utf16 else "utf-8-sig"))
        _check_limit_names(table.get("limits"))
        _check_agents(table.get("agents"))
        return msgspec.convert(table, Config)
    except UnicodeDecodeError as error:
        raise StartError(f"{path}: not UTF-8 at byte {error.start}; save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise StartError(f"{path}: {error}") from error


def _check_limit_names(limits: Any) -> None:
    """`Limits` itself ignores unknown keys, since clients decode it too."""
    for key in limits if isinstance(limits, Mapping) else ():
        if key not in Limits.__struct_fields__:
            close = difflib.get_close_matches(key, Limits.__struct_fields__, n=1)
            hint = f"; did you mean `{close[0]}`?" if close else ""
            raise msgspec.ValidationError(f"[limits] has no key `{key}`{hint}")


def _check_agents(agents: Any) -> None:
    """One by one, since msgspec's error would not say which."""
    for name, table in agents.items() if isinstance(agents, Mapping) else ():
        try:
            msgspec.convert(table, AgentSettings)
        except msgspec.ValidationError as error:
            raise msgspec.ValidationError(f"[agents.{name}]: {error}") from error
