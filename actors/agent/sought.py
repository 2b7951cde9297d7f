"""The agents that a server looks for by itself, as people know them, and how to get each."""

from stagedoor.actors.agent.acp.presets import PRESETS
from stagedoor.protocol.commands.server import AgentSought

TITLES = {
    "claude": "Claude Code",
    "codex": "Codex",
    "gemini": "Gemini CLI",
    "qwen": "Qwen Code",
    "opencode": "OpenCode",
    "anthropic": "Claude, by an Anthropic API key",
    "openai": "GPT, by an OpenAI API key",
}


def sought_programs() -> list[AgentSought]:
    return [
        AgentSought(
            name=name,
            title=TITLES.get(name, name),
            program=preset.command[0],
            install=f"npm install -g {preset.package}",
            how=f"Install it, and it is found without a restart. {preset.login}",
        )
        for name, preset in PRESETS.items()
    ]


def sought_key(name: str, key: str) -> AgentSought:
    how = f"Set {key} in the shell that starts Stagedoor, and start it again."
    return AgentSought(name=name, title=TITLES[name], key=key, how=how)
