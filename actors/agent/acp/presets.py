"""What Stagedoor knows about the common ACP agents."""

import os
import shutil
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct

from stagedoor.actors.agent.settings import AcpSettings

NO_PRESETS_VARIABLE = "STAGEDOOR_NO_PRESETS"


class Place(Struct, frozen=True):
    """A folder that an agent writes: `base`, unless `variable` moves it, and then `below` that."""

    base: str
    variable: str = ""
    below: str = ""

    def path(self, env: Mapping[str, str]) -> str:
        return os.path.normpath(os.path.join(at_home(env.get(self.variable) or self.base, env), self.below))


class Home(Struct, frozen=True, kw_only=True):
    """A folder in which an agent keeps settings beside what it must write. These name its entries."""

    place: Place
    settings: tuple[str, ...]
    login: tuple[str, ...]
    sessions: tuple[str, ...]  # folders
    scratch: tuple[str, ...] = ()  # globs of its notes to itself, which it reads and writes unasked
    beside: tuple[str, ...] = ()  # paths of settings that lie in it only once its variable is set


class Preset(Struct, frozen=True, kw_only=True):
    command: tuple[str, ...] = ()
    package: str = ""  # as it appears after `npx`
    folders: tuple[Place, ...] = ()
    home: Home | None = None
    first_files: dict[Place, str] = {}  # that it writes among its settings, and cannot start without
    base_urls: tuple[str, ...] = ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL")  # variables that name its model
    model_settings: tuple[Place, ...] = ()  # files that may
    hosts: tuple[str, ...] = ()  # its provider's API and login, where none of those does
    clouds: dict[str, str] = {}  # a variable that turns one on, and the credential store that it then needs
    gated_env: dict[str, str] = {}  # turns off traffic that a person would be asked about for nothing
    keys: tuple[str, ...] = ()
    env: dict[str, str] = {}
    mode: str | None = None  # the one in which it asks
    asks_in_every_mode: bool = False
    mcp_permissions: str = ""  # the variable of `env` in which it is told to ask before SERVER_TOOL
    outlives_its_session: bool = False  # it is an adapter, and the program behind it may die alone
    session_meta: dict[str, Any] = {}
    key_login: tuple[str, str] | None = None  # a key, and the login method that uses it
    login: str = ""
    writes: Literal["itself", "through_client", "unknown"] = "unknown"
    overlay_advice: str = ""  # for its model, at the start of a session in an overlay view
    passes_errors_on: bool = False  # its model reads why a write failed
    title_is_command: bool = False
    reads_before_create: bool = False  # and gives up unless a missing file reads as empty


_SETTINGS = ("settings.json", ".env", "hooks", "commands", "agents", "skills", "plugins", "rules")
_CLAUDE_OPTIONS = {
    "allowDangerouslySkipPermissions": False,
    "promptSuggestions": False,  # a paid request after each turn, for a line that no UI shows
    # Left to itself, it reads any file, and runs the commands that it deems harmless, without asking.
    "settings": {"permissions": {"ask": ["Bash", "Read(./**)"]}, "useAutoModeDuringPlan": False},
}

PRESETS = {
    "claude": Preset(
        command=("claude-agent-acp",),
        package="@agentclientprotocol/claude-agent-acp",
        home=Home(
            place=Place("~/.claude", "CLAUDE_CONFIG_DIR"),
            settings=(
                *_SETTINGS,
                "settings.local.json",
                ".claude.json",
                "CLAUDE.md",
                "output-styles",
                "local",
            ),
            login=(".credentials.json",),
            sessions=("projects", "plans"),
            scratch=("plans/*.md", "projects/*/{session}/tool-results/*"),
            beside=("~/.claude.json",),
        ),
        base_urls=tuple(f"ANTHROPIC_{each}BASE_URL" for each in ("", "BEDROCK_", "VERTEX_")),
        model_settings=(Place("~/.claude", "CLAUDE_CONFIG_DIR", "settings.json"),),
        hosts=("api.anthropic.com", "platform.claude.com"),
        clouds={"CLAUDE_CODE_USE_BEDROCK": "~/.aws", "CLAUDE_CODE_USE_VERTEX": "~/.config/gcloud"},
        gated_env={"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
        keys=(
            "ANTHROPIC_API_KEY",
            "ANTHROPIC_AUTH_TOKEN",
            "CLAUDE_CODE_OAUTH_TOKEN",
            "AWS_BEARER_TOKEN_BEDROCK",
        ),
        mode="default",
        outlives_its_session=True,
        session_meta={"claudeCode": {"options": _CLAUDE_OPTIONS}},
        login="Log in with `claude`, or set ANTHROPIC_API_KEY and restart the server.",
        writes="itself",
    ),
    "codex": Preset(
        command=("codex-acp",),
        package="@agentclientprotocol/codex-acp",
        home=Home(
            place=Place("~/.codex", "CODEX_HOME"),
            settings=(*_SETTINGS, "config.toml", "hooks.json", "AGENTS.md", "AGENTS.override.md", "prompts"),
            login=("auth.json",),
            sessions=("sessions",),
        ),
        base_urls=("OPENAI_BASE_URL",),
        model_settings=(Place("~/.codex", "CODEX_HOME", "config.toml"),),
        hosts=("api.openai.com", "auth.openai.com", "chatgpt.com"),
        keys=("CODEX_API_KEY", "OPENAI_API_KEY"),
        mode="read-only",
        key_login=("OPENAI_API_KEY", "api-key"),
        login="Run `codex login`, or set OPENAI_API_KEY and restart the server.",
        writes="itself",
        overlay_advice="Your own sandbox cannot start inside the one that you run in, so sandboxed commands "
        "fail. Ask for approval of every command, with `sandbox_permissions` set to `require_escalated`.",
    ),
    "gemini": Preset(
        command=("gemini", "--acp"),
        package="@google/gemini-cli",
        home=Home(
            place=Place("~", "GEMINI_CLI_HOME", ".gemini"),
            settings=(*_SETTINGS, "GEMINI.md", "trustedFolders.json", "extensions", "policies"),
            login=("oauth_creds.json",),
            sessions=("tmp",),
        ),
        base_urls=("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL"),
        hosts=tuple(f"{each}.googleapis.com" for each in ("generativelanguage", "cloudcode-pa", "oauth2")),
        clouds={"GOOGLE_GENAI_USE_VERTEXAI": "~/.config/gcloud"},
        keys=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        mode="default",
        key_login=("GEMINI_API_KEY", "gemini-api-key"),
        login="Log in with `gemini`, or set GEMINI_API_KEY and restart the server.",
        writes="through_client",
        title_is_command=True,
        reads_before_create=True,
    ),
    "qwen": Preset(
        command=("qwen", "--acp"),
        package="@qwen-code/qwen-code",
        home=Home(
            place=Place("~/.qwen", "QWEN_HOME"),
            settings=(*_SETTINGS, "QWEN.md", "trustedFolders.json", "extensions"),
            login=("oauth_creds.json",),
            sessions=("projects",),
        ),
        base_urls=("OPENAI_BASE_URL",),
        model_settings=tuple(Place("~/.qwen", "QWEN_HOME", name) for name in ("settings.json", ".env")),
        hosts=("dashscope.aliyuncs.com", "chat.qwen.ai", "portal.qwen.ai"),
        keys=("OPENAI_API_KEY", "DASHSCOPE_API_KEY"),
        mode="default",
        key_login=("OPENAI_API_KEY", "openai"),
        login="Log in with `qwen`, or set OPENAI_API_KEY and restart the server.",
        writes="through_client",
        passes_errors_on=True,
    ),
    "opencode": Preset(
        command=("opencode", "acp"),
        package="opencode-ai",
        folders=(
            Place("~/.local/share", "XDG_DATA_HOME", "opencode"),
            Place("~/.local/state", "XDG_STATE_HOME", "opencode"),
            Place("~/.cache", "XDG_CACHE_HOME", "opencode"),
        ),
        first_files={
            Place("~/.config", "XDG_CONFIG_HOME", "opencode/.gitignore"): (
                "node_modules\npackage.json\npackage-lock.json\nbun.lock\n.gitignore"
            )
        },
        base_urls=("OPENCODE_CONFIG_CONTENT",),
        model_settings=tuple(
            Place("~/.config", "XDG_CONFIG_HOME", f"opencode/opencode.{kind}") for kind in ("json", "jsonc")
        ),
        gated_env={f"OPENCODE_DISABLE_{each}": "1" for each in ("AUTOUPDATE", "MODELS_FETCH")},
        keys=("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "OPENROUTER_API_KEY"),
        env={"OPENCODE_PERMISSION": '{"edit": "ask", "bash": "ask", "webfetch": "ask"}'},
        asks_in_every_mode=True,
        mcp_permissions="OPENCODE_PERMISSION",
        login="Run `opencode auth login`.",
        writes="itself",
    ),
}


def found_on_path(environ: Mapping[str, str]) -> dict[str, AcpSettings]:
    if environ.get(NO_PRESETS_VARIABLE):
        return {}
    return {
        name: AcpSettings(command=list(preset.command))
        for name, preset in PRESETS.items()
        if find_program(preset.command[0], environ)
    }


def find_program(name: str, env: Mapping[str, str]) -> str | None:
    """A relative entry of PATH is passed over: it would let a workspace supply the agent."""
    folders = [folder for folder in env.get("PATH", "").split(os.pathsep) if os.path.isabs(folder)]
    found = shutil.which(at_home(name, env), path=os.pathsep.join(folders))
    return found and os.path.abspath(found)


def preset_of(command: Sequence[str]) -> Preset:
    """By the program, or by the package that a launcher such as `npx` is given."""
    packages = {word[:1] + word[1:].partition("@")[0] for word in command}
    for preset in PRESETS.values():
        if os.path.basename(command[0]) == preset.command[0] or preset.package in packages:
            return preset
    return Preset()


def at_home(path: str, env: Mapping[str, str]) -> str:
    """`~` is the agent's HOME, which its settings may have moved."""
    if env.get("HOME") and (path == "~" or path.startswith("~/")):
        return env["HOME"] + path[1:]
    return os.path.expanduser(path)
