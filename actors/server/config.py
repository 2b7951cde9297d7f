"""The config file."""

import difflib
import math
import os
import re
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct

from stagedoor.actors.agent.settings import AgentSettings, McpSettings
from stagedoor.actors.door.config import ServerSection
from stagedoor.actors.draft.config import ViewSection
from stagedoor.actors.shell.config import NetworkSection, ShellSection
from stagedoor.actors.workspace.text.encoding import sniff
from stagedoor.protocol.limits import Limits
from stagedoor.runtime.config import Section, StartError


class NotifySection(Section, frozen=True, kw_only=True):
    command: list[str] = []
    on: tuple[Literal["waiting", "turn_ended"], ...] = ("waiting", "turn_ended")


class Config(Section, frozen=True, kw_only=True):
    limits: Limits = Limits()
    server: ServerSection = ServerSection()
    shell: ShellSection = ShellSection()
    network: NetworkSection = NetworkSection()
    view: ViewSection = ViewSection()
    notify: NotifySection = NotifySection()
    agents: dict[str, AgentSettings] = {}
    mcp: dict[str, McpSettings] = {}


_TABLES: dict[str, tuple[str, ...]] = {
    field.name: field.type.__struct_fields__
    for field in msgspec.structs.fields(Config)
    if field.name not in ("agents", "mcp")
}
_AGENT_KINDS: dict[str, type[Struct]] = {each.__struct_config__.tag: each for each in get_args(AgentSettings)}
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_RANDOM_RUN = re.compile(r"(?=[A-Za-z]*[0-9])[A-Za-z0-9]{20}")


def load_config(path: Path, *, required: bool) -> Config:
    try:
        raw = path.read_bytes()
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not required:
            return Config()
        raise StartError(f"cannot read the config {path}: {error.strerror}") from error
    try:
        encoding = sniff(raw)  # TOML is UTF-8, so a legacy encoding is refused and not guessed at
        text = encoding.show(raw) if encoding and encoding.wide else raw.decode("utf-8-sig")
        table = tomllib.loads(text)
        _check_tables(table)
        return msgspec.convert(table, Config)
    except UnicodeDecodeError as error:
        raise StartError(f"{path}: not UTF-8 at byte {error.start}; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise StartError(f"{path}: {error}{_odd_character(text, error)}") from error
    except msgspec.ValidationError as error:
        raise StartError(f"{path}: {error}") from error


def _odd_character(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Names a curly quote or a no-break space, which look right. The line itself may hold a key."""
    place = re.search(r"at line (\d+), column (\d+)", str(error))
    found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1] if place else ""
    if found.isascii():
        return ""
    return f"; there is a {unicodedata.name(found, 'character').lower()} (U+{ord(found):04X})"


def _check_tables(config: Mapping[str, Any]) -> None:
    """Ahead of msgspec, whose errors suggest nothing. `Limits` ignores unknown keys, for clients' sake."""
    for name, table in config.items():
        if name not in Config.__struct_fields__:
            raise msgspec.ValidationError(f"`{name}` is not a table{_hint(name, Config.__struct_fields__)}")
        for key, value in table.items() if isinstance(table, Mapping) else ():
            if name == "agents":
                _check_agent(key, value)
            elif name == "mcp":
                _check_mcp(key, value)
            elif key not in _TABLES[name]:
                raise msgspec.ValidationError(f"[{name}] has no key `{key}`{_hint(key, _TABLES[name])}")
            elif value == math.inf:  # JSON cannot tell it to clients
                raise msgspec.ValidationError(f"[{name}] `{key}` cannot be inf; give a large number")


def _hint(key: str, known: Iterable[str]) -> str:
    if home := next((name for name, keys in _TABLES.items() if key in keys), None):
        return f"; it belongs under [{home}]"
    if close := difflib.get_close_matches(key.lower(), known, n=1):
        return f"; did you mean `{close[0]}`?"
    return "; see docs/configuration.md"


def _check_agent(name: str, table: Any) -> None:
    def refuse(cause: str) -> msgspec.ValidationError:
        return msgspec.ValidationError(f"[agents.{name}]: {cause}")

    if not isinstance(table, Mapping):
        raise msgspec.ValidationError(f"[agents] `{name}` must be under a table such as [agents.local]")
    if len(table) == 1 and isinstance(inner := next(iter(table.values())), Mapping) and "kind" in inner:
        raise refuse(f'quote a name that has a dot: [agents."{name}.{next(iter(table))}"]')
    settings = _AGENT_KINDS.get(str(table.get("kind")))
    if settings is None:
        raise refuse('`kind` must be "openai" (for any compatible server), "anthropic" or "acp"')
    _check_keys(table, settings, f"[agents.{name}]")


def _check_mcp(name: str, table: Any) -> None:
    if not isinstance(table, Mapping):
        raise msgspec.ValidationError(f"[mcp] `{name}` must be under a table such as [mcp.notes]")
    _check_keys(table, McpSettings, f"[mcp.{name}]")


def _check_keys(table: Mapping[str, Any], settings: type[Struct], place: str) -> None:
    def refuse(cause: str) -> msgspec.ValidationError:
        return msgspec.ValidationError(f"{place}: {cause}")

    for key in table:
        if key != "kind" and key not in settings.__struct_fields__:
            raise refuse(f"there is no key `{key}`{_hint(key, settings.__struct_fields__)}")
    try:
        msgspec.convert(table, settings)
    except msgspec.ValidationError as error:
        raise refuse(str(error)) from error
    if _looks_like_a_key(table.get("api_key_env", "")):  # outcomes name the variable, and are journalled
        raise refuse("`api_key_env` takes the name of an environment variable, such as MY_KEY, not the key")


def _looks_like_a_key(name: str) -> bool:
    if not name or name in os.environ:
        return False
    return not _VARIABLE.fullmatch(name) or _RANDOM_RUN.search(name) is not None
