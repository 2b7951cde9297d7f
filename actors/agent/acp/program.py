"""How an agent's process is started: its environment, and the paths that it needs."""

import os
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct

from stagedoor.actors.agent.acp.mcp_servers import PassedServer, asking_env, passed_server
from stagedoor.actors.agent.acp.presets import Preset, at_home, find_program, preset_of
from stagedoor.actors.agent.interface import TurnFailed
from stagedoor.actors.agent.redact import MIN_KEY_CHARS
from stagedoor.actors.agent.settings import AcpSettings, McpSettings


class Program(Struct, frozen=True, kw_only=True):
    name: str
    preset: Preset
    argv: list[str]
    env: dict[str, str]
    mode: str | None
    keys: list[str]  # their values
    readable: list[str]
    writable: list[str]
    mcp: list[PassedServer]
    assume_version_1: bool


def prepare(
    name: str,
    settings: AcpSettings,
    mcp: Mapping[str, McpSettings],
    keyless: Mapping[str, str],
    environ: Mapping[str, str],
) -> Program:
    """Blocks. `keyless` is the environment of commands, and `environ` the server's own."""
    preset = preset_of(settings.command)
    passed = [each for each in (*preset.keys, *settings.pass_env) if not each.startswith("STAGEDOOR_")]
    env = {**keyless, **{each: environ[each] for each in passed if each in environ}}
    servers = [passed_server(*each, environ) for each in mcp.items()]
    env |= asking_env(servers, preset) | settings.env
    program = find_program(settings.command[0], env)
    if program is None:
        text = f"Cannot start {name}: there is no program {settings.command[0]!r}. Install it, or mend PATH."
        raise TurnFailed("agent_missing", text)
    folders = [place.path(env) for place in preset.folders]
    for folder in folders:
        with suppress(OSError):  # the agent will say so if it matters
            os.makedirs(folder, mode=0o700, exist_ok=True)
    named = [program, *settings.command[1:], *settings.env.values(), env.get("HOME", "")]
    named += env.get("PATH", "").split(os.pathsep)
    named += [word for server in servers for word in server.argv]
    readable = [path for path in named if os.path.isabs(path) and os.path.exists(path)]
    key_names = {*passed, *(each for each in settings.env if each.endswith(("_KEY", "_TOKEN")))}
    keys = [env.get(each, "") for each in key_names] + [key for server in servers for key in server.keys]
    return Program(
        name=name,
        preset=preset,
        argv=[program, *settings.command[1:]],
        env=env,
        mode=preset.mode if settings.mode is None else settings.mode,
        keys=[key for key in keys if len(key) >= MIN_KEY_CHARS],
        readable=readable,
        writable=folders + [at_home(path, env) for path in (*preset.files, *settings.writable)],
        mcp=servers,
        assume_version_1=settings.assume_version_1,
    )
