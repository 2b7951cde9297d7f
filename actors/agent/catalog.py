"""The agents that a server offers: those of the config, those that an API key implies, and those on PATH."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from stagedoor.actors.agent.acp.presets import NO_PRESETS_VARIABLE, found_on_path
from stagedoor.actors.agent.interface import Agent, Surroundings, Turn, TurnFailed
from stagedoor.actors.agent.settings import (
    AcpSettings,
    AgentSettings,
    AnthropicSettings,
    McpSettings,
    ModelSettings,
    OpenAISettings,
    ScriptedSettings,
    provider_limits,
)
from stagedoor.actors.agent.sought import TITLES, sought_key, sought_programs
from stagedoor.protocol.commands.server import AgentInfo, AgentSought
from stagedoor.protocol.limits import Limits

if TYPE_CHECKING:
    from stagedoor.actors.agent.models.model import Model

NO_AGENT_HINT = (
    "No agent: install Claude Code, Codex, Gemini CLI, Qwen Code or OpenCode (docs/acp.md), set "
    "ANTHROPIC_API_KEY or OPENAI_API_KEY and start again, add [agents.NAME] to the config, or try "
    "`stagedoor demo`."
)
# Well under these models' windows, since every request pays for the whole history.
IMPLIED_CONTEXT_TOKENS = 200_000

# gpt-6-sol takes tools in chat completions too, which an OPENAI_BASE_URL is asked for.
_DEFAULT_MODELS: dict[type[AnthropicSettings | OpenAISettings], str] = {
    AnthropicSettings: "claude-opus-5-5",
    OpenAISettings: "gpt-6-sol",
}


class Catalog:
    def __init__(
        self,
        configured: Mapping[str, AgentSettings],
        environ: Mapping[str, str],
        limits: Limits,
        mcp: Mapping[str, McpSettings] | None = None,
    ) -> None:
        self.settings: dict[str, AgentSettings] = dict(configured)
        self.mcp = mcp or {}
        self._environ = environ
        self._limits = limits
        self._models: dict[str, Model] = {}
        for settings_type, model in _DEFAULT_MODELS.items():
            kind, key_name = _kind(settings_type), _usual_key(settings_type)
            prefix = kind.upper()
            if kind not in self.settings and environ.get(key_name, "").strip():
                self.settings[kind] = settings_type(
                    model=environ.get(f"{prefix}_MODEL") or model,
                    base_url=environ.get(f"{prefix}_BASE_URL") or None,
                    api_key_env=key_name,
                    context_tokens=IMPLIED_CONTEXT_TOKENS,
                )
        self._configured = set(configured)
        self._look_on_path()

    def infos(self) -> list[AgentInfo]:
        """The agents as of now: one that was installed meanwhile is among them."""
        self._look_on_path()
        return [
            AgentInfo(
                name=name,
                kind=_kind(type(settings)),
                model=settings.model if isinstance(settings, ModelSettings) else None,
                title=None if name in self._configured else TITLES.get(name),
            )
            for name, settings in self.settings.items()
        ]

    def sought(self) -> list[AgentSought]:
        """What it looks for by itself."""
        keys = [sought_key(_kind(each), _usual_key(each)) for each in _DEFAULT_MODELS]
        return keys if self._environ.get(NO_PRESETS_VARIABLE) else sought_programs() + keys

    def secret_names(self) -> list[str]:
        """The environment variables that hold keys."""
        names = set(map(_usual_key, _DEFAULT_MODELS))
        models = (each for each in self.settings.values() if isinstance(each, ModelSettings))
        names.update(*(each.pass_env for each in self.settings.values() if isinstance(each, AcpSettings)))
        names.update(*(each.pass_env for each in self.mcp.values()))
        keyed: list[ModelSettings | McpSettings] = [*models, *self.mcp.values()]
        return sorted(names | {each.api_key_env for each in keyed if each.api_key_env})

    def make(self, name: str, surroundings: Surroundings) -> Agent:
        """Never fails: an agent that cannot work says why in its turn."""
        if name not in self.settings:
            self._look_on_path()
        settings = self.settings.get(name)
        if settings is None:  # a stored chat can outlive its agent's settings
            return _Unavailable("unknown_agent", f"The server no longer has the agent {name!r}.")
        if isinstance(settings, AcpSettings):
            from stagedoor.actors.agent.acp.agent import AcpAgent

            return AcpAgent(name, settings, self.mcp, self._environ, surroundings)
        if isinstance(settings, ScriptedSettings):
            from stagedoor.actors.agent.builtin.demo import ScriptedAgent

            return ScriptedAgent(draft=surroundings.draft)
        from stagedoor.actors.agent.builtin.agent import BuiltinAgent

        limits = provider_limits(self._limits, settings)
        return BuiltinAgent(
            partial(self._model, name, settings), surroundings, limits, self.mcp, self._environ
        )

    async def aclose(self) -> None:
        for model in self._models.values():
            await model.aclose()

    def _look_on_path(self) -> None:
        for name, found in found_on_path(self._environ).items():
            self.settings.setdefault(name, found)

    def _model(self, name: str, settings: ModelSettings) -> "Model":
        if name not in self._models:
            from stagedoor.actors.agent.models.model import Model

            # The provider's usual key goes to the provider alone, unless the config names it.
            usual_key = None if settings.base_url else _usual_key(type(settings))
            key_name = settings.api_key_env or usual_key
            self._models[name] = Model(settings, key_name, self._environ, self._limits)
        return self._models[name]


class _Unavailable:
    def __init__(self, code: str, text: str) -> None:
        self._code = code
        self._text = text

    async def run(self, turn: Turn) -> str:
        await turn.take_input()
        raise TurnFailed(self._code, self._text)


def _kind(settings_type: type[AgentSettings | ModelSettings]) -> str:
    return str(settings_type.__struct_config__.tag)


def _usual_key(settings_type: type[ModelSettings]) -> str:
    return f"{_kind(settings_type).upper()}_API_KEY"
