"""Real agents, found on PATH by their presets, with a throwaway home and a scripted model on loopback."""

import json
import os
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from tests.support.model import ModelServer, Reply, call

INSTALLED = Path(__file__).resolve().parents[2] / "build" / "agents"


@dataclass
class Tools:
    """An agent's names for its tools and their arguments."""

    read: str
    write: str
    edit: str
    shell: str
    path: str = "file_path"
    old: str = "old_string"
    new: str = "new_string"


TOOLS = {
    "claude": Tools("Read", "Write", "Edit", "Bash"),
    "qwen": Tools("read_file", "write_file", "edit", "run_shell_command"),
    "opencode": Tools("read", "write", "edit", "bash", "filePath", "oldString", "newString"),
    "openai": Tools("read_file", "write_file", "edit_file", "run_shell", "path"),
    "codex": Tools("", "", "", "exec_command"),
}


def claude(url, home):
    return {
        "ANTHROPIC_BASE_URL": url.removesuffix("/v1"),
        "ANTHROPIC_API_KEY": "no-key",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1",
    }


def qwen(url, home):
    settings = {
        "general": {"enableAutoUpdate": False},
        "ui": {"enableFollowupSuggestions": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False},
    }
    (home / ".qwen").mkdir()
    (home / ".qwen" / "settings.json").write_text(json.dumps(settings))
    return {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "no-key", "OPENAI_MODEL": "scripted"}


def opencode(url, home):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": url, "apiKey": "scripted"},
        "models": {"scripted": {"limit": {"context": 100_000, "output": 4000}}},
    }
    config = {"model": "local/scripted", "provider": {"local": provider}, "enabled_providers": ["local"]}
    config |= {"autoupdate": False, "share": "disabled"}
    off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    env = {f"OPENCODE_DISABLE_{name}": "1" for name in off}
    return env | {"OPENCODE_CONFIG_CONTENT": json.dumps(config), "npm_config_offline": "true"}


def codex(url, home):
    config = f"""
        model = "gpt-5.5"
        model_provider = "local"
        check_for_update_on_startup = false
        analytics.enabled = false
        features.plugins = false
        [model_providers.local]
        name = "local"
        base_url = "{url}"
        wire_api = "responses"
        env_key = "OPENAI_API_KEY"
    """
    (home / ".codex").mkdir()
    (home / ".codex" / "config.toml").write_text(config)
    return {"OPENAI_API_KEY": "no-key", "NO_BROWSER": "1"}


class RealAgent:
    """Scripts the model in the agent's own tools. Requests for a title or a summary take no step."""

    def __init__(self, name, root, model):
        self.name = name
        self.requests = []
        self._tools = TOOLS[name]
        self._root = root
        self._steps = []
        model.default = self._answer

    def will(self, *steps):
        self._steps = list(steps)

    def read(self, path):
        return lambda: call(self._tools.read, **self._at(path))

    def write(self, path, content):
        return lambda: call(self._tools.write, **self._at(path), content=content)

    def edit(self, path, old, new):
        texts = {self._tools.old: old, self._tools.new: new}
        return lambda: call(self._tools.edit, **self._at(path), **texts)

    def shell(self, command):
        return lambda: call(self._tools.shell, command=command, description="A scripted command")

    def tool(self, name, /, **arguments):
        return lambda: call(name, **arguments)

    @property
    def heard(self):
        """All that its model was last sent."""
        body = self.requests[-1].body
        return json.dumps(body.get("messages") or body["input"])

    def _at(self, path):
        """The agent may know the workspace by the path of its copy."""
        root = self._root
        for process in psutil.Process(self.server.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                if process.name().startswith(("node", "opencode")):
                    root = Path(process.cwd())
        return {self._tools.path: str(root / path)}

    def _answer(self, request):
        if self._tools.shell not in request.tools:
            return Reply("A title")
        self.requests.append(request)
        step = self._steps.pop(0) if self._steps else Reply("All done.")
        return Reply(calls=[step()]) if callable(step) else step


class Codex(RealAgent):
    """It has no tools for files: it reads by commands, and takes a patch for a command too."""

    def read(self, path):
        return None

    def will(self, *steps):
        super().will(*filter(None, steps))

    def write(self, path, content):
        return self._patch(f"Add File: {path}", [f"+{line}" for line in content.splitlines()])

    def edit(self, path, old, new):
        lines = ["@@", *(f"-{line}" for line in old.splitlines()), *(f"+{line}" for line in new.splitlines())]
        return self._patch(f"Update File: {path}", lines)

    def shell(self, command):
        asks = {"sandbox_permissions": "require_escalated", "justification": "A scripted command"}
        return self.tool("exec_command", cmd=command, login=False, **asks)

    def _patch(self, head, lines):
        patch = "\n".join(["*** Begin Patch", f"*** {head}", *lines, "*** End Patch"])
        return self.tool("exec_command", cmd=f"apply_patch <<'END'\n{patch}\nEND")


class BuiltIn(RealAgent):
    def edit(self, path, old, new):
        return self.tool("edit_file", path=path, edits=[{"old_text": old, "new_text": new}])

    def shell(self, command):
        return self.tool("run_shell", command=command)

    def _at(self, path):
        return {"path": path}


def built_in(url, home):
    return {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "no-key"}


SETUPS = {setup.__name__: setup for setup in (claude, qwen, opencode, codex)}


@pytest.fixture
def start_agent(root, serve, monkeypatch):
    """Gives a function from an agent's name and a config to that agent, with a server of its own."""
    assert (INSTALLED / "installed").exists(), "run `make test-agents`, which installs the agents"
    # Those rules are for our own agent.
    monkeypatch.setattr("tests.support.model.check", lambda request: None)
    for name in list(os.environ):
        if not name.startswith(("HOME", "PATH", "XDG_", "LANG", "LC_", "LD_LIBRARY_PATH", "PYTEST_")):
            monkeypatch.delenv(name)

    def start(name, config=""):
        model = stack.enter_context(ModelServer())
        folders = [INSTALLED / "node" / "bin", INSTALLED / "node_modules" / ".bin", os.environ["PATH"]]
        env = SETUPS.get(name, built_in)(model.url, Path(os.environ["HOME"]))
        agent = {"codex": Codex, "openai": BuiltIn}.get(name, RealAgent)(name, root, model)
        agent.server = serve(config, env={**env, "PATH": os.pathsep.join(map(str, folders))})
        stack.callback(agent.server.stop)
        return agent

    with ExitStack() as stack:
        yield start


@pytest.fixture(params=SETUPS)
def agent(request, start_agent):
    return start_agent(request.param)
