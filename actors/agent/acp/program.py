"""How an agent's process is started: its environment, and the paths that it needs."""

import os
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct

from stagedoor.actors.agent.acp.home import AgentHome, settings_text
from stagedoor.actors.agent.acp.mcp_servers import PassedServer, asking_env, passed_server
from stagedoor.actors.agent.acp.presets import Preset, at_home, find_program, preset_of
from stagedoor.actors.agent.acp.reach import hosts_of, model_hosts
from stagedoor.actors.agent.interface import TurnFailed
from stagedoor.actors.agent.redact import MIN_KEY_CHARS
from stagedoor.actors.agent.settings import AcpSettings, McpSettings
from stagedoor.runtime.sandbox.hosts import Host


class Program(Struct, frozen=True, kw_only=True):
    name: str
    preset: Preset
    argv: list[str]
    env: dict[str, str]
    mode: str | None
    keys: list[str]  # their values
    readable: list[str]
    writable: list[str]
    home: AgentHome | None
    logins: list[str]  # the person's credential stores that its model needs
    hosts: list[Host]  # that it reaches unasked behind the gate
    host_rules: list[str]  # likewise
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
    model_settings = [place.path(env) for place in preset.model_settings]
    for folder in (*folders, *map(os.path.dirname, model_settings)):
        with suppress(OSError):  # the agent will say so if it matters
            os.makedirs(folder, mode=0o700, exist_ok=True)
    for place, text in preset.first_files.items():
        with suppress(OSError), open(place.path(env), "x") as file:
            file.write(text)
    named = [program, *settings.command[1:], *settings.env.values(), env.get("HOME", "")]
    named += env.get("PATH", "").split(os.pathsep)
    named += [word for server in servers for word in server.argv]
    readable = [path for path in named if os.path.isabs(path) and os.path.exists(path)]
    key_names = {*passed, *(each for each in settings.env if each.endswith(("_KEY", "_TOKEN")))}
    keys = [env.get(each, "") for each in key_names] + [key for server in servers for key in server.keys]
    texts = [
        *map(settings_text, model_settings),
        *(f"{name}={value}" for name, value in settings.env.items()),
    ]
    return Program(
        name=name,
        preset=preset,
        argv=[program, *settings.command[1:]],
        env=env,
        mode=preset.mode if settings.mode is None else settings.mode,
        keys=[key for key in keys if len(key) >= MIN_KEY_CHARS],
        readable=readable,
        writable=folders + [at_home(path, env) for path in settings.writable],
        home=AgentHome(preset.home, env) if preset.home else None,
        logins=[
            store
            for name, store in preset.clouds.items()
            if name in env or any(name in each for each in texts)
        ],
        hosts=model_hosts(preset, env, texts) + hosts_of(each.url for each in servers if each.url),
        host_rules=settings.hosts,
        mcp=servers,
        assume_version_1=settings.assume_version_1,
    )
