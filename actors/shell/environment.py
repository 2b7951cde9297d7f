"""How a command is started, and what it may see."""

import os
import shutil
from collections.abc import Iterable, Mapping

from stagedoor.runtime.sandbox.processes import Launch

_MODEL_KEYS = frozenset(
    {
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "AWS_BEARER_TOKEN_BEDROCK",
        "AZURE_OPENAI_AD_TOKEN",
        "AZURE_OPENAI_API_KEY",
        "CEREBRAS_API_KEY",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "CODEX_API_KEY",
        "COHERE_API_KEY",
        "DASHSCOPE_API_KEY",
        "DEEPSEEK_API_KEY",
        "FIREWORKS_API_KEY",
        "GEMINI_API_KEY",
        "GOOGLE_API_KEY",
        "GROQ_API_KEY",
        "MISTRAL_API_KEY",
        "MOONSHOT_API_KEY",
        "OPENAI_ADMIN_KEY",
        "OPENAI_API_KEY",
        "OPENROUTER_API_KEY",
        "PERPLEXITY_API_KEY",
        "TOGETHER_API_KEY",
        "XAI_API_KEY",
    }
)
_UNATTENDED = {
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GH_PAGER": "cat",
    "MANPAGER": "cat",
    "SYSTEMD_PAGER": "cat",
    "AWS_PAGER": "",
    # Git then keeps a message that it has prepared, and refuses a commit that has none.
    "GIT_EDITOR": "true",
    "GIT_SEQUENCE_EDITOR": "true",
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "GH_PROMPT_DISABLED": "1",
    "SSH_ASKPASS_REQUIRE": "never",
    "DEBIAN_FRONTEND": "noninteractive",
    "PIP_NO_INPUT": "1",
    "PYTHONUNBUFFERED": "1",  # or a stopped script's output dies in its buffer
}
# These would run code, or change what a command means, behind the text that was approved.
_SHELL_SETUP = frozenset({"BASH_ENV", "ENV", "SHELLOPTS", "BASHOPTS", "CDPATH", "GLOBIGNORE", "OLDPWD"})


def command_launch(command: str, cwd: str, env: Mapping[str, str]) -> Launch:
    """Run `command` in bash, or else sh, with nothing that waits for a person."""
    kept = {k: v for k, v in env.items() if k not in _SHELL_SETUP and not k.startswith("BASH_FUNC_")}
    folders = [folder for folder in env.get("PATH", "").split(os.pathsep) if os.path.isabs(folder)]
    bash = shutil.which("bash", path=os.pathsep.join([*folders, os.defpath]))
    shell = [bash, "--noprofile", "--norc"] if bash else ["/bin/sh"]
    return Launch([*shell, "-c", "--", command], cwd, {**kept, **_UNATTENDED, "PWD": cwd})


def command_environment(base: Mapping[str, str], secret_names: Iterable[str]) -> dict[str, str]:
    """`base` without Stagedoor's tokens, the model keys and `secret_names`, under whatever name."""
    tokens = {name for name in base if name.startswith("STAGEDOOR_") and "TOKEN" in name}
    names = {*_MODEL_KEYS, *secret_names, *tokens}
    values = {base[name] for name in names if base.get(name)}
    return {
        name: value
        for name, value in base.items()
        if name not in names and value not in values and not name.startswith("STAGEDOOR_")
    }
